"""Each rule by which a rehearsal's driver refuses a launch or a tensor map, on both sides of its limit."""

import pytest

from tritonpack._catalog.catalog import Catalog
from tritonpack._guest.cuda.api import CLUSTER, COOPERATIVE, DriverError, LaunchConfig
from tritonpack._guest.cuda.cubin import Kernel
from tritonpack._guest.cuda.device import attributes
from tritonpack._guest.cuda.functions import Function
from tritonpack._guest.cuda.tensor_maps import TiledMap, check_tiled_map
from tritonpack._simulator.gpu_models import describe_gpu

CATALOG = Catalog()
TOGETHER = "blocks in a cooperative launch"
ROW = "bytes in a row of a descriptor's block"
CUBE = {"shape": [16] * 3, "strides": [256, 4096], "box": [16] * 3, "steps": [1] * 3}
PADDED = {"gpu": "B200", "kind": 14, "box": [128, 8]}


def described(name):
    return describe_gpu(name, CATALOG).description._asdict()


def launch(
    gpu="H100", grid=(1, 1, 1), block=(128, 1, 1), shared=0, cluster=None, together=False, settings=(), **kernel
):
    gpu = described(gpu)
    function = Function(Kernel(**{"registers": 8, **kernel}), gpu["capability"], gpu)
    for setting in settings:
        function.set_attribute(*setting)
    options = {COOPERATIVE: (int(together), 0, 0)}
    if cluster:
        options[CLUSTER] = cluster
    function.check_launch(LaunchConfig(grid, block, shared, 0, options))


def encode(gpu="H100", **changes):
    good = TiledMap(6, 0x7000, [128, 64], [256], [64, 8], [1, 1], interleave=0, swizzle=0, promotion=2, fill=0)
    check_tiled_map(good._replace(**changes), described(gpu))


def refusal(call, **arguments):
    with pytest.raises(DriverError) as caught:
        call(**arguments)
    return (caught.value.code, *(caught.value.refusal or ()))


@pytest.mark.parametrize(
    ("allowed", "change", "refused"),
    [
        ({}, {"grid": (0, 1, 1)}, (1, "grid x", 0, 1)),
        ({"grid": (2**31 - 1, 1, 1)}, {"grid": (2**31, 1, 1)}, (1, "grid x", 2**31, 2**31 - 1)),
        ({"grid": (1, 65535, 1)}, {"grid": (1, 100000, 1)}, (1, "grid y", 100000, 65535)),
        ({"grid": (1, 1, 65535)}, {"grid": (1, 1, 65536)}, (1, "grid z", 65536, 65535)),
        ({"block": (32, 32, 1)}, {"block": (32, 33, 1)}, (1, "threads", 1056, 1024)),
        ({"block": (1, 1, 64)}, {"block": (1, 1, 65)}, (1, "block z", 65, 64)),
        ({"largest_block": (128, 1, 1)}, {"block": (256, 1, 1)}, (1, "threads", 256, 128)),
        ({"required_block": (128, 1, 1)}, {"block": (64, 2, 1)}, (1, "block x (as compiled)", 64, 128)),
        ({"registers": 128, "block": (512, 1, 1)}, {"registers": 129}, (701, "registers", 69632, 65536)),
        ({"shared": 49152}, {"shared": 49153}, (1, "shared memory", 49153, 49152)),
        ({"shared": 49152}, {"static_shared_memory": 16}, (1, "shared memory", 49152, 49136)),
        ({"settings": [(8, 99000)], "shared": 99000}, {"shared": 99001}, (1, "shared memory", 99001, 99000)),
        ({"settings": [(8, 147456)]}, {"gpu": "RTX 4090"}, (1, "shared memory", 147456, 101376)),
        ({"settings": [(9, 50)]}, {"settings": [(4, 50)]}, (1,)),
        ({"grid": (4, 1, 1), "cluster": (2, 1, 1)}, {"grid": (3, 1, 1)}, (912, "grid x (a multiple of 2)", 3, 4)),
        ({"grid": (2, 1, 1), "cluster": (2, 1, 1)}, {"gpu": "A100"}, (912, "blocks in a cluster", 2, 1)),
        (
            {"grid": (16, 1, 1), "cluster": (16, 1, 1), "settings": [(14, 1)]},
            {"settings": []},
            (912, "blocks in a cluster", 16, 8),
        ),
        (
            {"grid": (4, 1, 1), "required_cluster": (2, 1, 1)},
            {"cluster": (4, 1, 1)},
            (912, "cluster x (as compiled)", 4, 2),
        ),
        ({"grid": (2113, 1, 1)}, {"together": True}, (720, TOGETHER, 2113, 2112)),
        ({"grid": (2112, 1, 1), "together": True}, {"gpu": "T4"}, (720, TOGETHER, 2112, 320)),
        ({"grid": (600, 1, 1), "together": True}, {"shared": 49152}, (720, TOGETHER, 600, 528)),
        ({"grid": (600, 1, 1), "together": True}, {"registers": 255}, (720, TOGETHER, 600, 264)),
        ({"grid": (1000, 1, 1), "together": True}, {"cluster": (4, 1, 1)}, (720, TOGETHER, 1000, 992)),
    ],
)
def test_a_launch_past_a_limit_is_refused(allowed, change, refused):
    launch(**allowed)
    assert refusal(launch, **allowed | change) == refused


@pytest.mark.parametrize(
    ("allowed", "change", "refused"),
    [
        ({"kind": 13, "gpu": "B200"}, {"gpu": "H100"}, ("descriptor's data type", 13, 12)),
        ({"swizzle": 4, "gpu": "B200"}, {"gpu": "H100"}, ("descriptor's swizzle", 4, 3)),
        (CUBE | {"interleave": 2}, {"interleave": 3}, ("descriptor's interleave", 3, 2)),
        ({"promotion": 3}, {"promotion": 4}, ("descriptor's L2 promotion", 4, 3)),
        ({"fill": 1}, {"kind": 1}, ("descriptor's padding with NaN", 1, 0)),
        ({}, {"interleave": 1}, ("descriptor's dimensions", 2, 3)),
        ({"address": 16}, {"address": 24}, ("descriptor's base address (a multiple of 16)", 24, 32)),
        (CUBE | {"address": 16}, {"interleave": 2}, ("descriptor's base address (a multiple of 32)", 16, 32)),
        ({"shape": [128, 2**32]}, {"shape": [128, 2**32 + 1]}, ("descriptor's shape", 2**32 + 1, 2**32)),
        ({"strides": [2**40 - 16]}, {"strides": [2**40]}, ("descriptor's stride in bytes", 2**40, 2**40 - 1)),
        ({}, {"strides": [264]}, ("descriptor's stride in bytes (a multiple of 16)", 264, 272)),
        ({"box": [64, 256]}, {"box": [64, 257]}, ("descriptor's block shape", 257, 256)),
        ({"steps": [1, 8]}, {"steps": [1, 9]}, ("descriptor's element stride", 9, 8)),
        ({"box": [8, 8]}, {"box": [4, 8]}, (f"{ROW} (a multiple of 16)", 8, 16)),
        ({"swizzle": 3}, {"swizzle": 2}, (ROW, 128, 64)),
        ({"kind": 7, "box": [256, 228]}, {"box": [256, 229]}, ("bytes in a descriptor's block", 234496, 233472)),
        ({"kind": 13, "gpu": "B200"}, {"shape": [3, 8]}, ("descriptor's innermost shape (a multiple of 2)", 3, 4)),
        (PADDED, {"shape": [64, 8]}, ("descriptor's innermost shape (a multiple of 128)", 64, 128)),
        (PADDED, {"box": [64, 8]}, ("descriptor's block shape", 64, 128)),
    ],
)
def test_a_tensor_map_past_a_limit_is_refused(allowed, change, refused):
    encode(**allowed)
    assert refusal(encode, **allowed | change) == (1, *refused)


def test_a_gpu_before_sm_90_has_no_tensor_maps():
    assert refusal(encode, gpu="RTX 4090") == (801,)


@pytest.mark.parametrize(
    ("gpu", "answers"),
    [
        ("T4", [7, 5, 40, 65536, 1024, 0, 0, 0]),
        ("RTX 4090", [8, 9, 128, 101376, 1536, 1024, 0, 0]),
        ("GB10", [12, 1, 48, 101376, 1536, 1024, 1, 1]),
    ],
)
def test_attributes_are_those_of_the_gpu(gpu, answers):
    # Major, minor, multiprocessors, shared memory, threads, reserved shared memory, clusters, integrated.
    known = attributes(described(gpu), 0)
    assert [known[number] for number in (75, 76, 16, 97, 39, 111, 120, 18)] == answers


def test_only_sm_107_has_oversized_shared_memory():
    oversized = [(17, 3)]
    launch("sm_107", shared=327 * 1024, settings=oversized)
    for gpu, shared in [("sm_107", 327 * 1024 + 1), ("B200", 1024)]:
        with pytest.raises(DriverError):
            launch(gpu, shared=shared, settings=oversized)
