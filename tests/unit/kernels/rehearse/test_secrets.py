"""What a text loses by its form alone."""

import pytest

from tritonpack._kernels.rehearse.secrets import Secrets


@pytest.mark.parametrize(
    "text",
    [
        "Client(authorization=None, api_key='swordfish')",
        'Authorization: Bearer abcdef, token="swordfish"',
        'Authorization: Token token="swordfish"',
        "Authorization: Api-Key swordfish",
        "{'Authorization': b'swordfish'}",
        "password=none-swordfish",
        "password=True.swordfish",
        "password=True-swordfish",
    ],
)
def test_a_secret_is_hidden(text):
    assert "swordfish" not in Secrets([], {}).removed_from_text(text)


@pytest.mark.parametrize(
    "name", ["t.py::TestAuthorization::test_a", "test_q[per_token=True]", "test_q[per_token=False-fp16]"]
)
def test_a_tests_id_stays_whole(name):
    assert Secrets([], {}).removed_from_text(name) == name
