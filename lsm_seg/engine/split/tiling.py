"""How a large image is cut: cores that share no pixel, each solved with a margin of its neighbours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsm_seg._base.messages import byte_size
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.windows import blocks, completed
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.memory import Extent, TooLargeError, peak_bytes
from lsm_seg.models import ModelConfig
from lsm_seg.superpixels.searches import Frame

_USUAL_PIXELS = 1 << 22  # Larger cores gain little, and a kill would lose more.
_CORE_REACHES = 8
# Tiles start on the cells of the evidence's grids, so that those lie as in the whole.
_UNITS = {2: 32, 3: 8}


@dataclass(frozen=True)
class Tiling:
    shape: Shape
    sides: Shape
    margins: Shape

    def cores(self) -> Iterator[Window]:
        return blocks(self.shape, self.sides)

    def with_margin(self, core: Window) -> Window:
        grown = zip(core, self.margins, strict=True)
        return completed(
            tuple(slice(max(part.start - by, 0), part.stop + by) for part, by in grown), self.shape
        )

    @property
    def largest(self) -> Shape:
        """The shape of the largest tile, with its margins."""
        axes = zip(self.shape, self.sides, self.margins, strict=True)
        return tuple(min(size, side + margin * (1 + (2 * side < size))) for size, side, margin in axes)


def reach_of(config: ModelConfig, has_layers: bool) -> float:
    """How many pixels away a pixel's label still depends on the image. Regions may be of any size."""
    if has_layers or config.sam2 or config.label_cost or config.class_costs or config.method == "dense-crf":
        return math.inf
    return 48 + 12 * (config.roughness or 0)


def tiling_within(
    limit: float,
    extent: Extent,
    config: PredictConfig,
    spacing: Sequence[float] | None = None,
    reach: float = 0,
) -> Tiling:
    """The largest useful tiles that fit in `limit` bytes. Small cores get less margin than `reach`."""
    shape = extent.shape
    steps, unit = Frame.of(shape, spacing, None).spacing, _UNITS[len(shape)]
    length = max(size * step for size, step in zip(shape, steps, strict=True))
    while length >= len(shape) * unit:
        sides, margins = [], []
        for size, step in zip(shape, steps, strict=True):
            count = math.ceil(size / max(length / step, unit))
            sides.append(min(size, unit * math.ceil(size / count / unit)))
            margins.append(
                unit * math.ceil(min(reach, length / (len(shape) + 1)) / step / unit) * (sides[-1] < size)
            )
        tiling = Tiling(shape, tuple(sides), tuple(margins))
        useful = math.prod(sides) <= _USUAL_PIXELS or length <= _CORE_REACHES * reach
        if useful and peak_bytes(extent._replace(shape=tiling.largest), config) <= limit:
            return tiling
        length *= 0.95
    raise TooLargeError(f"not even a tile fits in the limit of {byte_size(limit)}; raise --max-memory")
