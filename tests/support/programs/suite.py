"""A library's tests, each of which ends in another way."""

import pytest
import triton
from library import X, fill, multiply


def test_passes():
    fill[(1,)](X, 16)


def test_checks_values():
    fill[(1,)](X, 16)
    raise AssertionError("the values differ")


def test_expects_a_refusal():
    with pytest.raises(triton.OutOfResources):
        multiply(6)


def test_too_large():
    multiply(5)
    fill[(1,)](X, 64)


def test_broken():
    raise KeyError("absent")
