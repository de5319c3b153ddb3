"""Fitting TextonBoost: k-means for the textons, then joint boosting of texture-layout filters."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from scipy import sparse
from tqdm import trange

from lsm_seg._base.threads import map_threads
from lsm_seg.training.unaries.examples import Example, map_with_progress
from lsm_seg.training.unaries.joint_boosting import THRESHOLDS, best_stump, boost, responses
from lsm_seg.unaries.textonboost.scorer import STRIDE, Stumps, TextonBoostScorer
from lsm_seg.unaries.textonboost.textons import WORDS, Codebook, describe, first_textons, textons

_CODEBOOK_PICTURES, _CODEBOOK_PIXELS = 150, 100_000
_CELL = 3 * STRIDE  # pixels between the samples, and between the edges that a box may have
_SAMPLES, _DRAWN = 200_000, 8000  # that fit a stump's scores, and that choose it
_ROUNDS, _ROUNDS_A_PICTURE = 10_000, 40
_TEXTONS, _BOXES = 16, 8  # The filters tried in a round: so many boxes for each of so many textons.
_ROUNDS_A_DRAW = 4  # for which the drawn samples and textons are kept
_LONGEST_SIDE, _OFFSETS = 40, (2, 10)  # of a box, and the deviations of its middle, in cells
_SHRINKAGE = 0.25  # of each step; full steps learn the pictures by heart


def train_textonboost(
    examples: Sequence[Example], class_count: int, rng: np.random.Generator
) -> TextonBoostScorer:
    codebooks = _learn_codebooks(examples, rng)
    views = [*examples, *(example.mirrored() for example in examples)]
    counts, columns = _texton_counts(views, codebooks)
    places, labels = _samples(views, rng)
    # Each sample's weight for each class, which is negative for the classes that it is not of.
    signed = np.where(labels == np.arange(class_count)[:, None], np.float32(1), np.float32(-1))

    def table_of(texton: int) -> np.ndarray:
        return cv2.integral(counts[texton].toarray().reshape(-1, columns))

    stumps, bias, used = [], np.zeros(class_count), np.flatnonzero(np.diff(counts.indptr))
    rounds = min(_ROUNDS, _ROUNDS_A_PICTURE * len(examples))
    for number in trange(rounds, desc="boosting", unit="", leave=False, disable=None):
        if number % _ROUNDS_A_DRAW == 0:
            drawn, weights = _draw(signed, rng)
            search = partial(_search, places.take(drawn, axis=1), labels[drawn], weights)
            tried = rng.choice(used, _TEXTONS)
            tables = map_threads(table_of, tried.tolist())
        boxes = _random_boxes(rng)
        found = map_threads(search, list(zip(tables, boxes, strict=True)))
        best = int(np.argmax([gain for gain, *_ in found]))
        _, box, level, shared = found[best]
        fired = responses(places, tables[best], boxes[best, box]) >= THRESHOLDS[level]
        below, above = boost(signed, fired, shared, _SHRINKAGE)
        bias += below
        stumps.append(
            (
                tried[best],
                (boxes[best, box] * _CELL - _CELL // 2 + STRIDE // 2) // STRIDE,
                THRESHOLDS[level],
                above - below,
            )
        )
    arrays = map(np.array, zip(*stumps, strict=True), (np.int16, np.int16, np.int32, np.float32))
    return TextonBoostScorer(codebooks, Stumps(*arrays), bias.astype(np.float32))


def _search(places: np.ndarray, labels: np.ndarray, weights: np.ndarray, filters: tuple) -> tuple:
    return best_stump(places, labels, weights, *filters)


def _learn_codebooks(examples: Sequence[Example], rng: np.random.Generator) -> tuple[Codebook, ...]:
    """k-means under the Mahalanobis distance."""
    from sklearn.cluster import MiniBatchKMeans

    chosen = rng.permutation(len(examples))[:_CODEBOOK_PICTURES].tolist()
    places = rng.random((_CODEBOOK_PIXELS // _CODEBOOK_PICTURES, 2))

    def samples(index: int) -> list[np.ndarray]:
        rows, columns = (places * examples[index].labels.shape).astype(int).T
        return [descriptor[rows, columns] for descriptor in describe(examples[index].picture)]

    codebooks = []
    by_descriptor = zip(*map_with_progress(samples, chosen, "textons"), strict=True)
    for rows, words in zip(map(np.concatenate, by_descriptor), WORDS.values(), strict=True):
        variances, axes = np.linalg.eigh(np.cov(rows, rowvar=False))
        whiten = axes / np.sqrt(variances + 1e-3 * variances[-1] + 1e-6)
        means = MiniBatchKMeans(words, n_init=1, batch_size=4096, random_state=int(rng.integers(2**31)))
        centres = means.fit(rows @ whiten).cluster_centers_
        arrays = whiten @ centres.T, -(centres**2).sum(axis=1) / 2
        codebooks.append(Codebook(*(array.astype(np.float32) for array in arrays)))
    return tuple(codebooks)


def _texton_counts(
    examples: Sequence[Example], codebooks: Sequence[Codebook]
) -> tuple[sparse.csr_matrix, int]:
    """(textons, cells) pixel counts on a sheet that has the pictures one below another, and its columns."""
    columns = -(-max(example.labels.shape[1] for example in examples) // _CELL)

    def count(example: Example) -> sparse.csr_matrix:
        maps = textons(example.picture, codebooks)
        _, y, x = np.indices(maps.shape).reshape(3, -1) // _CELL
        shape = first_textons(codebooks)[-1], (y[-1] + 1) * columns
        return sparse.csr_matrix((np.ones(maps.size, np.uint8), (maps.ravel(), y * columns + x)), shape)

    return sparse.hstack(map_with_progress(count, examples, "counting"), "csr"), columns


def _samples(examples: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cells of the sheet as (4, N) rows, columns and their pictures' tops and bottoms; their labels."""
    found, top = [], 0
    for example in examples:
        middles = example.labels[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]
        (y, x), bottom = np.nonzero(middles >= 0), top - (-len(example.labels) // _CELL)
        found.append(np.column_stack(np.broadcast_arrays(top + y, x, top, bottom, middles[y, x])))
        top = bottom
    samples = np.concatenate(found, dtype=np.int32)
    samples = samples[np.sort(rng.permutation(len(samples))[:_SAMPLES])]
    return samples[:, :4].T.copy(), samples[:, 4].copy()


def _draw(signed: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Samples in proportion to their weights, and (drawn, L) weights that keep the expectation."""
    mass = sum(np.abs(row) for row in signed)
    running = np.cumsum(mass, dtype=np.float64)
    positions = running.searchsorted((np.arange(_DRAWN) + rng.random()) * running[-1] / _DRAWN)
    drawn, times = np.unique(positions.clip(max=len(running) - 1), return_counts=True)
    weights = np.abs(signed[:, drawn]) * (times / np.take(mass, drawn))
    return drawn, np.ascontiguousarray(weights.T, np.float32)


def _random_boxes(rng: np.random.Generator) -> np.ndarray:
    """(textons, boxes, 4), in cells."""
    sides = (_LONGEST_SIDE ** rng.random((_TEXTONS, _BOXES, 2))).astype(int)
    middles = rng.normal(size=sides.shape) * rng.choice(_OFFSETS, (_TEXTONS, _BOXES, 1))
    corners = np.rint(middles - (sides - 1) / 2).astype(int)
    return np.dstack([corners, corners + sides])
