"""What puts a result back where its scan or map lies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Georeference
from lsm_seg.data.windows import Large, mapped
from lsm_seg.engine.sources import UnarySource
from lsm_seg.formats.registry import look


@dataclass(frozen=True, eq=False)
class Ground:
    """Attributes:
    no_data: the values that the image and its scores declare to be none, in that order.
    valid: which pixels hold data, or None for all.
    tiff: whether the labels are wanted as a TIFF even without a place.
    """

    place: Georeference | None = None
    no_data: tuple[float, ...] = ()
    valid: Large | None = None
    tiff: bool = False

    @classmethod
    def of(cls, image: Path, unary: UnarySource, valid: Large | None = None) -> "Ground":
        """An image that says nothing of its place takes that of a mask of its size."""
        own = look(image, "an image")
        headers = [own] if unary.is_model else [own, look(unary.file_for(image), "scores", unary.key)]
        places = [each.place for each in headers if each.place]
        place = own.place or next(
            (each for each in places if each.shape == own.shape[: len(each.shape)]), None
        )
        return cls(place, tuple(each.no_data for each in headers if each.no_data is not None), valid)

    def coded(self, values: Large, classes: Classes) -> tuple[Large, int | None]:
        """Labels with a no-data value where there is no data: the declared one, unless a class has it."""
        if not self.no_data and self.valid is None:
            return values, None
        whole = [int(value) for value in self.no_data if abs(value) < 1 << 31 and value == int(value)]
        no_data = next(
            each for each in (*whole, 255, 65535, max(classes.values) + 1) if each not in classes.values
        )
        dtype = np.promote_types(values.dtype, np.min_scalar_type(no_data))
        if self.valid is None:
            return mapped(lambda part: part.astype(dtype), values), no_data
        return mapped(
            lambda part, valid: np.where(valid, part, dtype.type(no_data)), values, self.valid
        ), no_data
