"""Scores or a mask with their axes in order, and the ways to take one value a pixel from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from PIL import Image

from lsm_seg.data.classes import VOID
from lsm_seg.data.decoded import Decoded
from lsm_seg.data.interpret.label_maps import Codes, as_bytes, channel_codes, is_grey, unpainted
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.windows import Shape


@dataclass(frozen=True, eq=False)
class Planes:
    """`values` is (*grid, C). `alpha` and `missing`, the cells without data, are (*grid)."""

    values: np.ndarray
    palette: np.ndarray | None = None
    alpha: np.ndarray | None = None
    missing: np.ndarray | None = None
    no_data: float | None = None  # As declared.
    areas: Mapping[float, int] | None = None  # As in Decoded.

    @classmethod
    def of(cls, decoded: Decoded, layout: Layout) -> "Planes":
        arranged = partial(layout.arrange, picture=decoded.header.picture)
        values = arranged(decoded.array)
        alpha = None if decoded.alpha is None else arranged(decoded.alpha)[..., 0]
        masked = None if decoded.masked is None else arranged(decoded.masked)
        if alpha is not None and values.dtype.kind == "f":  # Numbers have no rule for transparency.
            masked = (alpha == 0)[..., None]
        missing = decoded.header.missing(values, masked)
        if missing is not None:
            values = np.where(missing[..., None], values.dtype.type(0), values)
        return cls(values, decoded.palette, alpha, missing, decoded.header.no_data, decoded.areas)

    @property
    def grid(self) -> Shape:
        return self.values.shape[:-1]

    @property
    def channels(self) -> int:
        return self.values.shape[-1]

    @cached_property
    def known(self) -> np.ndarray:
        """The values of the cells that hold data, or all if none does."""
        return self.values if self.missing is None or self.missing.all() else self.values[~self.missing]

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(self.known.min()), float(self.known.max())

    @cached_property
    def sample(self) -> np.ndarray:
        """A thousand of the known cells, as (cells, C)."""
        cells = np.linspace(0, self.known.size // self.channels - 1, 1024).astype(np.intp)
        return self.known[np.unravel_index(cells, self.known.shape[:-1])].astype(np.float64)

    @cached_property
    def is_grey(self) -> bool:
        return self.channels == 1 or (is_grey(self.sample) and is_grey(self.values))

    @cached_property
    def transparent(self) -> np.ndarray | None:
        return unpainted(self.alpha)

    def first_channel(self) -> "Planes":
        return replace(self, values=self.values[..., :1])

    def as_picture(self) -> "Planes":
        """Three or four channels as RGB and its alpha."""
        alpha = self.values[..., 3] if self.channels == 4 else None
        return replace(self, values=self.values[..., :3], alpha=alpha)

    def shown(self) -> np.ndarray:
        """A picture's greys or colours, (*grid, 1 or 3)."""
        return self.values if self.palette is None else self.palette[self.values[..., 0]]

    def grey(self) -> np.ndarray:
        if self.palette is None and self.is_grey:
            return self.values[..., 0]
        return np.asarray(Image.fromarray(as_bytes(self.shown())).convert("L"))

    def codes(self, coloured: bool) -> Codes:
        return replace(channel_codes(self.values, coloured), palette=self.palette, areas=self.areas)

    def hottest(self) -> np.ndarray:
        """The channel that is set at each cell, or VOID."""
        return np.where(self.values.any(axis=-1), self.values.argmax(axis=-1), VOID).astype(np.int32)
