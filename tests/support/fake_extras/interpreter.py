"""It becomes `runtime/interpreter.py`."""

import ctypes
import functools

import numpy

from .. import language


def memory(address):
    return ctypes.c_float.from_address(int(address))


def load(addresses, mask):
    return numpy.array([memory(address).value for address in addresses]) * mask


def store(addresses, values, mask):
    for address, value in zip(addresses[mask], values[mask], strict=True):
        memory(address).value = value


class Pointer:
    def __init__(self, tensor):
        self.address = tensor.data_ptr()

    def __add__(self, offsets):
        return self.address + 4 * offsets


class Interpreted:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, grid):
        return functools.partial(self.run, grid)

    def run(self, grid, source, out, count):
        vars(language).update(arange=numpy.arange, load=load, store=store)
        for program in range(grid[0]):
            language.program_id = lambda axis, program=program: program
            self.function(Pointer(source), Pointer(out), count)
