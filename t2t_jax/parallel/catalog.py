"""Accelerators that a run can be planned for, from their makers' data sheets."""

import importlib.util
import os
import re
from typing import Any, NamedTuple

from t2t_jax.errors import UserError

_GIB = 2**30


class Chip(NamedTuple):
    memory: int
    flops: float  # Dense peak, in the precision below.
    precision: str = "bfloat16"


_TPUS = {
    "v4": Chip(32 * _GIB, 275e12),
    "v5e": Chip(16 * _GIB, 197e12),
    "v5p": Chip(95 * _GIB, 459e12),
    "v6e": Chip(32 * _GIB, 918e12),
}
_GPUS = {
    "t4": Chip(15 * _GIB, 8.1e12, "float32"),
    "v100": Chip(16 * _GIB, 15.7e12, "float32"),
    "l4": Chip(22 * _GIB, 121e12),
    "a100": Chip(40 * _GIB, 312e12),
    "a100-80gb": Chip(80 * _GIB, 312e12),
    "h100": Chip(79 * _GIB, 989e12),
    "h200": Chip(139 * _GIB, 989e12),
}
_JAX_GPU_SHARE = 0.75  # What JAX takes of a GPU's memory by default.
# By number of chips.
_PLANES = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_CUBES = {4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4", 128: "4x4x8", 256: "4x8x8"}


class Hardware(NamedTuple):
    name: str
    chip: Chip
    chips: int
    topology: str | None  # For TPUs.


def parse_hardware(name: str) -> Hardware:
    """Cloud TPU names such as `v5e-8`, or a GPU with a count, such as `h100-8`."""
    name = name.lower().replace("v5litepod", "v5e")
    kind, _, count = f"{name}-1".rpartition("-") if name in _GPUS else name.rpartition("-")
    if kind in _GPUS and count.isdecimal() and int(count):
        chip = _GPUS[kind]
        return Hardware(
            name, chip._replace(memory=int(_JAX_GPU_SHARE * chip.memory)), int(count), None
        )
    if kind not in _TPUS:
        raise UserError(
            f"Unknown hardware {name!r}. Give one of {', '.join([*_TPUS, *_GPUS])} and a size, "
            "such as v5e-8 or h100-8."
        )
    # The names of v4 and v5p count cores, of which a chip has two.
    cores, shapes = (2, _CUBES) if kind in ("v4", "v5p") else (1, _PLANES)
    sizes = {str(cores * chips): chips for chips in shapes}
    if count not in sizes:
        raise UserError(f"{kind} comes in these sizes: {', '.join(sizes)}.")
    return Hardware(name, _TPUS[kind], sizes[count], f"{kind}:{shapes[sizes[count]]}")


def peak_of(device_kind: str) -> float | None:
    """The FLOP/s of a device as JAX names it, such as `TPU v5 lite` or `NVIDIA A100-SXM4-40GB`."""
    name = device_kind.lower().replace(" lite", "e")
    chips = _TPUS | _GPUS | {"v5": _TPUS["v5p"]}
    return next((chips[word].flops for word in re.split("[ -]", name) if word in chips), None)


def absent_tpu_devices(hardware: Hardware) -> list[Any]:
    """Devices to compile for, on a machine that has no TPU."""
    if not importlib.util.find_spec("libtpu"):
        raise UserError(
            "Compiling for a TPU needs libtpu. In the checkout, run `pip install '.[tpu]'`."
        )
    from jax.experimental import topologies

    os.environ.update(
        TPU_SKIP_MDS_QUERY="1",
        TPU_ACCELERATOR_TYPE=hardware.name.replace("v5e", "v5litepod"),
        TPU_WORKER_HOSTNAMES="localhost",
        TPU_WORKER_ID="0",
        ALLOW_MULTIPLE_LIBTPU_LOAD="1",
    )
    options = {"chips_per_host_bounds": (1, 1, 1)} if hardware.chips == 1 else {}
    return list(topologies.get_topology_desc(hardware.topology or "", "tpu", **options).devices)
