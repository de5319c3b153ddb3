"""`cut_out` and `Cutter`: the main subject, or an object from a box, clicks or strokes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lsm_seg._base.forks import forks_wait
from lsm_seg._base.threads import use_threads
from lsm_seg.api.results import ImageResult, image_result, warned
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import require_flat
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.prompted import answers_of, blank_state, suggestion
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.load import as_source, read_prompts
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.refiner.prompts import PromptState


class Cutter:
    """One picture, cut again after each prompt. What depends on the picture alone is worked out once.

    Args:
        image: an array, tensor or Pillow image, or the path of a picture.
        model: a preset's name, a model file, or a dict of what such a file holds.
        backbone: for the model sam2, SAM 2's name on the hub, or its folder.
        threads: how many cores to use; all by default.
    """

    def __init__(
        self,
        image: Any,
        model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
        backbone: str | Path | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        # The command's window has made both of these already.
        self._source = image if isinstance(image, SampleSource) else _source(image, {})
        self._config = (
            model if isinstance(model, PredictConfig) else PredictConfig.of(model, {"backbone": backbone})
        )
        with use_threads(threads):
            self._sample, self._threads = self._source.read(), threads
            require_flat(self._sample.shape, "a cut")
            self._states = [blank_state(self._sample, self._config.model)]
        self._prediction: Prediction | None = None
        self._result: ImageResult | None = None

    @property
    def result(self) -> ImageResult | None:
        """The cut after the prompts so far; None before the first."""
        return self._result

    @property
    def state(self) -> PromptState:
        return self._states[-1]

    @property
    def prediction(self) -> Prediction | None:
        return self._prediction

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
        objects = self.state.prompts.objects
        return self.add_prompts(
            read_prompts(self._sample.image, objects, box, points, point_labels, scribbles, mask)
        )

    def add_prompts(self, prompts: Prompts) -> ImageResult:
        with use_threads(self._threads):
            if self._config.model.evidence == "learned":
                state = self.state.in_turn(prompts)
            else:
                state = replace(self.state, prompts=self.state.prompts.joined(prompts))
            result = self._cut(state)
        self._states.append(state)
        return result

    def undo(self) -> ImageResult | None:
        """Take back the last `add`, if there is one, and return the cut as it was before."""
        self._states, self._prediction, self._result = self._states[:-1] or self._states, None, None
        with use_threads(self._threads):
            return self._cut(self.state) if len(self._states) > 1 else None

    def suggest(self) -> tuple[int, int] | None:
        """The (x, y) in the middle of the widest uncertain patch; None if there is none left."""
        with use_threads(self._threads):
            if self._config.model.evidence == "learned" and not self.state.answers:
                return self.state.most_salient()[::-1]
            return suggestion(self._result.marginals, self.state.prompts) if self._result else None

    def _cut(self, state: PromptState) -> ImageResult:
        answers = answers_of(state) if self._config.model.evidence == "learned" else None
        sample = replace(self._sample, target=state.prompts, answers=answers)
        self._prediction = predict(sample, self._config)
        self._result = image_result(self._prediction, self._source.image)
        return self._result


@forks_wait()
def cut_out(
    image: Any,
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    backbone: str | Path | None = None,
    *,
    threads: int | None = None,
) -> ImageResult:
    """Cut an object out of a picture. Every prompt but `mask` is obeyed exactly.

    With no prompt, it is the picture's main subject.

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
        threads: how many cores to use; all by default.

    Returns:
        A Result. Its labels are 0 and 1, or the scribbles' classes; its marginals are in their rising order.

    Raises:
        InputError: a prompt is outside the picture or contradicts another, or none marks an object.

    Warns:
        UserWarning: the main subject was asked for, but the picture has no clear one.
    """
    prompts = {
        "box": box,
        "points": points,
        "point_labels": point_labels,
        "scribbles": scribbles,
        "mask": mask,
    }
    source, config = _source(image, prompts), PredictConfig.of(model, {"backbone": backbone})
    with use_threads(threads):
        return image_result(warned(predict(source.read(), config)), source.image)


def _source(image: Any, prompts: Mapping[str, Any]) -> SampleSource:
    return SampleSource(Inputs(), as_source(image, "the image"), volume=False, prompts=prompts)
