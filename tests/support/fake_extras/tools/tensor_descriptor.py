import ctypes
import struct


class TensorDescriptor:
    def __init__(self, base, shape, strides, block_shape):
        self.base = base
        self.shape = shape
        self.strides = strides
        self.block_shape = block_shape

    def parameters(self):
        tensor_map = ctypes.create_string_buffer(128)
        address = ctypes.c_void_p(self.base.data_ptr())
        shape = struct.pack("2Q", *reversed(self.shape))
        strides = struct.pack("Q", self.strides[0] * self.base.dtype.itemsize)
        block = struct.pack("2I", *reversed(self.block_shape))
        ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled(tensor_map, 0, 2, address, shape, strides, block)
        lengths = [struct.pack("i", length) for length in self.shape]
        return [tensor_map.raw, *lengths, *(struct.pack("q", stride) for stride in self.strides)]
