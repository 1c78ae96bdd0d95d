"""A kernel that is loaded on a GPU: its attributes, and the launches that the driver refuses."""

from typing import Dict, Optional, Sequence, Tuple

from ..common.job import Gpu
from . import api
from .api import CLUSTER, COOPERATIVE, DriverError, LaunchConfig, Refusal, require_between, require_multiple, rounded_up
from .cubin import Kernel
from .device import FIRST_WITH_CLUSTERS, reserved_shared_memory

_DYNAMIC_SHARED_MEMORY = 8
_CARVEOUT = 9
_LARGE_CLUSTERS = 14
_CLUSTER_POLICY = 15
_SHARED_MEMORY_MODE, _ALLOW_OVERSIZED = 17, 3
_AXES = "xyz"

# A multiprocessor's registers are split among its sub-partitions, and each warp's come from just one.
_PARTS = 4
_REGISTER_STEP = 256
_FIRST_WITH_SMALL_STEPS = 80
# How many blocks of clusters a multiprocessor holds, where that has been measured.
_CLUSTERED_BLOCKS = {90: 8}


def _product(sizes: Sequence[int]) -> int:
    return sizes[0] * sizes[1] * sizes[2]


class Function:
    """One kernel of a loaded module."""

    def __init__(self, kernel: Kernel, capability: int, gpu: Gpu) -> None:
        """`capability` is the cubin's."""
        self._kernel = kernel
        self._capability = capability
        self._gpu = gpu
        self._settings = {
            _DYNAMIC_SHARED_MEMORY: gpu["shared_memory_per_block"] - kernel.static_shared_memory,
            _CARVEOUT: -1,
            _LARGE_CLUSTERS: 0,
            _CLUSTER_POLICY: 0,
        }

    def attributes(self) -> Dict[int, int]:
        """What cuFuncGetAttribute answers."""
        kernel = self._kernel
        cluster = kernel.required_cluster or (0, 0, 0)
        return {
            0: self._most_threads(),
            1: kernel.static_shared_memory,
            2: kernel.constant_memory,
            3: kernel.local_memory,
            4: kernel.registers,
            5: self._capability,  # The PTX version, which Triton writes for the same target.
            6: self._capability,
            7: 0,  # The kernel was not compiled to cache every load in L1.
            10: int(kernel.needs_cluster),
            11: cluster[0],
            12: cluster[1],
            13: cluster[2],
            **self._settings,
        }

    def set_attribute(self, attribute: int, value: int) -> None:
        """As cuFuncSetAttribute."""
        oversized = self._gpu["oversized_shared_memory"]
        if oversized and (attribute, value) == (_SHARED_MEMORY_MODE, _ALLOW_OVERSIZED):
            self._settings[_DYNAMIC_SHARED_MEMORY] = oversized - self._kernel.static_shared_memory
            return
        if attribute not in self._settings:
            raise DriverError(api.INVALID_VALUE)
        if attribute == _DYNAMIC_SHARED_MEMORY:
            on_request = self._gpu["shared_memory_per_block_on_request"]
            most = on_request - self._kernel.static_shared_memory
            require_between("shared memory", value, 0, most)
        self._settings[attribute] = value

    def check_launch(self, config: LaunchConfig) -> None:
        """Raise the error that the driver gives this launch, if any."""
        if config.block == (1, 1, 1) and self._kernel.required_block is not None:
            # The driver takes this to mean the block that the kernel was compiled for.
            config = config._replace(block=self._kernel.required_block)
        self._check_sizes("grid", config.grid)
        self._check_threads(config.block)
        self._check_sizes("block", config.block)
        cluster = self._cluster(config)
        if cluster is not None:
            self._check_cluster(cluster, config.grid)
        most = self._settings[_DYNAMIC_SHARED_MEMORY]
        require_between("shared memory", config.shared_memory, 0, most)
        self._check_registers(config.block)
        if config.attributes.get(COOPERATIVE, (0,))[0]:
            self._check_all_run_at_once(config)

    def blocks_per_multiprocessor(self, threads: int, shared_memory: int) -> int:
        """How many blocks of this size can run on one multiprocessor at a time."""
        gpu = self._gpu
        if shared_memory > self._settings[_DYNAMIC_SHARED_MEMORY]:
            return 0
        if not 1 <= threads <= gpu["threads_per_block"]:
            return 0
        warps = self._warps(threads)
        limits = [
            gpu["blocks_per_multiprocessor"],
            gpu["threads_per_multiprocessor"] // gpu["warp_size"] // warps,
            self._warps_that_fit(gpu["registers_per_multiprocessor"]) // warps,
        ]
        allocated = self._allocated_shared_memory(shared_memory)
        if allocated:
            # An oversized block has a multiprocessor to itself.
            limits.append(max(1, gpu["shared_memory_per_multiprocessor"] // allocated))
        return int(min(limits))

    def clusters_at_once(self, config: LaunchConfig) -> int:
        """How many clusters can run at a time. Each lies within one GPC (group of multiprocessors).

        For a GPU whose groups are not known, this is an upper bound.
        """
        gpu = self._gpu
        size = _product(self._cluster(config) or (1, 1, 1))
        if not 1 <= size <= self._largest_cluster():
            return 0
        each = self.blocks_per_multiprocessor(_product(config.block), config.shared_memory)
        each = min(each, _CLUSTERED_BLOCKS.get(gpu["capability"], each))
        groups = gpu["cluster_groups"] or [gpu["multiprocessors"]]
        return sum(group * each // size for group in groups if group >= size)

    def _warps(self, threads: int) -> int:
        warp_size: int = self._gpu["warp_size"]
        return rounded_up(threads, warp_size) // warp_size

    def _registers_of_a_warp(self) -> int:
        return rounded_up(max(self._kernel.registers, 1) * self._gpu["warp_size"], _REGISTER_STEP)

    def _warps_that_fit(self, registers: int) -> int:
        return registers // _PARTS // self._registers_of_a_warp() * _PARTS

    def _most_threads(self) -> int:
        gpu = self._gpu
        by_registers = self._warps_that_fit(gpu["registers_per_block"]) * gpu["warp_size"]
        limits = [gpu["threads_per_block"], by_registers]
        if self._kernel.largest_block is not None:
            limits.append(_product(self._kernel.largest_block))
        return int(min(limits))

    def _allocated_shared_memory(self, dynamic: int) -> int:
        needed = dynamic + self._kernel.static_shared_memory + reserved_shared_memory(self._gpu)
        if self._gpu["capability"] >= _FIRST_WITH_SMALL_STEPS:
            return rounded_up(needed, 128)
        return rounded_up(needed, 256)

    def _blocks_at_once(self, config: LaunchConfig) -> int:
        cluster = self._cluster(config)
        if cluster is not None:
            return self.clusters_at_once(config) * _product(cluster)
        each = self.blocks_per_multiprocessor(_product(config.block), config.shared_memory)
        return int(each * self._gpu["multiprocessors"])

    def _check_sizes(self, what: str, sizes: Sequence[int]) -> None:
        for axis, size in zip(_AXES, sizes):
            require_between("%s %s" % (what, axis), size, 1, self._gpu["%s_%s" % (what, axis)])

    def _check_threads(self, block: Sequence[int]) -> None:
        kernel = self._kernel
        require_between("threads", _product(block), 1, self._gpu["threads_per_block"])
        if kernel.largest_block is not None:
            require_between("threads", _product(block), 1, _product(kernel.largest_block))
        for axis, size, required in zip(_AXES, block, kernel.required_block or ()):
            require_between("block %s (as compiled)" % axis, size, required, required)

    def _check_registers(self, block: Sequence[int]) -> None:
        needs = rounded_up(self._warps(_product(block)), _PARTS) * self._registers_of_a_warp()
        most = self._gpu["registers_per_block"]
        require_between("registers", needs, 0, most, api.LAUNCH_OUT_OF_RESOURCES)

    def _cluster(self, config: LaunchConfig) -> Optional[Tuple[int, ...]]:
        """The cluster that the launch or the kernel asks for."""
        asked = config.attributes.get(CLUSTER)
        if asked is None:
            return self._kernel.required_cluster
        for axis, size, required in zip(_AXES, asked, self._kernel.required_cluster or ()):
            resource = "cluster %s (as compiled)" % axis
            require_between(resource, size, required, required, api.INVALID_CLUSTER_SIZE)
        return asked

    def _check_cluster(self, cluster: Sequence[int], grid: Sequence[int]) -> None:
        code = api.INVALID_CLUSTER_SIZE
        require_between("blocks in a cluster", _product(cluster), 1, self._largest_cluster(), code)
        for axis, length, size in zip(_AXES, grid, cluster):
            require_multiple("grid " + axis, length, size, code)

    def _largest_cluster(self) -> int:
        if self._gpu["capability"] < FIRST_WITH_CLUSTERS:
            return 1
        if self._settings[_LARGE_CLUSTERS]:
            return int(self._gpu["blocks_per_cluster_on_request"])
        return int(self._gpu["blocks_per_cluster"])

    def _check_all_run_at_once(self, config: LaunchConfig) -> None:
        needs = _product(config.grid)
        allowed = self._blocks_at_once(config)
        if needs > allowed:
            refusal = Refusal("blocks in a cooperative launch", needs, allowed)
            raise DriverError(api.COOPERATIVE_LAUNCH_TOO_LARGE, refusal)
