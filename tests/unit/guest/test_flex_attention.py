"""Which of flex attention's blocks a rehearsal may advise to make smaller."""

from tritonpack._guest.rehearsal.flex_attention import _blocks


def test_decoding_keeps_the_block_that_holds_all_its_queries():
    constants = {"BLOCK_M": "128", "BLOCK_N": "64"}
    assert _blocks(constants, "fwd_") == {"BLOCK_M": 128, "BLOCK_N": 64}
    assert _blocks({**constants, "SPLIT_KV": "8"}, "fwd_") == {"BLOCK_N": 64}
