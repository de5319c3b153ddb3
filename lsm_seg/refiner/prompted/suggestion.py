"""Where to ask next: the point whose answer is expected to leave the least doubt."""

from dataclasses import replace

import numpy as np

from lsm_seg.data.prompts import Prompts
from lsm_seg.refiner.prompted.sketch import Sketch
from lsm_seg.refiner.prompted.views import corners

_CANDIDATES = 4


def suggested(sketch: Sketch, marginals: np.ndarray, labels: list[int]) -> tuple[int, int] | None:
    """(row, column), or None if no pixel is in doubt. A few patches are tried with their likely answers."""
    patches, alike = sketch.patches, sketch.witness.graph.alike[1]
    shares = np.exp(sketch.log_shares(labels))
    unsure = 1 - marginals[sketch.view].max(axis=-1)
    # A patch that straddles a clear outline is in doubt, but its pixels are not.
    doubt = np.minimum(1 - shares.max(axis=0), patches.means(unsure))
    left, tried = doubt * patches.area, {}
    for _ in range(_CANDIDATES):
        patch = int((doubt**2 * (alike @ left + left)).argmax())
        place = _middle(sketch, patch, unsure)
        if unsure[tuple(place - corners(sketch.view)[0])] > 0:
            likely = np.argsort(shares[:, patch])[-2:]
            remaining = [_entropy(_answered(sketch, place, labels[each]), labels) for each in likely]
            tried[int(place[0]), int(place[1])] = np.average(remaining, weights=shares[likely, patch])
        doubt = doubt * np.maximum(1 - 4 * alike[patch], 0.1)
        doubt[patch] = 0
    if tried:
        return min(tried, key=tried.__getitem__)
    row, column = np.unravel_index(unsure.argmax(), unsure.shape) + corners(sketch.view)[0]
    return (int(row), int(column)) if unsure.any() else None


def standing_out(sketch: Sketch) -> tuple[int, int]:
    """Before any object is marked: the place that borders part most from the picture's frame."""
    graph = sketch.witness.graph
    depths = graph.distances(sketch.witness.frame, graph.barrier + 0.004 * graph.span)
    depths = sketch.patches.blurred(np.where(sketch.patches.area > 0, depths, 0), 1.0)
    free = np.ones(sketch.prompts.shape, np.float32)
    free[tuple(sketch.prompts.places.T)] = 0
    depths[sketch.patches.means(free[sketch.view]) < 1] = 0
    row, column = _middle(sketch, int(depths.argmax()), free[sketch.view])
    return int(row), int(column)


def _middle(sketch: Sketch, patch: int, unsure: np.ndarray) -> np.ndarray:
    """The patch's pixel that is nearest its centre, among its more doubtful ones."""
    start, stop = corners(sketch.view)
    own = np.vstack([np.argwhere(sketch.patches.numbers == patch), sketch.patches.centre[patch]])
    places = ((own + 0.5) / sketch.patches.numbers.shape * (stop - start)).astype(int)
    doubts, away = unsure[tuple(places.T)], ((own - own[-1]) ** 2).sum(axis=1)
    away[-1] = 1e6
    return start + places[np.where(doubts >= 0.7 * doubts.max(), away, np.inf).argmin()]


def _answered(sketch: Sketch, place: np.ndarray, label: int) -> Sketch:
    answer = Prompts(sketch.prompts.shape, place[None], np.array([label]))
    return replace(sketch, prompts=sketch.prompts.joined(answer)).refitted()


def _entropy(sketch: Sketch, labels: list[int]) -> float:
    logs = sketch.log_shares(labels)
    return -float((np.exp(logs) * logs).sum(axis=0) @ sketch.patches.area)
