"""Enough of the language to run a kernel's own body on the CPU, in the memory that the simulated driver hands out."""

import builtins
import ctypes
import operator
import struct

float16, float32, float8e4nv, float8e5 = "fp16", "fp32", "fp8", "fp8"
_FORMATS = {float16: "e", float32: "f"}


class Block:
    """A table of values. One dimension is held as a single column."""

    def __init__(self, rows):
        self.rows = rows

    def __getitem__(self, index):
        return self if index[1] is None else Block([[row[0] for row in self.rows]])

    def map(self, function):
        return Block([[function(value) for value in row] for row in self.rows])

    def _at(self, row, column):
        return self.rows[row % len(self.rows)][column % len(self.rows[0])]

    def combine(self, other, function):
        other = other if isinstance(other, Block) else Block([[other]])
        height, width = max(len(self.rows), len(other.rows)), max(len(self.rows[0]), len(other.rows[0]))
        return Block([[function(self._at(r, c), other._at(r, c)) for c in range(width)] for r in range(height)])

    def __add__(self, other):
        return self.combine(other, operator.add)

    def __mul__(self, other):
        return self.combine(other, operator.mul)


class Pointer:
    def __init__(self, address, dtype):
        self.address, self.dtype, self.format = address, dtype, _FORMATS[dtype]
        self.size = struct.calcsize(self.format)

    def __add__(self, count):
        return Pointer(self.address + count * self.size, self.dtype)


def argument(value):
    return Block([[Pointer(value.data_ptr(), value.dtype)]]) if hasattr(value, "data_ptr") else value


def arange(start, end):
    return Block([[number] for number in range(start, end)])


def load(pointers):
    return pointers.map(lambda at: struct.unpack(at.format, ctypes.string_at(at.address, at.size))[0])


def store(pointers, values):
    pointers.combine(values, lambda at, value: ctypes.memmove(at.address, struct.pack(at.format, value), at.size))


def dot(left, right):
    columns = list(zip(*right.rows, strict=True))
    return Block([[builtins.sum(map(operator.mul, row, column)) for column in columns] for row in left.rows])


def sum(block, axis):
    return Block([[builtins.sum(row)] for row in block.rows])
