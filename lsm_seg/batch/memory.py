"""How much memory an image will need, and how much there is."""

import math
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import byte_size, dimensions
from lsm_seg.arrays.decoded import Shape
from lsm_seg.core.solvers.precision import precision_for
from lsm_seg.models import Recipe

_PROCESS_BYTES = 3e8
_FEATURE_BYTES = 24  # For each pixel and channel, while the image is scaled and its layers are found.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_limit() -> float:
    """Four fifths of the least of the machine's memory, its container's, and what `ulimit -v` leaves."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if sys.platform == "linux":
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            # Libraries reserve address space that they never fill.
            limits.append(cap - process.memory_info().vms + process.memory_info().rss)
    return 0.8 * min(limits)


def estimate(
    shape: Shape, channels: int, classes: int, layers: int, recipe: Recipe, solver: str, tol: float
) -> float:
    """Peak bytes for one image: arrays of the marginals' size, each part's index, and copies of the image."""
    parts = layers + len(shape) * (recipe.gamma > 0)
    # Soft-move holds each part's share and their total, and the momentum of all these.
    arrays = 8 if solver.startswith("frank-wolfe") else 5 + 2 * parts
    number_bytes = precision_for(math.prod(shape), classes, parts, recipe.epsilon, tol).itemsize
    solving = number_bytes * classes * arrays + 16 * parts + 18 + 4 * channels
    return _PROCESS_BYTES + math.prod(shape) * max(solving, _FEATURE_BYTES * channels)


def check_fits(needed: float, limit: float, shape: Shape, classes: int) -> None:
    if needed <= limit:
        return
    share = max(0, limit - _PROCESS_BYTES) / (needed - _PROCESS_BYTES)
    smaller = [int(size * share ** (1 / len(shape))) for size in shape]
    fitting = f"{dimensions(smaller)} would fit" if min(smaller) else "no image would fit"
    raise InputError(
        f"{dimensions(shape)} pixels with {classes} classes need about {byte_size(needed)} of memory, "
        f"above the limit of {byte_size(limit)}; {fitting}. Shrink the image, or raise --max-memory"
    )
