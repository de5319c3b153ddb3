"""How much memory an image will need, and how much there is."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lsm_seg._base.errors import InputError, byte_size, dimensions
from lsm_seg.core.solvers.precision import precision_for
from lsm_seg.data.cropped_masks import USUAL_DEPTH
from lsm_seg.data.windows import Shape
from lsm_seg.engine.config import PROCESS_BYTES, PredictConfig

_SAM2_BYTES = 6e8  # the smallest network and its work on one view
_SCORE_BYTES = 8  # The scores stay as they were given, which may be in double precision.
_REFINER_BYTES = 20  # For each pixel and class: probabilities, energies, and the settled pixels' marginals.
_FEATURE_BYTES = 24  # For each pixel and channel, while the image is scaled and its layers are found.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Extent(NamedTuple):
    """The sizes that decide the memory. `layers` counts the user's own, if there are any."""

    shape: Shape
    channels: int
    classes: int = 0
    layers: int | None = None
    is_mask: bool = False


class TooLargeError(InputError):
    """An image would need more memory than is allowed."""


def peak_bytes(extent: Extent, config: PredictConfig | None = None) -> float:
    """Arrays of the marginals' size, each part's index, and copies of the image.

    Without a config, the work stops at the scores or the layers.
    """
    shape, channels, classes, layers, is_mask = extent
    pixels, features = math.prod(shape), _FEATURE_BYTES * channels
    if config is None:
        return PROCESS_BYTES + pixels * max(features + 8 * (layers or 0), 20 * classes)
    model = config.model
    uses_sam2 = bool(model.sam2) and layers is None
    parts = (len(model.charges) if layers is None else layers) + len(shape) * (model.gamma > 0)
    # No header tells how few pixels are in doubt, so all are taken to be. Only scores of several classes get
    # regions there. The boxes' share has room for the blotch layers, which take the place of the edges.
    boxes = sum(layer.count for layer in model.doubt_layers if layer.kind == "doubt")
    parts += USUAL_DEPTH * uses_sam2 + boxes * (classes > 2 and not is_mask)
    # Soft-move holds each part's dual variables and their total, and the momentum of all these.
    arrays = 8 if config.solver.startswith("frank-wolfe") else 5 + 2 * parts
    number_bytes = precision_for(pixels, classes, parts, model.epsilon, config.tol).itemsize
    solving = (
        (number_bytes * arrays + _SCORE_BYTES * (not is_mask)) * classes + 16 * parts + 18 + 4 * channels
    )
    if model.evidence != "given":
        solving += (4 if is_mask else _REFINER_BYTES) * classes + 4 * len(shape)
    return PROCESS_BYTES + _SAM2_BYTES * uses_sam2 + pixels * max(solving, features)


def checked_bytes(needed: float, limit: float, extent: Extent) -> float:
    """`needed`, or an error that names a size that would fit."""
    if needed <= limit:
        return needed
    fraction = max(0, limit - PROCESS_BYTES) / (needed - PROCESS_BYTES)
    smaller = [int(size * fraction ** (1 / len(extent.shape))) for size in extent.shape]
    fitting = f"{dimensions(smaller)} would fit" if min(smaller) else "no image would fit"
    kinds = f" with {extent.classes} classes" if extent.classes else ""
    raise TooLargeError(
        f"{dimensions(extent.shape)} pixels{kinds} need about {byte_size(needed)} of memory, "
        f"above the limit of {byte_size(limit)}; {fitting}. Shrink the image, or raise --max-memory"
    )


def whole_bytes(extent: Extent, limit: float, *configs: PredictConfig) -> float:
    """For the commands that cannot work in tiles: the peak of any of `configs`, or else of the reading."""
    return checked_bytes(max(peak_bytes(extent, config) for config in configs or [None]), limit, extent)


def default_limit() -> float:
    """Four fifths of the least of the machine's memory, its container's, and what `ulimit -v` leaves."""
    if sys.platform == "win32":
        import psutil

        return 0.8 * psutil.virtual_memory().total
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if (
        sys.platform == "linux"
        and (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY
    ):
        import psutil

        used = psutil.Process().memory_info()
        limits.append(cap - used.vms + used.rss)  # Libraries reserve address space that they never fill.
    return 0.8 * min(limits)
