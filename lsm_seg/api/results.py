"""What the functions on images return: views of a Prediction, to save, draw, outline and cut out."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.raster import as_rgb, require_flat
from lsm_seg.engine.result.changes import Doubt
from lsm_seg.engine.result.encoding import (
    FORMATS,
    Tracing,
    categories_of,
    class_picture,
    drawing_of,
    encode,
    objects_of,
)
from lsm_seg.engine.result.instances import Instances, lazy_stack
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.panel import draw_panel, overlaid
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.polygons import joined, outlines

_SUFFIXES = {".png": "png", ".txt": "yolo", ".geojson": "geojson"}
_LONGEST_SHOWN = 800  # pixels, in a notebook


class Class(NamedTuple):
    name: str
    value: int
    colour: tuple[int, int, int]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _View:
    """It refers to the image that was given, which must not have been changed since."""

    _prediction: Prediction = field(repr=False)
    _path: Path | None = field(repr=False)

    @property
    def classes(self) -> list[Class]:
        """The `name`, label `value` and `colour` of each class or instance, in the marginals' order."""
        prediction, classes = self._prediction, self._prediction.output_classes
        found = list(map(Class, classes.names, classes.values, classes.colours))[: len(prediction.classes)]
        if prediction.pieces is None:
            return found
        named, titles = categories_of(prediction), prediction.instances.titles
        keys = [title.category for title in titles] or range(1, len(found))
        return [
            each._replace(name=named.get(key, (0, str(key)))[1])
            for key, each in zip(keys, found[1:], strict=True)
        ]

    @property
    def changed(self) -> float | None:
        """The fraction of the pixels whose label is no longer the input's. None for a cut."""
        return self._prediction.changed

    @property
    def doubt(self) -> float:
        """From 0 to 1, how much of the input is likely wrong. The review page ranks by it."""
        return Doubt.total(self._prediction.doubts).figures()["doubt"]

    def polygons(
        self, simplify: float | None = None, min_area: int | None = None
    ) -> list[tuple[int, list[np.ndarray]]]:
        """Each instance, or each connected part of a class but the background: its label and its polygons.

        A polygon is (N, 2) points x, y, where the first pixel reaches from 0 to 1. Holes hang on a cut of no
        width. `simplify` is a tolerance in pixels; by default the marginals decide. Objects of
        under `min_area` pixels are left out; by default, parts of a class that are both small and doubtful.
        """
        prediction, values = self._prediction, self._prediction.output_classes.values
        categories = {at: (values[at], "") for at in self._objects}
        objects, _ = objects_of(prediction, categories, Tracing(simplify, min_area))
        return [
            (each.number, list(map(joined, outlines(each.mask, prediction.sample.shape)))) for each in objects
        ]

    def overlay(self, opacity: float = 0.5) -> Image.Image:
        """The image with each class or instance but the background in its colour. A notebook shows it."""
        prediction, image = self._prediction, self._prediction.sample.raster
        require_flat(image.shape, "`overlay`")
        photo, labels = as_rgb(image.pixels, image.reading), prediction.output_labels[()]
        return Image.fromarray(overlaid(photo, labels, prediction.classes, self._objects, opacity))

    def panel(self) -> Image.Image:
        """The image, input, result, changed pixels and entropy side by side, as `infer` draws them."""
        return draw_panel(self._prediction)

    def cutout(self) -> Image.Image:
        """All but the background as RGBA, with a soft edge and the image's colour profile."""
        cutout = Cutout(self._prediction)
        picture = Image.fromarray(cutout.pixels[()])
        picture.info["icc_profile"] = cutout.profile
        return picture

    def save(
        self,
        path: str | Path,
        to: str | None = None,
        simplify: float | None = None,
        min_area: int | None = None,
    ) -> None:
        """Write, or replace, one file.

        Args:
            to: "png" for the labels, "coco", "yolo", "labelme" or "geojson". The suffix tells, but for .json.
            simplify, min_area: as for `polygons`.
        """
        path = Path(path)
        if (to := to or _SUFFIXES.get(path.suffix.lower(), "")) not in FORMATS:
            raise InputError(
                f"cannot tell the format of {path.name}; give `to` as one of {', '.join(FORMATS)}"
            )
        if self._path and path.exists() and self._path.exists() and path.samefile(self._path):
            raise InputError(f"{path} is the image, and would be replaced")
        prediction, tracing = self._prediction, Tracing(simplify, min_area)
        categories, drawing = categories_of(prediction), drawing_of(prediction)
        if to != "png":
            objects, _ = objects_of(prediction, categories, tracing, drawing)
            content = encode(prediction.sample, objects, to, self._path, path, categories)
        elif tracing == Tracing():
            content = class_picture(prediction, categories, drawing, {})
        else:
            raise InputError("`simplify` and `min_area` cannot be used with a PNG; they are for polygons")
        with atomic_write(path) as file:
            file.write(content)

    @property
    def _objects(self) -> list[int]:
        """The labels of the instances, or of the classes that are objects."""
        if self._prediction.pieces is None:
            return list(categories_of(self._prediction))
        return list(range(1, len(self._prediction.classes)))

    def __repr__(self) -> str:
        prediction, certificate = self._prediction, self._prediction.certificate
        parts = [dimensions(prediction.sample.shape)]
        parts += [f"{len(self.classes)} {'classes' if prediction.pieces is None else 'instances'}"]
        parts += [] if self.changed is None else [f"{self.changed:.2%} changed"]
        if certificate.gap is not None:
            parts += [f"gap {certificate.gap / max(certificate.variables, 1):.1e} a pixel"]
        parts += ["not converged"] * (certificate.converged is False)
        return f"<{'Result' if isinstance(self, Result) else 'Instances'}: {', '.join(parts)}>"

    def _repr_png_(self) -> bytes:
        picture = self.overlay() if len(self._prediction.sample.shape) == 2 else self.panel()
        picture.thumbnail((_LONGEST_SHOWN,) * 2)
        picture.save(file := BytesIO(), "PNG")
        return file.getvalue()


@dataclass(frozen=True, eq=False, repr=False)
class ImageResult(_View, Result):
    """A Result of an image."""

    @cached_property
    def entropy(self) -> np.ndarray | None:
        """The entropy of each pixel's marginals in nats, from 0 to log L."""
        return entropy if (entropy := self._prediction.entropy) is None else entropy[()]


@dataclass(frozen=True, eq=False, repr=False)
class ImageInstances(_View, Instances):
    """Instances of an image."""

    @property
    def doubts(self) -> list[float]:
        return [each.figures()["doubt"] for each in self._prediction.doubts]


def image_result(prediction: Prediction, image: Any) -> ImageResult:
    """With the input's own values for labels. Many labels a pixel make `labels` 0 or 1 for each."""
    prediction = prediction.slim()
    values, labels = prediction.output_classes.values, prediction.output_labels[()]
    if prediction.pieces is not None and prediction.instances.kind == "multilabel":
        masks = [piece.mask for piece in prediction.pieces]
        labels = lazy_stack(masks, labels.shape, np.uint8, last=True)[()]
    elif values != tuple(range(len(values))):
        labels = np.array(values)[labels]
    return ImageResult(
        labels,
        partial(_marginals, prediction),
        **prediction.certificate.result_fields(),
        node_marginals=dict(prediction.node_marginals),
        chosen=prediction.chosen,
        _prediction=prediction,
        _path=_absolute(image),
    )


def image_instances(prediction: Prediction, image: Any) -> ImageInstances:
    background, *ids = prediction.classes.values
    return ImageInstances(
        prediction.sample.shape,
        tuple(ids),
        prediction.pieces or (),
        **vars(prediction.certificate),
        background=background,
        _prediction=prediction.slim(),
        _path=_absolute(image),
    )


def _marginals(prediction: Prediction) -> np.ndarray | None:
    return None if prediction.marginals is None else prediction.marginals[()]


def _absolute(image: Any) -> Path | None:
    return image.absolute() if isinstance(image, Path) else None


def warned(prediction: Prediction) -> Prediction:
    """Gives its warnings to the caller of the public function that calls this."""
    for category, words in prediction.warnings.items():
        if words:
            warnings.warn(words, category, stacklevel=4)
    return prediction
