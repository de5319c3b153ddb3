"""Fitting the texton model: vocabularies, then window regressions, then the network that joins them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from tqdm import tqdm

from lsm_seg._base.threads import map_threads, spans
from lsm_seg.training.unaries.examples import Example, class_weights, draw_samples, map_with_progress
from lsm_seg.unaries.maps import resize
from lsm_seg.unaries.perceptron import Schedule, fit_network
from lsm_seg.unaries.texton.descriptors import (
    CELL,
    DESCRIPTORS,
    FISHER_SIZE,
    Vocabulary,
    describe,
    learn_vocabulary,
)
from lsm_seg.unaries.texton.scorer import WINDOWS, Encoding, TextonScorer, encode, network_inputs, tiled

_FOLDS = 5
_VIEWS = ((False, 1.0), (True, 1.0), (False, 0.8), (True, 1.25))  # mirrored, zoom
_BALANCE = 0.6  # how far rare classes are favoured: 0 not at all, 1 until all weigh alike
_PENALTY = 40.0
_WINDOW_RATES = (0.3, 0.12)  # the fraction of near and wide windows used: neighbours overlap
_PICTURE_WEIGHT = 200.0  # of a whole picture, in windows
_VOCABULARY_PICTURES, _VOCABULARY_CELLS = 150, 300
_NETWORK_SAMPLES = 500_000
_SCHEDULE = Schedule(hidden=(384,), most_steps=6000, decay=0.5, input_dropout=0.3, dropout=0.5)

_Samples = tuple[np.ndarray, np.ndarray, np.ndarray]  # features, targets and weights


@dataclass(frozen=True)
class _View:
    """One way of showing an example. Its seed makes its samples independent of the order of work."""

    example: Example
    zoom: float
    fold: int
    seed: int

    def encode(
        self, vocabularies: tuple[Vocabulary, ...], weights: np.ndarray
    ) -> tuple[Encoding, np.ndarray]:
        """The encoding, and the cells' weighted targets."""
        encoding = encode(tiled(self.example.picture, self.zoom), vocabularies)
        return encoding, self.example.class_fractions(encoding.cells.shape, len(weights)) * weights


def train_texton(examples: Sequence[Example], class_count: int, rng: np.random.Generator) -> TextonScorer:
    folds = min(_FOLDS, len(examples))
    views = [
        _View(example.mirrored() if mirrored else example, zoom, index % folds, int(rng.integers(2**63)))
        for index, example in enumerate(examples)
        for mirrored, zoom in _VIEWS
    ]
    weights = class_weights(examples, class_count, _BALANCE)
    vocabularies = _learn_vocabularies(examples, rng)
    regressions, held_out = _fit_regressions(views, folds, vocabularies, weights)

    # The network must see scores as fallible as a new picture's, so it is given the held-out fits'.
    # Those cannot know a class that lies in one fold alone, and would teach it to distrust the scores.
    folds_with = np.zeros((folds, class_count), bool)
    for view in views:
        folds_with[view.fold] |= view.example.counts(class_count) > 0
    lone_classes = folds_with.sum(axis=0) == 1
    labelled_cells = sum((view.example.labels >= 0).sum() * (view.zoom / CELL) ** 2 for view in views)

    def samples(view: _View) -> tuple[np.ndarray, np.ndarray]:
        encoding, targets = view.encode(vocabularies, weights)
        fit = regressions if targets[..., lone_classes].any() else held_out[view.fold]
        rate = _NETWORK_SAMPLES / labelled_cells
        return draw_samples(network_inputs(encoding, fit), targets, rate, np.random.default_rng(view.seed))

    features, targets = map(np.concatenate, zip(*map_with_progress(samples, views, "cells"), strict=True))
    return TextonScorer(vocabularies, regressions, fit_network(features, targets, _SCHEDULE, rng))


def _learn_vocabularies(examples: Sequence[Example], rng: np.random.Generator) -> tuple[Vocabulary, ...]:
    def samples(index: int) -> list[np.ndarray]:
        descriptors = describe(tiled(examples[index].picture)).descriptors
        rows, columns = (places[index] * descriptors[0].shape[:2]).astype(int).T
        return [descriptor[rows, columns] for descriptor in descriptors]

    chosen = rng.permutation(len(examples))[:_VOCABULARY_PICTURES].tolist()
    count = _VOCABULARY_CELLS * max(10 // len(chosen), 1)
    places = {index: rng.random((count, 2)) for index in chosen}
    by_descriptor = zip(*map_with_progress(samples, chosen, "textons"), strict=True)
    return tuple(learn_vocabulary(np.concatenate(parts), rng) for parts in by_descriptor)


def _fit_regressions(
    views: list[_View], folds: int, vocabularies: tuple[Vocabulary, ...], weights: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The regressions of every descriptor and window size: from all views, and from all but each fold's."""
    shape = (len(DESCRIPTORS), len(WINDOWS) + 1)
    ridges = [FoldedRidge(folds, FISHER_SIZE, len(weights)) for _ in product(*map(range, shape))]

    def add(fold: int, samples: list[list[_Samples]], index: int) -> None:
        ridges[index].add(fold, *map(np.concatenate, zip(*(view[index] for view in samples), strict=True)))

    by_fold = [[view for view in views if view.fold == fold] for fold in range(folds)]
    batches = [members[span] for members in by_fold for span in spans(len(members), 32)]
    for batch in tqdm(batches, desc="windows", unit="", leave=False, disable=None):
        samples = map_threads(lambda view: _window_samples(view, vocabularies, weights), batch)
        map_threads(partial(add, batch[0].fold, samples), range(len(ridges)))

    def solve(without: int | None) -> np.ndarray:
        return np.reshape([ridge.solve(_PENALTY, without) for ridge in ridges], (*shape, -1, len(weights)))

    regressions, *held_out = map_with_progress(solve, [None, *range(folds)], "regressions")
    return regressions, held_out


def _window_samples(view: _View, vocabularies: tuple[Vocabulary, ...], weights: np.ndarray) -> list[_Samples]:
    """Samples for each descriptor's each window size, in that order."""
    encoding, cell_targets = view.encode(vocabularies, weights)
    rng = np.random.default_rng(view.seed)
    targets = resize(cell_targets, encoding.windows[0][0].shape)
    mass = targets.sum(axis=2)
    chosen = [(mass > 0) & (rng.random(mass.shape) < rate) for rate in _WINDOW_RATES]
    # A root, since that a class is in the picture matters more than how much of it there is.
    presence = np.sqrt(targets.mean(axis=(0, 1)))[None]
    samples = []
    for *windows, whole in encoding.windows:
        for vectors, kept, rate in zip(windows, chosen, _WINDOW_RATES, strict=True):
            samples.append((vectors[kept], targets[kept] / mass[kept, None], mass[kept] / rate))
        samples.append((whole[0], presence, np.array([_PICTURE_WEIGHT])))
    return samples


class FoldedRidge:
    """Weighted least squares with a bias. Memory does not grow with the number of samples."""

    def __init__(self, folds: int, dimensions: int, outputs: int) -> None:
        self._gram = np.zeros((folds, dimensions + 1, dimensions + 1), np.float32)
        self._moments = np.zeros((folds, dimensions + 1, outputs), np.float32)

    def add(self, fold: int, features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        design = np.hstack([features * root, root])
        self._gram[fold] += design.T @ design
        self._moments[fold] += design.T @ (targets * root)

    def solve(self, penalty: float, without: int | None = None) -> np.ndarray:
        """(dimensions + 1, outputs) coefficients, the bias last, from all folds but `without`."""
        folds = [fold for fold in range(len(self._gram)) if fold != without]
        gram = self._gram[folds].sum(axis=0)
        gram[np.diag_indices_from(gram)] += penalty
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return cho_solve(factor, self._moments[folds].sum(axis=0), check_finite=False)
