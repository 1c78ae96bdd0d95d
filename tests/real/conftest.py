import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, python311):
    """These tests use the real package index, through the user's own cache."""
    monkeypatch.chdir(tmp_path)
