#include <Python.h>
#include <dlfcn.h>

#include "dialect.h"

std::string mlir::triton::TritonDialect::name() { return "tt"; }

static PyObject *load_plugin(PyObject *, PyObject *path) {
  void *plugin = dlopen(PyBytes_AsString(path), RTLD_NOW);
  if (!plugin)
    return PyErr_Format(PyExc_OSError, "%s", dlerror());
  return PyUnicode_FromString(reinterpret_cast<const char *(*)()>(dlsym(plugin, "describe"))());
}

static PyMethodDef methods[] = {{"load_plugin", load_plugin, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "libtriton", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_libtriton() { return PyModule_Create(&module); }
