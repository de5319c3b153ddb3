"""Choosing the settings of the mask benchmark's peers on validation images, for band accuracy."""

import itertools

import click
import numpy as np
from mask_cases import dense_crf_method, guided_filter_method

from lsm_seg.evaluation.metrics import Pool

HEADER = """\
# The peers of scripts/benchmark_masks.py, which writes this file when given --tune.
# The dense CRF: bilateral width, colour and weight, Gaussian weight, and a temperature for the input.
# The guided filter: radius, and regulariser on a colour scale of 0 to 1.
"""
_CRF_GRID = (
    (20, 8, 5, 3, 1),
    (80, 13, 10, 3, 1),
    (50, 5, 5, 1, 2),
    (5, 13, 6, 1, 2),
    (10, 13, 5, 1, 1),
    (20, 4, 3, 1, 1),
    (5, 8, 3, 1, 1),
    (3, 8, 1, 0.25, 1),
)
_FILTER_GRID = tuple(itertools.product((4, 8, 16), (1e-5, 1e-4, 1e-3)))
_STEP = 2
_LEAST_GAIN = 1e-4  # of band accuracy


def choose_settings(cases, limit=None):
    """Each grid is tried on every other one of a case's searched images."""
    halves = {case: case.searched(limit)[::2] for case in cases}

    def over(grid, method, case):
        return [_band(case, halves[case], method(setting)) for setting in grid]

    crf, filtered, tuned = [], [], {}
    for case in cases:
        crf.append(over(_CRF_GRID, dense_crf_method, case))
        filtered.append(over(_FILTER_GRID, guided_filter_method, case))
        tuned[str(case)] = _climb(
            case, halves[case], case.searched(limit), list(_CRF_GRID[np.argmax(crf[-1])])
        )
    return {
        "version": 1,
        "guided-filter": list(_FILTER_GRID[np.mean(filtered, axis=0).argmax()]),
        "dense-crf": list(_CRF_GRID[np.mean(crf, axis=0).argmax()]),
        "tuned-crf": tuned,
    }


def _band(case, samples, method):
    return Pool([case.measure(method, sample, cropped=True).tally for sample in samples], 1).metric(
        "accuracy"
    )


def _climb(case, half, whole, best):
    """Double or halve each number in turn while that helps. What loses on `half` is not tried on `whole`."""

    def score(samples, setting):
        return _band(case, samples, dense_crf_method(setting))

    def beats(setting, other):
        return all(score(part, setting) > score(part, other) + _LEAST_GAIN for part in (half, whole))

    for index in range(len(best)):
        before = best
        for factor in (_STEP, 1 / _STEP):
            while beats(moved := [*best[:index], best[index] * factor, *best[index + 1 :]], best):
                best = moved
            if best is not before:
                break
    click.echo(f"{case}: {best} gives a band accuracy of {100 * score(whole, best):.2f} %", err=True)
    return best
