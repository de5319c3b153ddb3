"""How much memory an image will need, and how much there is."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import byte_size, dimensions
from lsm_seg.core.solvers.precision import precision_for
from lsm_seg.data.decoded import Shape
from lsm_seg.data.interpret.image_rules import image_extent, is_volume
from lsm_seg.engine.inputs import Inputs
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import look
from lsm_seg.models import ModelConfig

PROCESS_BYTES = 3e8
_FEATURE_BYTES = 24  # For each pixel and channel, while the image is scaled and its layers are found.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Cost(NamedTuple):
    """`of` gives the peak bytes for any shape: the image's own, or a tile's."""

    shape: Shape
    classes: int
    of: Callable[[Shape], float]


@dataclass(frozen=True)
class Work:
    """What a command does with each image. Without recipes, it stops at the scores or the layers."""

    inputs: Inputs | None = None
    configs: Sequence[ModelConfig] = ()
    solving: Mapping[str, Any] = field(default_factory=dict)
    layers: int = 0
    spacing: tuple[float, ...] | None = None

    def needs(
        self, image: Path, limit: float, classes: int | None = None, volume: bool | None = None
    ) -> float:
        """Peak bytes, from the files' headers. Raises if they are above the limit."""
        cost = self.cost(image, classes, volume)
        check_fits(cost.of(cost.shape), limit, cost.shape, cost.classes)
        return cost.of(cost.shape)

    def cost(self, image: Path, classes: int | None = None, volume: bool | None = None) -> Cost:
        inputs = self.inputs
        if volume is None:
            volume = inputs.unary.is_volume(image, inputs.spacing) if inputs else is_volume(self.spacing)
        with about(image):
            shape, channels = image_extent(look(image, "an image"), volume)
        count = classes or (inputs.unary.least_class_count(image, shape) if inputs else 0)
        solver, tol = self.solving.get("solver", "auto"), self.solving.get("tol", 1e-3)
        layered = [(self._layer_count(image, shape, config), config) for config in self.configs]
        stage = max(_FEATURE_BYTES * channels + 8 * self.layers, 12 * count)

        def peak(part: Shape) -> float:
            solving = [estimate(part, channels, count, *each, solver, tol) for each in layered]
            return max(solving, default=PROCESS_BYTES + math.prod(part) * stage)

        return Cost(shape, count, peak)

    def _layer_count(self, image: Path, shape: Shape, config: ModelConfig) -> int:
        if self.inputs is None or (given := self.inputs.layers_file(image)) is None:
            return len(config.charges)
        stored = look(given, "superpixels").shape
        return stored[0] if stored[1:] == shape else 1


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


def estimate(
    shape: Shape, channels: int, classes: int, layers: int, config: ModelConfig, solver: str, tol: float
) -> float:
    """Peak bytes for one image: arrays of the marginals' size, each part's index, and copies of the image."""
    parts = layers + len(shape) * (config.gamma > 0)
    # Soft-move holds each part's share and their total, and the momentum of all these.
    arrays = 8 if solver.startswith("frank-wolfe") else 5 + 2 * parts
    number_bytes = precision_for(math.prod(shape), classes, parts, config.epsilon, tol).itemsize
    solving = number_bytes * classes * arrays + 16 * parts + 18 + 4 * channels
    if config.evidence != "given":  # Its shares and affinities. No header tells how few pixels are in doubt.
        solving += 4 * (classes + len(shape))
    return PROCESS_BYTES + math.prod(shape) * max(solving, _FEATURE_BYTES * channels)


class TooLargeError(InputError):
    """An image would need more memory than is allowed."""


def check_fits(needed: float, limit: float, shape: Shape, classes: int) -> None:
    if needed <= limit:
        return
    share = max(0, limit - PROCESS_BYTES) / (needed - PROCESS_BYTES)
    smaller = [int(size * share ** (1 / len(shape))) for size in shape]
    fitting = f"{dimensions(smaller)} would fit" if min(smaller) else "no image would fit"
    kinds = f" with {classes} classes" if classes else ""
    raise TooLargeError(
        f"{dimensions(shape)} pixels{kinds} need about {byte_size(needed)} of memory, "
        f"above the limit of {byte_size(limit)}; {fitting}. Shrink the image, or raise --max-memory"
    )
