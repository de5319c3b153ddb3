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
    (20, 4, 3, 1, 1),
    (5, 8, 3, 1, 1),
    (3, 8, 1, 0.25, 1),
)
_FILTER_GRID = tuple(itertools.product((2, 4, 8, 16), (1e-5, 1e-4, 1e-3)))
_STEP, _FINALISTS = 2, 2
_LEAST_GAIN = 1e-4  # of band accuracy


def choose_settings(cases, limit=None):
    """The best of a grid, and for the dense CRF a climb from there: first for all cases, then for each."""
    whole = {case: case.searched(limit) for case in cases}
    halves = {case: samples[::2] for case, samples in whole.items()}
    filtered = max(_FILTER_GRID, key=lambda setting: _band(halves, guided_filter_method(setting)))
    tried = list(_CRF_GRID)
    single = _climb("all cases", tried, halves)
    tuned = {
        str(case): _climb(case, tried.copy(), {case: halves[case]}, {case: whole[case]}) for case in cases
    }
    return {"version": 1, "guided-filter": list(filtered), "dense-crf": single, "tuned-crf": tuned}


def _band(images, method):
    """The mean over cases, given each one's images."""
    pools = (
        Pool([case.measure(method, sample, cropped=True).image_sums for sample in samples], 1)
        for case, samples in images.items()
    )
    return np.mean([pool.metric("accuracy") for pool in pools])


def _climb(name, tried, *stages):
    """From the best setting `tried`, double or halve each number in turn while that helps on all `stages`.

    What loses on one stage's images is not run on the next. `tried` gains all that is run.
    """

    def score(images, setting):
        return _band(images, dense_crf_method(setting))

    def beats(setting, other):
        tried.append(setting)
        return all(score(images, setting) > score(images, other) + _LEAST_GAIN for images in stages)

    finalists = sorted(tried, key=lambda setting: -score(stages[0], setting))[:_FINALISTS]
    best = list(max(finalists, key=lambda setting: score(stages[-1], setting)))
    for index in range(len(best)):
        before = best
        for factor in (_STEP, 1 / _STEP):
            while beats(moved := [*best[:index], best[index] * factor, *best[index + 1 :]], best):
                best = moved
            if best is not before:
                break
    click.echo(f"{name}: {best} gives a band accuracy of {100 * score(stages[-1], best):.2f} %", err=True)
    return best
