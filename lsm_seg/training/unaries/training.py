"""Training and calibrating a unary model of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from lsm_seg._base.pretrained import locate_backbone
from lsm_seg.data.classes import Classes
from lsm_seg.training.unaries.dinov2 import train_dinov2
from lsm_seg.training.unaries.examples import Example, map_with_progress
from lsm_seg.training.unaries.mobilenet import train_mobilenet
from lsm_seg.training.unaries.texton import train_texton
from lsm_seg.training.unaries.textonboost import train_textonboost
from lsm_seg.unaries.dinov2 import DEFAULT_BACKBONE
from lsm_seg.unaries.maps import resize
from lsm_seg.unaries.model import Scorer, UnaryModel, top_logits

_UNKNOWN_RATE = 0.01  # of the held-out labelled pixels
_LEAST_FOR_UNKNOWN = 20  # held-out pictures; fewer say too little about so small a quantile
_SCORES = 10_000_000  # the most that are held, over all pictures
# Pictures that are all scored rightly would drive the temperature to zero.
_BOUNDS = (0.5, 10.0)
_BOOSTED = 0.5  # A boosted score is half the log-odds.


@dataclass(frozen=True)
class Trained:
    """The figures are for the calibration pictures, and None where there were none."""

    model: UnaryModel
    accuracy: float | None = None
    kl: float | None = None


def train_unary_model(
    kind: str,
    examples: Sequence[Example],
    calibration: Sequence[Example],
    classes: Classes,
    *,
    seed: int = 0,
    backbone: str | None = None,
    licence: str = "",
) -> Trained:
    rng = np.random.default_rng(seed)
    # Our own threads share out whole pictures, so the sums do not depend on how many there are.
    with threadpool_limits(1):
        scorer: Scorer
        if kind == "mobilenet":
            scorer = train_mobilenet(examples, len(classes), rng)
        elif kind == "textonboost":
            scorer = train_textonboost(examples, len(classes), rng)
        elif kind == "texton":
            scorer = train_texton(examples, len(classes), rng)
        else:
            scorer = train_dinov2(examples, len(classes), rng, locate_backbone(backbone or DEFAULT_BACKBONE))
        model = UnaryModel(
            kind=kind,
            scorer=scorer,
            classes=classes,
            size=max(examples[0].labels.shape),
            temperature=_BOOSTED if kind == "textonboost" else 1.0,
            trained_on=tuple(example.name for example in examples),
            calibrated_on=tuple(example.name for example in calibration),
            licence=licence,
        )
        if not calibration:
            return Trained(model)
        logits, labels, tops = held_out_scores(model, calibration)
    if kind == "mobilenet" and len(calibration) >= _LEAST_FOR_UNKNOWN:
        model = replace(model, least_logit=round(float(np.quantile(tops, _UNKNOWN_RATE)), 3))
    # TextonBoost stays as overconfident as the published scores, which is what experiments on it are about.
    temperature = model.temperature if kind == "textonboost" else fit_temperature(logits, labels)
    accuracy = float((logits.argmax(axis=1) == labels).mean())
    return Trained(replace(model, temperature=temperature), accuracy, log_loss(logits, labels, temperature))


def held_out_scores(model: UnaryModel, examples: Sequence[Example]) -> tuple[np.ndarray, ...]:
    """(N, L) logits, (N,) labels and (N,) smoothed top logits of evenly spaced labelled pixels."""
    labelled = sum(int((example.labels >= 0).sum()) for example in examples)
    step = labelled * len(model.classes) // _SCORES + 1

    def scores(example: Example) -> tuple[np.ndarray, ...]:
        y, x = (places[::step] for places in np.nonzero(example.labels >= 0))
        grid = model.scorer.logits(example.picture.astype(np.float32))
        logits, tops = (resize(each, example.labels.shape)[y, x] for each in (grid, top_logits(grid)))
        return logits, example.labels[y, x], tops[:, 0]

    return tuple(map(np.concatenate, zip(*map_with_progress(scores, examples, "calibration"), strict=True)))


def log_loss(logits: np.ndarray, labels: np.ndarray, temperature: float) -> float:
    return -float(
        log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels].mean(dtype=np.float64)
    )


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    best = minimize_scalar(
        lambda temperature: log_loss(logits, labels, float(temperature)),
        bounds=_BOUNDS,
        options={"xatol": 1e-3},
    )
    return round(float(best.x), 3)
