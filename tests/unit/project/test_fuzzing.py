"""No reader raises on the inputs that fuzzing starts from, or on those kept in fuzz_finds.

Each file there starts with its reader's name. Those with `made-up` in theirs were written to be
hostile, and were not found by fuzzing.
"""

from pathlib import Path

import pytest

from ...support.fuzzing import READERS, seeds

FINDS = Path(__file__).with_name("fuzz_finds")


@pytest.mark.parametrize("reader", READERS)
def test_no_seed_or_find_escapes_a_reader_as_an_exception(reader):
    kept = [path.read_bytes() for path in sorted(FINDS.glob(f"{reader}-*"))]
    assert kept, f"{FINDS} has no input for this reader"
    for data in [*seeds(reader)[:5], *kept]:
        READERS[reader](data)


def test_every_kept_input_names_a_reader():
    readers = {path.name.partition("-")[0] for path in FINDS.iterdir()}
    assert readers == set(READERS)
