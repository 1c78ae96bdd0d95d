import torch
from my_kernels import normalize


def test_rows_get_a_length_of_one():
    rows = torch.randn(4, 1000, device="cuda")
    torch.testing.assert_close(normalize(rows), torch.nn.functional.normalize(rows))
