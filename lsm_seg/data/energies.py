"""Scores as unary energies, −log p. They are converted a cache-sized block at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsm_seg._base.threads import map_threads, spans
from lsm_seg.data.scores import Scores, label_probabilities, with_confidence

_BLOCK_VALUES = 1 << 17
_TINY = 1e-30  # Not quite 0, so that a pixel of zeros comes out uniform.


def given_energy(scores: Scores, floor: float = 1e-4, temperature: float = 1) -> np.ndarray:
    """(*shape, L), lower is better. All but energies are raised to the probability `floor` first."""
    scores = scores.upsampled()
    values = scores.values
    if scores.kind == "energy":
        return values if temperature == 1 else values / temperature
    if scores.kind == "labels":
        probabilities = label_probabilities(len(scores.classes))
        if not isinstance(scores.confidence, np.ndarray):
            table = probability_energy(with_confidence(probabilities, scores.confidence), floor) / temperature
            return table.take(values, axis=0)
        values = probabilities[values]
    if scores.from_mask:
        values = with_confidence(values, scores.confidence)
    energy = (logit_energy if scores.kind == "logit" else probability_energy)(values, floor)
    if temperature != 1:
        energy /= temperature
    return energy


def given_probabilities(scores: Scores) -> np.ndarray:
    """float32 (*shape, L), with no floor."""
    if scores.kind == "energy":
        scores = replace(scores, values=-scores.values, kind="logit")
    if scores.from_mask or scores.kind == "labels":
        return np.exp(-given_energy(scores, floor=_TINY), dtype=np.float32)
    return _by_blocks(_softmax if scores.kind == "logit" else _normalise, scores.upsampled().values)


def probability_energy(probabilities: np.ndarray, floor: float) -> np.ndarray:
    """−log p, after p is raised to `floor` and renormalised."""
    return _by_blocks(lambda block, out: _negative_log(block, floor, out), probabilities)


def logit_energy(logits: np.ndarray, floor: float) -> np.ndarray:
    """The energy of the softmax, so that logits and their probabilities give one result."""

    def convert(block: np.ndarray, out: np.ndarray) -> None:
        _softmax(block, out)
        _negative_log(out, floor, out)

    return _by_blocks(convert, logits)


def _softmax(logits: np.ndarray, out: np.ndarray) -> None:
    top = logits.max()
    # Each pixel's own maximum is slow to find, and needed only where exp would underflow.
    np.subtract(logits, top if top - logits.min() < 80 else logits.max(axis=1, keepdims=True), out=out)
    np.exp(out, out=out)
    out /= _sums(out)


def _normalise(probabilities: np.ndarray, out: np.ndarray) -> None:
    np.maximum(probabilities, _TINY, out=out)
    out /= _sums(out)


def _negative_log(probabilities: np.ndarray, floor: float, out: np.ndarray) -> None:
    np.maximum(probabilities, floor, out=out)
    with np.errstate(divide="ignore", over="ignore"):  # With no floor, a zero forbids its label.
        np.divide(_sums(out), out, out=out)
    np.log(out, out=out)


def _sums(block: np.ndarray) -> np.ndarray:
    return np.einsum("pl->p", block)[:, None]


def _by_blocks(convert: Callable[[np.ndarray, np.ndarray], None], values: np.ndarray) -> np.ndarray:
    rows = values.reshape(-1, values.shape[-1])
    energy = np.empty(rows.shape, np.float32)
    blocks = spans(len(rows), max(1, _BLOCK_VALUES // rows.shape[1]))
    map_threads(lambda span: convert(rows[span], energy[span]), blocks)
    return energy.reshape(values.shape)
