"""Training and calibrating a unary model of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from lsm_seg._base.pretrained import locate_backbone
from lsm_seg.data.classes import Classes
from lsm_seg.training.unaries.calibration import fit_temperature, held_out_scores, log_loss
from lsm_seg.training.unaries.dinov2 import train_dinov2
from lsm_seg.training.unaries.examples import Example
from lsm_seg.training.unaries.mobilenet import train_mobilenet
from lsm_seg.training.unaries.texton import train_texton
from lsm_seg.unaries.dinov2.backbone import DEFAULT_BACKBONE
from lsm_seg.unaries.model import Scorer, UnaryModel

_UNKNOWN_RATE = 0.01  # of the held-out labelled pixels
_LEAST_FOR_UNKNOWN = 20  # held-out pictures; fewer say too little about so small a quantile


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
        elif kind == "texton":
            scorer = train_texton(examples, len(classes), rng)
        else:
            scorer = train_dinov2(examples, len(classes), rng, locate_backbone(backbone or DEFAULT_BACKBONE))
        model = UnaryModel(
            kind=kind,
            scorer=scorer,
            classes=classes,
            size=max(examples[0].labels.shape),
            temperature=1.0,
            trained_on=tuple(example.name for example in examples),
            calibrated_on=tuple(example.name for example in calibration),
            licence=licence,
        )
        if not calibration:
            return Trained(model)
        logits, labels, tops = held_out_scores(model, calibration)
    if kind == "mobilenet" and len(calibration) >= _LEAST_FOR_UNKNOWN:
        model = replace(model, least_logit=round(float(np.quantile(tops, _UNKNOWN_RATE)), 3))
    temperature = fit_temperature(logits, labels)
    accuracy = float((logits.argmax(axis=1) == labels).mean())
    return Trained(replace(model, temperature=temperature), accuracy, log_loss(logits, labels, temperature))
