"""What a rehearsal's driver tells the program through its library, and the rehearsal through its attributes."""

import json
import os
import subprocess
import sys

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._simulator.gpu_models import describe_gpu
from tritonpack._simulator.machine import Simulator, newest_driver
from tritonpack._triton.platform import Platform

from ...support.workflow import PROJECT


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    catalog = Catalog()
    gpu = describe_gpu("RTX 4090", catalog).description
    simulator = Simulator(tmp_path_factory.mktemp("driver"), Platform.running(), newest_driver(catalog), gpu)
    job = json.dumps(simulator.job)
    command = [sys.executable, "-m", "tests.support.rehearsed_calls", job]
    return json.loads(subprocess.check_output(command, cwd=PROJECT, env=simulator.variables(os.environ)))


def test_it_has_one_gpu_which_is_the_one_named(seen):
    name = "NVIDIA GeForce RTX 4090"
    assert seen["device"] == {"name": name, "memory": 24563 << 20, "count": 1, "a second one": "error 101"}


def test_a_functions_threads_spills_and_registers_come_from_its_cubin(seen):
    assert seen["function"] == [384, 0, 0, 40, 168]


def test_a_refusal_is_kept_for_the_thread_that_met_it(seen):
    assert seen["launches"] == [
        [[0, 0], None],
        [[1, 1], ["grid y", 70000, 65535]],
        [[0, 0], None],
        [[1, 1], ["grid y", 100000, 65535]],
        [[0, 0], ["grid y", 100000, 65535]],
    ]


def test_no_launch_is_recorded(seen):
    assert seen["recorded"] == []


def test_a_forked_process_loads_and_is_refused_as_its_parent_is(seen):
    assert seen["forked"] == 701


def test_a_cubin_for_another_architecture_is_refused(seen):
    assert seen["architecture"] == ["error 209", ["architecture", 90, 89]]


def test_a_bad_image_name_or_handle_is_refused(seen):
    assert seen["bad loads"] == ["error 200", "error 200", "error 500"]
    assert seen["bad handle"] == "error 400"


def test_a_host_pointer_is_out_of_reach(seen):
    assert seen["pointers"] == [0x7000, "error 1"]


def test_a_call_is_found_by_its_name(seen):
    assert seen["found"] == [[0, True], [1, None]]


def test_what_is_not_simulated_fails_and_is_named(seen):
    names = ["cuGraphCreate", "cuModuleLoadData of PTX or a fatbin", "cuDeviceGetAttribute(21)"]
    assert seen["unsupported"] == [801, "error 801", "error 1", names]
