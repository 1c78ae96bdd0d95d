// One launcher for every kernel signature, for Triton 3.0 to 3.6. Added to the wheel by tritonpack.
//
// bind() takes a plan and returns the function that Triton calls to launch one kernel. The plan has a letter
// for each argument, which says how the value is taken from Python and handed to the driver:
//
//   b h i L B H I K f d   a number, as PyArg_Parse takes it
//   e g                   a number, stored as a half or as a bfloat16
//   p                     a pointer: None, an integer, or anything with data_ptr()
//   m M                   a tensor map: anything with tma_desc_cpu_ptr(), or an object of Triton's own type
//   _                     anything, which is not handed on
//   - before a letter     taken and checked as that, but not handed on
//   ( )                   a sequence of these

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "cuda.h"

#if PY_VERSION_HEX < 0x030B0000
#define PyFloat_Pack2(value, to, little_endian) _PyFloat_Pack2(value, (unsigned char *)(to), little_endian)
#endif

enum { FEW_VALUES = 64, MAX_SCRATCH = 2, LARGEST_CLUSTER = 16, WARP = 32 };

// How one release calls its launcher, and what one kernel takes.
typedef struct {
  int flags;        // How many of `cooperative` and `dependent` follow the function.
  int scratch;      // How many scratch buffers follow those, and end the kernel's arguments.
  int cluster_dims; // The kernel's metadata ends with its cluster's shape.
  int plain;        // A launch without attributes goes through cuLaunchKernel.
  int careful;      // A thread without a context is given one, and any failure to look a pointer up is an error.
  int large;        // The largest cluster is allowed, though not every GPU has it.
  int hides_errors; // An exception in data_ptr() is reported as if there were no such method.
  Py_ssize_t arguments, values;
  PyObject *tensor_map_type;
  char plan[];
} Binding;

// One argument, once sequences are flattened. `object` is owned, and waits until the enter hook has run.
typedef struct {
  union {
    uint64_t bits;
    uint16_t half;
    float single;
    double number;
  };
  PyObject *object;
  char letter, handed_on;
} Value;

typedef struct {
  int grid[3], cluster[3], warps, blocks_in_cluster, shared_memory, cooperative, dependent;
  unsigned long long stream, function;
} Launch;

typedef struct {
  PyObject_HEAD _Alignas(128) CUtensorMap map;
} TensorMapObject;

static const char NO_CLUSTERS[] = "This kernel needs a cluster launch (num_ctas > 1), which this NVIDIA driver "
                                  "does not have. Use num_ctas=1, or driver 520 or newer.";
static const char NOT_A_POINTER[] = "Pointer argument must be either uint64 or have data_ptr method";
static CUresult (*launch_with_attributes)(const CUlaunchConfig *, CUfunction, void **, void **);
static PyObject *data_ptr, *tma_desc_cpu_ptr;

// As elsewhere in Python's API, these functions return 0 with an exception set when they fail.

static int refuse(PyObject *kind, const char *message) {
  PyErr_SetString(kind, message);
  return 0;
}

static int succeeded(CUresult result) {
  const char *text = "unknown error";
  if (result == CUDA_SUCCESS) return 1;
  cuGetErrorString(result, &text);
  PyErr_Format(PyExc_RuntimeError, "Triton Error [CUDA]: %s", text ? text : "unknown error");
  return 0;
}

static int have_context(void) {
  CUcontext context = NULL;
  CUdevice device;
  if (!succeeded(cuCtxGetCurrent(&context))) return 0;
  return context || (succeeded(cuDeviceGet(&device, 0)) && succeeded(cuDevicePrimaryCtxRetain(&context, device)) &&
                     succeeded(cuCtxSetCurrent(context)));
}

// The items of a plan up to its end, or to the bracket that closes it.
static Py_ssize_t count_items(const char *plan) {
  Py_ssize_t items = 0;
  for (int depth = 0; *plan && depth >= 0; plan++) {
    items += depth == 0 && *plan != ')' && *plan != '-';
    depth += (*plan == '(') - (*plan == ')');
  }
  return items;
}

static int take_number(PyObject *object, Value *value) {
  const char format[] = {value->letter, 0};
  if (value->letter != 'e' && value->letter != 'g') return PyArg_Parse(object, format, &value->bits);
  double number = PyFloat_AsDouble(object);
  if (number == -1 && PyErr_Occurred()) return 0;
  if (value->letter == 'e') return PyFloat_Pack2(number, (char *)&value->half, 1) == 0;
  value->single = (float)number;
  value->bits >>= 16; // A bfloat16 is the upper half of a float.
  return 1;
}

// Take one item of the plan, moving on through both it and the values.
static int take(PyObject *object, const char **plan, Value **next) {
  if (**plan != '(') {
    Value *value = (*next)++;
    int checked_only = **plan == '-';
    *plan += checked_only;
    *value = (Value){.letter = *(*plan)++};
    value->handed_on = !checked_only && value->letter != '_';
    switch (value->letter) {
    case 'p':
    case 'm':
    case 'M':
      Py_INCREF(value->object = object);
    case '_':
      return 1;
    default:
      return take_number(object, value);
    }
  }
  Py_ssize_t count = count_items(++*plan);
  if (!PySequence_Check(object) || PyBytes_Check(object) || PySequence_Size(object) != count) {
    PyErr_Format(PyExc_TypeError, "argument must be a sequence of length %zd, not this %s", count,
                 Py_TYPE(object)->tp_name);
    return 0;
  }
  for (Py_ssize_t n = 0; n < count; n++) {
    PyObject *item = PySequence_GetItem(object, n);
    int taken = item && take(item, plan, next);
    Py_XDECREF(item);
    if (!taken) return 0;
  }
  ++*plan;
  return 1;
}

// The integer that a method returned, which this releases. `wrong` is the error for anything else.
static int address_in(PyObject *answer, uint64_t *address, const char *wrong) {
  if (PyLong_Check(answer))
    *address = PyLong_AsUnsignedLongLong(answer);
  else
    refuse(PyExc_TypeError, wrong);
  Py_DECREF(answer);
  return !PyErr_Occurred();
}

// Through 3.4, Triton's own launcher crashes if data_ptr() raises. There, this lets the exception out.
static PyObject *call_data_ptr(const Binding *binding, PyObject *object) {
  if (binding->hides_errors) {
    PyObject *answer = PyObject_CallMethodObjArgs(object, data_ptr, NULL);
    return answer ? answer : PyErr_Format(PyExc_TypeError, NOT_A_POINTER);
  }
  PyObject *method = PyObject_GetAttr(object, data_ptr);
  if (!method) return PyErr_Format(PyExc_TypeError, NOT_A_POINTER);
  PyObject *answer = PyObject_CallObject(method, NULL);
  Py_DECREF(method);
  return answer;
}

static int device_pointer(const Binding *binding, PyObject *object, Py_ssize_t position, uint64_t *address) {
  *address = 0;
  if (object == Py_None) return 1;
  if (PyLong_Check(object)) {
    *address = PyLong_AsUnsignedLongLong(object);
    return !PyErr_Occurred();
  }
  PyObject *answer = call_data_ptr(binding, object);
  if (!answer || !address_in(answer, address, "data_ptr method of Pointer object must return 64-bit int")) return 0;
  if (!*address) return 1;
  CUresult result = cuPointerGetAttribute(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, *address);
  if (result != CUDA_ERROR_INVALID_VALUE) return !binding->careful || succeeded(result);
  PyErr_Format(PyExc_ValueError, "Pointer argument (at %zd) cannot be accessed from Triton (cpu tensor?)", position);
  return 0;
}

static int host_tensor_map(PyObject *object, uint64_t *address) {
  PyObject *method = PyObject_GetAttr(object, tma_desc_cpu_ptr);
  if (!method) return refuse(PyExc_TypeError, "tma_desc_cpu_ptr() method does not exist");
  PyObject *answer = PyObject_CallObject(method, NULL);
  Py_DECREF(method);
  if (!answer) return refuse(PyExc_SystemError, "Internal Python error!");
  // An address that overflows has every bit set, and is refused for its alignment.
  int is_integer = PyLong_Check(answer);
  address_in(answer, address, "tma_desc_cpu_ptr() must return 64-bit int");
  if (!is_integer) return 0;
  if (!*address) return refuse(PyExc_ValueError, "received NULL ptr from tma_desc_cpu_ptr()");
  return *address % 64 == 0 || refuse(PyExc_ValueError, "tma_desc_cpu_ptr() must be 64-byte aligned");
}

// Where the driver is to read a value from.
static void *locate(const Binding *binding, Value *value) {
  PyObject *object = value->object;
  switch (value->letter) {
  case 'm':
    return host_tensor_map(object, &value->bits) ? (void *)value->bits : NULL;
  case 'M':
    if ((PyObject *)Py_TYPE(object) == binding->tensor_map_type) return &((TensorMapObject *)object)->map;
    return PyErr_Format(PyExc_TypeError, "object must be of type PyCUtensorMap, got %s", Py_TYPE(object)->tp_name);
  default:
    return value;
  }
}

static int call_hook(PyObject *hook, PyObject *metadata) {
  if (hook == Py_None) return 1;
  PyObject *answer = PyObject_CallFunctionObjArgs(hook, metadata, NULL);
  Py_XDECREF(answer);
  return answer != NULL;
}

static CUlaunchAttributeValue *add_attribute(CUlaunchConfig *config, CUlaunchAttributeID id) {
  CUlaunchAttribute *attribute = &config->attrs[config->numAttrs++];
  *attribute = (CUlaunchAttribute){.id = id};
  return &attribute->value;
}

// Runs without the GIL.
static CUresult start(const Binding *binding, const Launch *launch, void **arguments) {
  CUfunction function = (CUfunction)launch->function;
  CUlaunchAttribute attributes[4];
  CUlaunchConfig c = {launch->grid[0], launch->grid[1], launch->grid[2], WARP * launch->warps, 1, 1,
                      launch->shared_memory, (CUstream)launch->stream, attributes, 0};
  if (launch->dependent)
    add_attribute(&c, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)->programmaticStreamSerializationAllowed = 1;
  if (launch->cooperative) add_attribute(&c, CU_LAUNCH_ATTRIBUTE_COOPERATIVE)->cooperative = 1;
  if (launch->blocks_in_cluster != 1) {
    CUlaunchAttributeValue *shape = add_attribute(&c, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    c.gridDimX *= shape->clusterDim.x = launch->cluster[0];
    c.gridDimY *= shape->clusterDim.y = launch->cluster[1];
    c.gridDimZ *= shape->clusterDim.z = launch->cluster[2];
    add_attribute(&c, CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)->clusterSchedulingPolicyPreference =
        CU_CLUSTER_SCHEDULING_POLICY_SPREAD;
  }
  if (binding->large && launch->blocks_in_cluster == LARGEST_CLUSTER) {
    CUresult allowed = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (allowed != CUDA_SUCCESS) return allowed;
  }
  if (launch_with_attributes && (c.numAttrs || !binding->plain))
    return launch_with_attributes(&c, function, arguments, NULL);
  // On an old driver, a dependent launch simply waits for its stream.
  if (launch->cooperative)
    return cuLaunchCooperativeKernel(function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, 1, 1, c.sharedMemBytes,
                                     c.hStream, arguments);
  return cuLaunchKernel(function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, 1, 1, c.sharedMemBytes, c.hStream,
                        arguments, NULL);
}

static int read_launch(const Binding *binding, PyObject *const *given, Launch *launch) {
  for (int axis = 0; axis < 3; axis++)
    if (!PyArg_Parse(given[axis], "i", &launch->grid[axis])) return 0;
  return PyArg_Parse(given[3], "K", &launch->stream) && PyArg_Parse(given[4], "K", &launch->function) &&
         (binding->flags < 1 || PyArg_Parse(given[5], "p", &launch->cooperative)) &&
         (binding->flags < 2 || PyArg_Parse(given[6], "p", &launch->dependent));
}

static int read_metadata(const Binding *binding, PyObject *metadata, Launch *launch) {
  int *cluster = launch->cluster;
  if (!PyArg_ParseTuple(metadata, binding->cluster_dims ? "iiiiii" : "iii", &launch->warps, &launch->blocks_in_cluster,
                        &launch->shared_memory, &cluster[0], &cluster[1], &cluster[2]))
    return refuse(PyExc_TypeError, "kernel_metadata must be a tuple");
  if (!binding->cluster_dims) cluster[0] = launch->blocks_in_cluster, cluster[1] = cluster[2] = 1;
  return 1;
}

// `given` is the grid, the stream, the function, any flags and scratch buffers, the kernel's metadata, the launch's,
// two hooks, and then the kernel's arguments. `taken` tells the caller which values to release.
static int run(const Binding *binding, PyObject *const *given, Value *values, Value **taken, void **arguments) {
  PyObject *const *scratch = given + 5 + binding->flags, *const *rest = scratch + binding->scratch;
  Launch launch = {0};
  if ((binding->careful && !have_context()) || !read_launch(binding, given, &launch)) return 0;
  const char *plan = binding->plan;
  for (Py_ssize_t n = 0; n < binding->arguments; n++)
    if (!take(rest[4 + n], &plan, taken)) return 0;
  if (!read_metadata(binding, rest[0], &launch) || !call_hook(rest[2], rest[1])) return 0;

  uint64_t buffers[MAX_SCRATCH];
  for (int n = 0; n < binding->scratch; n++)
    if (!device_pointer(binding, scratch[n], -1, &buffers[n])) return 0;
  for (Py_ssize_t n = 0; n < binding->values; n++)
    if (values[n].letter == 'p' && !device_pointer(binding, values[n].object, n, &values[n].bits)) return 0;
  void **next = arguments;
  for (Py_ssize_t n = 0; n < binding->values; n++) {
    if (!(*next = locate(binding, &values[n]))) return 0;
    next += values[n].handed_on;
  }
  for (int n = 0; n < binding->scratch; n++) *next++ = &buffers[n];

  // Triton skips a grid whose number of blocks, in 32 bits, is not positive.
  if ((int32_t)((uint32_t)launch.grid[0] * launch.grid[1] * launch.grid[2]) > 0) {
    if (launch.blocks_in_cluster != 1 && !launch_with_attributes) return refuse(PyExc_RuntimeError, NO_CLUSTERS);
    PyThreadState *thread = PyEval_SaveThread();
    CUresult result = start(binding, &launch, arguments);
    PyEval_RestoreThread(thread);
    if (!succeeded(result)) return 0;
  }
  return call_hook(rest[3], rest[1]);
}

static PyObject *launch(PyObject *capsule, PyObject *const *given, Py_ssize_t count) {
  const Binding *binding = PyCapsule_GetPointer(capsule, NULL);
  Py_ssize_t wanted = 9 + binding->flags + binding->scratch + binding->arguments, room = binding->values + MAX_SCRATCH;
  if (count != wanted)
    return PyErr_Format(PyExc_TypeError, "function takes exactly %zd arguments (%zd given)", wanted, count);
  Value few_values[FEW_VALUES], *values = few_values;
  void *few_arguments[FEW_VALUES], **arguments = few_arguments;
  if (room > FEW_VALUES) {
    if (!(values = PyMem_Malloc(room * (sizeof *values + sizeof *arguments)))) return PyErr_NoMemory();
    arguments = (void **)(values + room);
  }
  Value *taken = values;
  int launched = run(binding, given, values, &taken, arguments);
  for (Value *value = values; value < taken; value++) Py_XDECREF(value->object);
  if (values != few_values) PyMem_Free(values);
  if (!launched) return NULL;
  Py_RETURN_NONE;
}

static void release(PyObject *capsule) {
  Binding *binding = PyCapsule_GetPointer(capsule, NULL);
  Py_DECREF(binding->tensor_map_type);
  PyMem_Free(binding);
}

static PyObject *bind(PyObject *module, PyObject *given) {
  static PyMethodDef method = {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL};
  const char *plan;
  Binding read = {0};
  if (!PyArg_ParseTuple(given, "sOiippppp", &plan, &read.tensor_map_type, &read.flags, &read.scratch,
                        &read.cluster_dims, &read.plain, &read.careful, &read.large, &read.hides_errors))
    return NULL;
  if (read.flags < 0 || read.flags > 2 || read.scratch < 0 || read.scratch > MAX_SCRATCH)
    return PyErr_Format(PyExc_ValueError, "no Triton has %d flags and %d buffers", read.flags, read.scratch);
  read.arguments = count_items(plan);
  for (const char *letter = plan; *letter; letter++) read.values += !strchr("()-", *letter);
  Binding *binding = PyMem_Malloc(sizeof read + strlen(plan) + 1);
  if (!binding) return PyErr_NoMemory();
  *binding = read;
  strcpy(binding->plan, plan);
  PyObject *capsule = PyCapsule_New(binding, NULL, release);
  if (!capsule) return PyMem_Free(binding), NULL;
  Py_INCREF(binding->tensor_map_type);
  PyObject *function = PyCFunction_New(&method, capsule);
  Py_DECREF(capsule);
  return function;
}

PyMODINIT_FUNC PyInit_launcher(void) {
  static PyMethodDef methods[] = {{"bind", bind, METH_VARARGS, NULL}, {NULL}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "launcher", NULL, -1, methods};
  // Drivers before 520 lack this call, so it cannot be linked.
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  launch_with_attributes = driver ? dlsym(driver, "cuLaunchKernelEx") : NULL;
  data_ptr = PyUnicode_InternFromString("data_ptr");
  tma_desc_cpu_ptr = PyUnicode_InternFromString("tma_desc_cpu_ptr");
  return data_ptr && tma_desc_cpu_ptr ? PyModule_Create(&module) : NULL;
}
