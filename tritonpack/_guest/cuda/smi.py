"""The simulated `nvidia-smi`: its list, its summary and its queries."""

import argparse
from typing import Dict, List, Optional, Sequence

from ..common.job import DriverJob
from . import device

_ALIASES = {"gpu_name": "name", "gpu_uuid": "uuid", "gpu_bus_id": "pci.bus_id", "clocks.max.mem": "clocks.max.memory"}
_UNITS = {"memory": "MiB", "clocks": "MHz", "utilization": "%"}


def output(job: DriverJob, argv: Sequence[str]) -> Optional[str]:
    """What nvidia-smi prints for these arguments, or None if they are not simulated."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-i", "--id", nargs="?")
    parser.add_argument("--query-gpu", nargs="?")
    parser.add_argument("--format", nargs="?", default="csv")
    options, others = parser.parse_known_args(argv)

    gpus = [_fields(job, index) for index in range(job["gpu_count"])]
    if options.id:
        gpus = [gpu for gpu in gpus if {gpu["index"], gpu["uuid"], gpu["pci.bus_id"]} & set(options.id.split(","))]
    if others or not gpus:
        return None
    if options.query_gpu:
        return _query(gpus, [name.strip() for name in options.query_gpu.split(",")], options.format or "")
    lines = ["GPU %(index)s: %(name)s (UUID: %(uuid)s)" % gpu for gpu in gpus]
    if not options.list_gpus:
        cuda = "%d.%d" % (job["cuda_version"] // 1000, job["cuda_version"] % 1000 // 10)
        lines.insert(
            0, "| NVIDIA-SMI {0}   Driver Version: {0}   CUDA Version: {1} |".format(job["driver_version"], cuda)
        )
    return "\n".join(lines)


def _fields(job: DriverJob, index: int) -> Dict[str, str]:
    gpu = job["gpu"]
    fields = {
        "index": index,
        "count": job["gpu_count"],
        "name": gpu["name"],
        "uuid": device.uuid_text(index),
        "pci.bus_id": device.bus_id(index),
        "driver_version": job["driver_version"],
        "compute_cap": "%d.%d" % divmod(gpu["capability"], 10),
        "memory.total": gpu["memory"] >> 20,
        "memory.free": gpu["memory"] >> 20,
        "memory.used": 0,
        "utilization.gpu": 0,
        "utilization.memory": 0,
        "clocks.max.sm": gpu["clock_khz"] // 1000,
        "clocks.max.memory": gpu["memory_clock_khz"] // 1000,
    }
    return {name: str(value) for name, value in fields.items()}


def _query(gpus: List[Dict[str, str]], asked: List[str], form: str) -> Optional[str]:
    names = [_ALIASES.get(name, name) for name in asked]
    if not set(names) <= set(gpus[0]):
        return None
    units = [_UNITS.get(name.partition(".")[0], "") for name in names]
    rows = []
    if "noheader" not in form:
        rows.append([name + (unit and " [%s]" % unit) for name, unit in zip(names, units)])
    if "nounits" in form:
        units = [""] * len(names)
    rows += [[gpu[name] + (unit and " " + unit) for name, unit in zip(names, units)] for gpu in gpus]
    return "\n".join(", ".join(row) for row in rows)
