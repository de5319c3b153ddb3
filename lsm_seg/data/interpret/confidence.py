"""How far a mask is to be believed: one number, or one for each pixel."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.decoded import Decoded
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.interpret.score_kinds import full_scale
from lsm_seg.data.interpret.score_layout import Layout, MisfitError
from lsm_seg.data.scores import USUAL_CONFIDENCE, ScoreOptions, Scores
from lsm_seg.data.windows import Shape, resample, whole


def with_stated_confidence(scores: Scores, options: ScoreOptions) -> Scores:
    """A number is for masks alone. With an array, any scores are taken as a soft mask."""
    stated, count = options.confidence, len(scores.classes)
    assert not isinstance(stated, Path)
    confidence: float | np.ndarray
    if isinstance(stated, np.ndarray):
        # A label that is less likely than chance says nothing; it does not speak for the others.
        confidence = np.maximum(_per_pixel(stated, scores.shape, options), 1 / count)
        words = "given per pixel"
        if scores.kind not in ("labels", "probability"):
            values = given_probabilities(replace(scores, shape=scores.grid, valid=None))
            scores = replace(scores, values=values, kind="probability")
    elif scores.from_mask:
        confidence = USUAL_CONFIDENCE if stated is None else stated
        if not 1 / count < confidence <= 1:
            raise InputError(
                f"with {count} classes `confidence` must be above {1 / count:.3g} and at most 1, "
                f"not {confidence}"
            )
        words = f"{confidence:g}"
    else:
        return scores
    return replace(
        scores,
        description=f"{scores.description} of confidence {words}",
        from_mask=True,
        confidence=confidence,
        confidence_given=stated is not None,
    )


def plain_description(scores: Scores) -> str:
    """For a model that estimates a mask's error itself, and so has no use for the usual confidence."""
    usual = "" if scores.confidence_given else f" of confidence {USUAL_CONFIDENCE:g}"
    return scores.description.removesuffix(usual)


def _per_pixel(given: np.ndarray, shape: Shape, options: ScoreOptions) -> np.ndarray:
    misfit = InputError(
        f"`confidence` is {dimensions(given.shape)}, but needs a number for each pixel of {dimensions(shape)}"
    )
    try:
        layout = Layout.of(given.shape, shape, ScoreOptions(fit=options.fit))
    except MisfitError:
        raise misfit from None
    planes = Planes.of(Decoded.of(given, "`confidence`"), layout)
    if not planes.is_grey:
        raise misfit
    low, high = planes.span
    white = full_scale(planes.values.dtype, high)
    if low < 0 or high > white:
        raise InputError(f"`confidence` must lie between 0 and {white}, not {low:.3g} and {high:.3g}")
    values = np.divide(planes.values[..., 0], white, dtype=np.float32)
    return resample(values, shape, whole(shape), box=layout.box)
