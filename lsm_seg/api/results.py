"""What the functions on images return: a result that can also be saved, drawn, outlined and cut out."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import NO_CACHE
from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.scores import Scores
from lsm_seg.engine.result import encoding as conversion
from lsm_seg.engine.result.instances import IndependentResult, Instances
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import Labelled
from lsm_seg.formats.coco import coco_dataset, coco_entries
from lsm_seg.formats.labelme import labelme_bytes, labelme_content
from lsm_seg.formats.png_rows import write_png
from lsm_seg.formats.polygons import joined, outlines

_SUFFIXES = {".png": "png", ".txt": "yolo", ".geojson": "geojson"}
_FORMATS = ("png", "coco", "yolo", "labelme", "geojson")


class _Kept(Prediction):
    """A dense prediction without the solver's arrays, so that a list of results stays small."""

    def __init__(self, prediction: Prediction, result: Result) -> None:
        target = prediction.sample.target
        if isinstance(target, Scores) and target.kind != "labels" and len(target.classes) > 2:
            target = replace(
                target, values=np.zeros((1,) * (len(target.shape) + 1))
            )  # Only a matte is read again.
        self.sample = replace(prediction.sample, target=target, layers=None, cache=NO_CACHE)
        self.config, self._result = replace(prediction.config, terms=(), callback=None), result
        self.labels, self.output_labels, self.valid = (
            prediction.labels,
            prediction.output_labels,
            prediction.valid,
        )

    @property
    def marginals(self) -> np.ndarray | None:
        return self._result.marginals

    @property
    def entropy(self) -> np.ndarray | None:
        return self._result.entropy


class _Usable:
    """For flat pictures. It refers to the image that was given, which must not have been changed since."""

    _prediction: Prediction
    _path: Path | None

    def polygons(self, simplify: float | None = None) -> list[tuple[int, list[np.ndarray]]]:
        """Each instance, or each connected part of a class but the background: its label and its polygons.

        A polygon is (N, 2) points x, y, where the first pixel reaches from 0 to 1. Holes hang on a cut of no
        width. `simplify` is a tolerance in pixels; by default the marginals decide.
        """
        shape, objects = self._prediction.sample.shape, self._objects(simplify, "`polygons`", by_label=True)
        return [(each.number, list(map(joined, outlines(each.mask, shape)))) for each in objects]

    def overlay(self, opacity: float = 0.5) -> Image.Image:
        """The image with each class or instance but the background in its colour."""
        prediction, image = self._prediction, self._prediction.sample.image
        conversion.require_flat(image.shape, "`overlay`")
        classes, labels = prediction.output_classes, prediction.output_labels
        weights = np.isin(labels, list(conversion.categories_of(classes)))[..., None] * np.clip(opacity, 0, 1)
        colours = np.array([(255, 0, 200) if each == (255, 255, 255) else each for each in classes.colours])
        drawn = (1 - weights) * as_rgb(image.pixels[()], image.reading) + weights * colours[labels]
        return Image.fromarray(np.rint(drawn).astype(np.uint8))

    def cutout(self) -> Image.Image:
        """All but the background as RGBA, with a soft edge and the image's colour profile."""
        cutout = Cutout(self._prediction)
        picture = Image.fromarray(cutout.pixels[()])
        picture.info["icc_profile"] = cutout.profile
        return picture

    def save(self, path: str | Path, to: str | None = None, simplify: float | None = None) -> None:
        """Write, or replace, one file.

        Args:
            to: "png" for the labels, "coco", "yolo", "labelme" or "geojson". The suffix tells, but for .json.
            simplify: as for `polygons`.
        """
        path, prediction, sample = Path(path), self._prediction, self._prediction.sample
        if (to := to or _SUFFIXES.get(path.suffix.lower())) not in _FORMATS:
            raise InputError(
                f"cannot tell the format of {path.name}; give `to` as one of {', '.join(_FORMATS)}"
            )
        if self._path and path.exists() and self._path.exists() and path.samefile(self._path):
            raise InputError(f"{path} is the image, and would be replaced")
        conversion.require_flat(sample.shape, "`save`")
        if to == "png":
            if simplify is not None:
                raise InputError("`simplify` cannot be used with a PNG; it is for polygons")
            classes = prediction.output_classes
            with atomic_write(path) as file:
                return write_png(
                    file, *conversion.class_picture(prediction.output_labels, classes.values, classes.colours)
                )
        objects, image = self._objects(simplify, "`save`"), self._path or path.with_suffix(".png")
        if to == "coco":
            entries, names = coco_entries(objects, sample.shape), {each.number: each.name for each in objects}
            content = json.dumps(coco_dataset([(image.name, sample.shape, entries)], names)).encode()
        elif to == "labelme" and not self._path:  # labelme cannot open a file whose image it does not find.
            picture = as_rgb(sample.image.pixels[()], sample.image.reading)
            content = labelme_bytes(labelme_content(objects, sample.shape, picture), image, path.parent)
        else:
            content = conversion.annotation_bytes(str(to), objects, sample, image, path.parent)
        with atomic_write(path) as file:
            file.write(content)
        return None

    def _objects(self, simplify: float | None, what: str, by_label: bool = False) -> list[Labelled]:
        prediction, target, classes = (
            self._prediction,
            self._prediction.sample.target,
            self._prediction.output_classes,
        )
        conversion.require_flat(prediction.sample.shape, what)
        if simplify is not None and not 0 <= simplify < np.inf:
            raise InputError(f"`simplify` must be a number of pixels from 0, not {simplify}")
        if isinstance(target, InstanceSet):
            each = (
                [(value, "") for value in classes.values[1:]]
                if by_label
                else conversion.instance_categories(target)
            )
            masks = conversion.instance_masks(prediction, simplify)
            return [
                Labelled(*own, mask) for own, mask in zip(each, masks, strict=True) if by_label or mask.area
            ]
        categories = conversion.categories_of(classes)
        categories = {at: (classes.values[at], "") for at in categories} if by_label else categories
        return list(
            conversion.connected_objects(prediction.output_labels, prediction.marginals, categories, simplify)
        )


class ImageResult(_Usable, Result):
    """A Result of an image, with `save`, `overlay`, `polygons` and `cutout`."""


class _IndependentImageResult(ImageResult, IndependentResult):
    pass


class ImageInstances(_Usable, Instances):
    """Instances with the same four methods."""


_Kind = TypeVar("_Kind", bound=_Usable)


def image_result(prediction: Prediction, image: Any) -> ImageResult:
    """`image` is as the user gave it."""
    result = prediction.as_result()
    if prediction.instances is not None:
        return _joined(_IndependentImageResult, result, prediction, image)
    return _joined(ImageResult, result, _Kept(prediction, result), image)


def image_instances(prediction: Prediction, image: Any) -> ImageInstances:
    return _joined(ImageInstances, prediction.instances, prediction, image)


def _joined(kind: type[_Kind], plain: Any, prediction: Prediction, image: Any) -> _Kind:
    made, path = object.__new__(kind), Path(image).absolute() if isinstance(image, str | Path) else None
    vars(made).update(vars(plain), _prediction=prediction, _path=path)
    return made
