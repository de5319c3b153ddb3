"""`cut_out` and `Cutter`: an object from a box, clicks or strokes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lsm_seg.api.results import ImageResult, image_result
from lsm_seg.data.prompts import Prompts
from lsm_seg.engine.config import PredictConfig, check_models
from lsm_seg.engine.cutting import Cutting, require_cuttable
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.prepare import prepare_image
from lsm_seg.engine.read.prompt_sources import prompts_of
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.models.loading import load_model


class Cutter:
    """One picture, cut again after each prompt. What depends on the picture alone is worked out once.

    Args:
        image: an array, tensor or Pillow image, or the path of a picture.
        model: a preset's name, a model file, or a dict of what such a file holds.
        backbone: for the model sam2, SAM 2's name on the hub, or its folder.
    """

    def __init__(
        self,
        image: Any,
        model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
        backbone: str | Path | None = None,
    ) -> None:
        self._cutting = Cutting(_unprompted(image), _config(model, backbone))
        self._image = image
        self._result: ImageResult | None = None

    @property
    def result(self) -> ImageResult | None:
        """The cut after the prompts so far; None before the first."""
        return self._result

    def add(
        self,
        box: Any = None,
        points: Any = None,
        point_labels: Any = None,
        scribbles: Any = None,
        mask: Any = None,
    ) -> ImageResult:
        """Cut again with further prompts, which are as in `cut_out`. A box or a mask replaces an earlier one.

        Raises:
            InputError: a prompt cannot be used, or goes against an earlier one. The cut then stays as it was.
        """
        cutting = self._cutting
        cutting.add(
            prompts_of(cutting.image, cutting.prompts.objects, box, points, point_labels, scribbles, mask)
        )
        assert cutting.prediction
        self._result = image_result(cutting.prediction, self._image)
        return self._result

    def undo(self) -> ImageResult | None:
        """Take back the last `add`, if there is one, and return the cut as it was before."""
        self._cutting.undo()
        prediction = self._cutting.prediction
        self._result = image_result(prediction, self._image) if prediction else None
        return self._result

    def suggest(self) -> tuple[int, int] | None:
        """The (x, y) in the middle of the widest uncertain patch; None if there is none left."""
        place = self._cutting.suggest()
        return place and place[::-1]


def cut_out(
    image: Any,
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    backbone: str | Path | None = None,
) -> ImageResult:
    """Cut an object out of a picture. Every prompt but `mask` is obeyed exactly.

    Args:
        image: an array, tensor or Pillow image, or the path of a picture.
        box: (x0, y0, x1, y1) in pixels, around the object. All outside it is background.
        points: (x, y) pairs in pixels, from the top left.
        point_labels: for each point 1 (the object) or 0 (the background); all 1 if left out.
        scribbles: (H, W) classes, 0 for the background and 255 where nothing is marked. Or a picture or its
            path: strokes on a transparent layer, or the photograph painted over.
        mask: a result to be corrected: a Result, labels, or the object's probability.
        model: a preset's name, a model file, or a dict of what such a file holds.
        backbone: for the model sam2, SAM 2's name on the hub, or its folder.

    Returns:
        A Result. Its labels are 0 and 1, or the scribbles' classes; its marginals are in their rising order.

    Raises:
        InputError: a prompt is outside the picture or contradicts another, or none marks an object.
    """
    sample = _unprompted(image)
    prompts = prompts_of(sample.image, (), box, points, point_labels, scribbles, mask).require_object()
    return image_result(predict(replace(sample, target=prompts), _config(model, backbone)), image)


def _config(model: str | Path | Mapping[str, Any], backbone: str | Path | None) -> PredictConfig:
    config = PredictConfig(load_model(model).override({"backbone": backbone}))
    check_models([config], {"backbone": backbone}, has_layers=False)
    return config


def _unprompted(image: Any) -> Sample:
    raster = prepare_image(Path(image) if isinstance(image, str) else image, volume=False)
    require_cuttable(raster.shape)
    return Sample(raster, Prompts(raster.shape), georeference=raster.place)
