"""No choice of --select or --ignore passes a damaged wheel."""

from pathlib import Path

import pytest

from tritonpack._verify.checks.register import group_of, register

from ...support import binaries
from ...support.cli import run
from ...support.wheels import LIBDEVICE, LIBTRITON, PTXAS, Wheel, append
from .test_wheel_checks import with_attributes, with_bytes, with_files

GROUPS = sorted({group_of(check_id) for check_id in register()})


def flip_a_byte_of_ptxas(data):
    at = data.index(PTXAS.encode()) + 200
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


def with_a_second_copy():
    path = Wheel().write(Path())
    append(path, "triton/__init__.py", b"1 / 0")
    return path


DAMAGE = {
    "corrupt member": with_bytes(flip_a_byte_of_ptxas),
    "truncated": with_bytes(lambda data: data[:-30]),
    "two copies": with_a_second_copy,
    "altered member": with_attributes(after_record={"triton/language/extra/__init__.py": b"# changed"}),
    "lost member": with_attributes(after_record={LIBDEVICE: None}),
    "unsafe path": with_files(lambda: {"../escape.py": b""}),
    "half a ptxas": with_files(lambda: {PTXAS: binaries.ptxas()[:-100]}),
    "half a libtriton": with_files(lambda: {LIBTRITON: binaries.library()[:-100]}),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_damage_fails_whatever_is_chosen(damage):
    wheel = DAMAGE[damage]()
    choices = [(flag, group) for flag in ("--select", "--ignore") for group in (*GROUPS, "*")]
    for choice in [*choices, ("--select", "payload,wheel,fit"), ("--check", "full", "--ignore", "zip.duplicates")]:
        run("verify", wheel, *choice, expect=1)


def test_record_does_not_pass_a_member_that_it_could_not_hash():
    result = run("verify", DAMAGE["corrupt member"](), "--json", expect=1)
    assert f"{PTXAS} cannot be read" in result.checks["wheel.record"]["message"]


def test_a_chosen_check_that_could_not_run_brings_back_the_failure_that_stopped_it():
    wheel = with_files(lambda: {LIBDEVICE: None})()
    result = run("verify", wheel, "--select", "zip,payload.libdevice.format", "--json", expect=1)
    assert result.with_status("fail") == {"payload.libdevice.present"}
    run("verify", wheel, "--select", "zip", expect=0)


def test_a_required_proof_is_checked_whatever_is_selected():
    cannot_run_here = Wheel(tag="cp399-cp399-manylinux_2_34_x86_64").write(Path())
    result = run("verify", cannot_run_here, "--require-proof", "--select", "zip", "--json", expect=1)
    assert result.with_status("fail") == {"compile.kernel"}
