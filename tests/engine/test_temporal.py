"""A window's certificate, against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer import temporal
from lsm_seg.engine.infer.temporal import Frame, Link, solve_window
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.motion import Motion, disagreement


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_hold_for_edges_along_the_flow(seed, monkeypatch):
    monkeypatch.setattr(temporal, "solve_without_specks", lambda solve, goal, *_: solve(goal))
    monkeypatch.setattr(temporal, "too_thin", lambda labels: labels < 0)
    random, (count, width, labels) = np.random.default_rng(seed), (3, 3, 3)
    marginals = np.float32(random.dirichlet([3] * labels, (count, 1, width)))
    marginals[0, 0] = np.eye(labels) / 2 + 1 / 6  # So that every label is in play.
    frames = [
        Frame(each, np.arange(labels), np.int16(each.argmax(axis=-1)), np.zeros((1, width), bool))
        for each in marginals
    ]
    ends = random.integers(width, size=(count - 1, 2, width))
    trust = np.float32(random.uniform(0.2, 1, ends.shape))
    flows = np.float32(np.stack([ends - np.arange(width), 0 * ends], -1))
    links = [Link(*map(Motion, flows[at, :, None], trust[at, :, None]), 0.7) for at in range(count - 1)]
    found = solve_window(frames, links, PredictConfig(ModelConfig(), tol=1e-5))
    assert len(found.labels) == labels and all(len(each) == width for each in found.pixels)

    states = np.array([*product(range(labels), repeat=count * width)]).reshape(-1, count, width)
    energies = -np.log(marginals[np.arange(count)[:, None], 0, np.arange(width), states]).sum(axis=(1, 2))
    for at, side in product(range(count - 1), range(2)):
        differ = states[:, at + side] != states[:, at + 1 - side][:, ends[at, side]]
        energies += 0.7 * differ @ trust[at, side]
    chosen = np.ravel_multi_index(np.concatenate(found.marginals).argmax(axis=1), (labels,) * count * width)
    certificate = found.certificate
    assert certificate.energy == pytest.approx(energies[chosen], rel=1e-4)
    assert certificate.energy_lower_bound <= energies.min() + 1e-4
    assert certificate.upper_bound >= logsumexp(-energies) and certificate.converged


def test_a_wrong_frame_is_outvoted_by_the_few_around_it():
    def frame(label):
        marginals = np.full((16, 16, 2), np.float32(np.eye(2)[label] * 0.98 + 0.01))
        return Frame(marginals, np.arange(2), np.full((16, 16), label, np.int16), np.zeros((16, 16), bool))

    still = Motion(np.zeros((8, 8, 2), np.float32), np.ones((8, 8), np.float32))
    frames = [frame(int(at == 8)) for at in range(17)]
    found = solve_window(frames, [Link(still, still, 4)] * 16, PredictConfig(ModelConfig()))
    assert [at for at, each in enumerate(found.pixels) if len(each)] == list(range(3, 14))
    assert not np.concatenate(found.marginals).argmax(axis=1).any()


@pytest.mark.parametrize("shift", [0, 1, 6, 8])
def test_the_jitter_is_the_mean_shift_of_an_outline_but_for_slivers(shift):
    own = np.int16(np.indices((40, 40))[1] < 20)
    area, length = disagreement(own, np.int16(np.indices((40, 40))[1] < 20 + shift), np.ones(own.shape))
    assert area / length == shift * (shift > 2)


def test_the_consensus_follows_the_flow_and_outvotes_one_frame():
    def square(at, label=2):
        labels = np.zeros((48, 96), np.int16)
        labels[12:36, 30 + 4 * at : 54 + 4 * at] = label
        return labels

    def way(sign, trust=1):
        motion = Motion(np.full((48, 96, 2), (4 * sign, 0), np.float32), np.full((48, 96), trust, np.float32))
        return [(motion, square(sign * step)) for step in range(1, 6)]

    def voted(*ways):
        return Consensus.of(square(0, label=0), np.array([0, 2]), *ways).logit(1) > 0

    truth = square(0)[::2, ::2] > 0
    found = voted(way(-1), way(1))
    assert not (found & ~truth).any() and found.sum() > 0.8 * truth.sum()
    assert not voted(way(-1, trust=0), way(1, trust=0)).any()
