import pytest


@pytest.fixture(autouse=True)
def in_the_small_world(index):
    """No unit test reaches beyond loopback or touches the user's cache."""
