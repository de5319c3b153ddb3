"""A small fully connected classifier, and its training by Adam on soft targets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import trange

from lsm_seg.unaries.maps import softmax

_BATCH = 512
_EPOCHS, _LEAST_STEPS = 8, 200
_LEAST_DEVIATION = 0.2


@dataclass(frozen=True)
class Perceptron:
    """Affine layers with rectifiers between them. A layer's last row is its bias."""

    layers: tuple[np.ndarray, ...]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.reshape(-1, features.shape[-1])
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return (values @ self.layers[-1][:-1] + self.layers[-1][-1]).reshape(*features.shape[:-1], -1)

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"layer.{index}": layer for index, layer in enumerate(self.layers)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Perceptron":
        count = sum(name.startswith("layer.") for name in arrays)
        return cls(tuple(arrays[f"layer.{index}"] for index in range(count)))


@dataclass(frozen=True)
class Schedule:
    hidden: tuple[int, ...]
    most_steps: int
    rate: float = 3e-3
    decay: float = 0.05
    input_dropout: float = 0.0
    dropout: float = 0.0


def fit_network(
    features: np.ndarray, targets: np.ndarray, schedule: Schedule, rng: np.random.Generator
) -> Perceptron:
    """Minimise the cross-entropy of (N, L) targets, whose row sums weigh the samples.

    Targets of (N, parts, L) give a network with parts × L outputs, each part a softmax of its own.
    """
    sample = features[:: max(len(features) // 20_000, 1)].astype(np.float32)
    # A feature that hardly varies in a small training set must not be blown up.
    centre, scale = sample.mean(axis=0), 1 / np.maximum(sample.std(axis=0), _LEAST_DEVIATION)
    sizes = [features.shape[1], *schedule.hidden, targets[0].size]
    layers = [_random_layer(sizes[index], sizes[index + 1], rng) for index in range(len(sizes) - 1)]
    layers[-1][:] = 0
    moments = [(np.zeros_like(layer), np.zeros_like(layer)) for layer in layers]
    dropouts = [schedule.input_dropout, *[schedule.dropout] * len(schedule.hidden)]

    steps = min(schedule.most_steps, _LEAST_STEPS + _EPOCHS * len(features) // _BATCH)
    for step in trange(1, steps + 1, desc="network", unit="", leave=False, disable=None):
        batch = rng.integers(len(features), size=_BATCH)
        inputs = (features[batch].astype(np.float32) - centre) * scale
        masks = [_dropout_mask(size, rate, rng) for size, rate in zip(sizes[:-1], dropouts, strict=True)]
        slopes = list(gradients(layers, inputs, targets[batch].astype(np.float32), masks))
        rate = schedule.rate * min(step / 50, 1) * (1 - (step - 1) / steps)
        for layer, slope, (mean, square) in zip(layers[::-1], slopes, moments[::-1], strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope + 1e-20 - square)
            layer[:-1] *= 1 - rate * schedule.decay
            layer -= rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * mean / (np.sqrt(square) + 1e-8)

    layers[0][:-1] *= scale[:, None]
    layers[0][-1] -= centre @ layers[0][:-1]
    return Perceptron(tuple(layers))


def gradients(
    layers: list[np.ndarray], inputs: np.ndarray, targets: np.ndarray, masks: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """The mean cross-entropy's gradient for each layer, last first. A mask multiplies a layer's input."""
    seen = []
    values = inputs
    for layer, mask in zip(layers, masks, strict=True):
        seen.append((values if values is inputs else np.maximum(values, 0)) * mask)
        values = seen[-1] @ layer[:-1] + layer[-1]
    expected = softmax(values.reshape(targets.shape)) * targets.sum(axis=-1, keepdims=True)
    error = (expected - targets).reshape(values.shape) / len(inputs)
    for index in reversed(range(len(layers))):
        yield np.vstack([seen[index].T @ error, error.sum(axis=0)])
        if index:
            error = error @ layers[index][:-1].T * (seen[index] > 0) * masks[index]


def _random_layer(inputs: int, outputs: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((inputs + 1, outputs), dtype=np.float32) * inputs**-0.5


def _dropout_mask(size: int, rate: float, rng: np.random.Generator) -> np.ndarray:
    if not rate:
        return np.ones(1, np.float32)
    kept = np.frombuffer(rng.bytes(_BATCH * size), np.uint8).reshape(_BATCH, size) >= round(256 * rate)
    return kept * np.float32(1 / (1 - rate))
