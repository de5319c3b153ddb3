import json

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from lsm_seg import Potts
from lsm_seg.evaluation.tradeoff import Tradeoff, follow
from tests.scenes import run


def test_each_image_is_normalised_over_all_epsilons_before_the_mean():
    first = np.array([[[8, 4], [2, 1]], [[30, 20], [10, 10]], [[5, 5], [5, 5]]], float)
    tradeoff = Tradeoff.of([1, 10], [first, 1000 * first + np.array([0, 77, 77])[:, None, None]])
    assert tradeoff.gap.tolist() == [[1, 0.5], [0.25, 0.125]]
    assert tradeoff.lovasz.tolist() == [[1, 0.5], [0, 0]]
    assert not tradeoff.discrete.any()
    assert tradeoff.iterations_to(0.5) == [2, 1]
    assert tradeoff.iterations_to(0.2) == [None, 2]


def test_without_terms_the_objectives_are_those_of_the_softmax():
    energies = np.random.default_rng(0).normal(size=(20, 3))
    gap, lovasz, discrete = follow(energies, [], [0.5, 2], 4)
    for index, epsilon in enumerate([0.5, 2]):
        assert lovasz[index] == pytest.approx((softmax(-energies / epsilon, axis=1) * energies).sum())
    assert discrete == pytest.approx(energies.min(axis=1).sum())
    assert gap == pytest.approx(0)


def test_more_smoothing_converges_sooner_and_ends_higher():
    energies = 3 * np.random.default_rng(0).normal(size=(50, 3))
    parts = Potts([(node, node + 1) for node in range(49)], 3).parts(50, 3)
    gap, lovasz, _ = follow(energies, parts, [0.3, 30], 100)
    assert gap[1, -1] < gap[0, -1]
    assert lovasz[1, -1] > lovasz[0, -1]


def test_the_command_draws_the_figure_and_goes_on_past_a_bad_image(workspace):
    (workspace / "scores" / "1.npy").write_bytes(b"cut")
    result = run("tradeoff photos --unary scores --epsilons 10,0,1 --max-iter 5 --threads 1", status=1)
    assert "1.npy" in result.output
    summary = json.loads((workspace / "out/tradeoff/tradeoff.json").read_text())
    assert (summary["version"], summary["epsilons"], len(summary["images"])) == (1, [0, 1, 10], 2)
    assert np.shape(summary["gap"]) == np.shape(summary["discrete"]) == (3, 5)
    assert Image.open(workspace / "out/tradeoff/tradeoff.png").width > 500


@pytest.mark.parametrize(
    ("option", "status", "cause"),
    [("--epsilons 1,-1", 2, "at least 0"), ("--gaps a", 2, "write numbers"), ("--model bp", 1, "baseline")],
)
def test_bad_options_are_refused(workspace, option, status, cause):
    assert cause in run(f"tradeoff photos --unary scores {option}", status=status).output
