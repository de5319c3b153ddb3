"""The compiled passes against `slow_passes`, at sizes that reach every path through them."""

import numpy as np
import pytest
from scipy.special import softmax

import lsm_seg
from lsm_seg._base.threads import use_threads
from lsm_seg.core.terms import groups, layouts
from lsm_seg.core.terms.concave import minority, pairs, touched
from tests import slow_passes as slow

SIZES = [1, 1, 2, 3, 7, 48, 49, 300, 2600]
VARIABLES, LABELS = sum(SIZES), 9
FUNCTIONS = {"power": (lsm_seg.Power(0.8), 20), "pairs": (pairs, 1), "minority": (minority, 0.5)}
FUNCTIONS["touched"] = (touched, 30)
ERROR = {np.float32: 3e-5, np.float64: 1e-9}

pytestmark = pytest.mark.parametrize("dtype", ERROR)
every_function = pytest.mark.parametrize("name", FUNCTIONS)
every_style = pytest.mark.parametrize("style", ["dense", "tied", "flat", "extreme"])


def energies(style, shape, dtype):
    values = 2 * np.random.default_rng(0).normal(size=shape)
    styled = {"dense": values, "tied": values.round(), "flat": 0 * values, "extreme": values**7}
    return styled[style].astype(dtype)


def layer(name):
    """The part, and each region with its gains."""
    function, weight = FUNCTIONS[name]
    regions = np.split(np.random.default_rng(1).permutation(VARIABLES), np.cumsum(SIZES)[:-1])
    (part,) = lsm_seg.Cardinality(regions, function, weight).parts(VARIABLES, LABELS)
    return part, [(region, weight * slow.gains(function, len(region))) for region in regions]


def by_region(function, values, regions):
    answer = np.empty(len(values))
    for region, gains in regions:
        answer[region] = function(values[region].astype(float), gains)
    return answer


def unpacked(part, share, like):
    plain = np.zeros_like(like)
    part.add_share(share, plain)
    return plain


def excess(share, regions):
    return max(by_region(slow.region_excess, column, regions).max() for column in share.T)


def stepped(part, total, epsilon, slack):
    """The share before a step, and the share and the total after it."""
    share, total = part.first_share(total.dtype), total.copy()
    before = unpacked(part, share, total)
    part.step(share, total, epsilon, slack)
    return before, unpacked(part, share, total), total


@every_function
@every_style
@pytest.mark.parametrize("slack", [0, 1e-5, 1e-2])
def test_greedy_brackets_the_extension_within_its_slack(name, style, slack, dtype):
    part, regions = layer(name)
    marginals = softmax(-energies(style, (VARIABLES, LABELS), dtype), axis=1)
    exact = sum(by_region(slow.region_vertex, column, regions) @ column for column in marginals.T) / VARIABLES
    vertex, error = np.zeros_like(marginals), ERROR[dtype]
    value = part.greedy(marginals, slack, vertex) / VARIABLES
    assert exact - error <= value <= exact + slack + error
    assert exact - slack - error <= (vertex.astype(float) * marginals).sum() / VARIABLES <= exact + error
    assert excess(vertex, regions) < error


@every_function
@every_style
@pytest.mark.parametrize("epsilon", [0.05, 1])
def test_region_steps(name, style, epsilon, dtype):
    part, regions = layer(name)
    total = energies(style, (VARIABLES, LABELS), dtype)
    before, share, moved = stepped(part, total, epsilon, slack=0)
    expected = slow.block_step(
        total, before, epsilon, lambda target: by_region(slow.region_projection, target, regions)
    )
    error = ERROR[dtype] * max(np.abs(total).max() / 10, 1)
    assert np.abs(share - expected).max() < error
    assert np.abs(moved - (total - before + share)).max() < error

    slack = 1e-3
    _, rough, _ = stepped(part, total, epsilon, slack)
    assert excess(rough, regions) < error
    rest = total.astype(float) - before
    loss = slow.upper_bound(rest + rough, epsilon) - slow.upper_bound(rest + expected, epsilon)
    assert loss / VARIABLES < 3 * slack + error


@every_style
@pytest.mark.parametrize("epsilon", [0.05, 1])
def test_chain_steps_and_greedy(style, epsilon, dtype):
    weights = np.random.default_rng(2).exponential(2, 39)
    edges = np.c_[np.arange(39), np.arange(1, 40)]
    (part,) = lsm_seg.Potts(edges, weights).parts(40, LABELS)
    total = energies(style, (40, LABELS), dtype)
    before, share, _ = stepped(part, total, epsilon, slack=0)
    expected = slow.block_step(
        total, before, epsilon, lambda target: slow.chain_projection(target, weights / 2)
    )
    assert np.abs(share - expected).max() < ERROR[dtype] * max(np.abs(total).max() / 10, 1)

    marginals = softmax(-total, axis=1)
    vertex, exact = np.zeros_like(total), (weights / 2 @ np.abs(np.diff(marginals, axis=0))).sum()
    assert part.greedy(marginals, 0, vertex) == pytest.approx(exact, abs=1e-4)
    assert (vertex * marginals).sum() == pytest.approx(exact, abs=1e-4)


@every_style
@pytest.mark.parametrize("slack", [0, 1e-3])
@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("name", ["chain", "minority"])
def test_short_cuts_lower_the_bound_as_far_as_plain_steps(name, labels, slack, style, dtype):
    """Two labels move at once, and a chain with slack takes only some gradient steps."""
    weights, total = np.random.default_rng(2).exponential(2, 39), energies(style, (40, labels), dtype)
    term, project = (
        lsm_seg.Potts.on_grid([weights]),
        lambda target: slow.chain_projection(target, weights / 2),
    )
    if name == "minority":
        gains = slow.gains(minority, 40)
        term, project = (
            lsm_seg.Cardinality([range(40)], minority),
            lambda at: slow.region_projection(at, gains),
        )
    before, share, moved = stepped(term.parts(40, labels)[0], total, 1.0, slack)
    error = ERROR[dtype] * max(np.abs(total).max() / 10, 1)
    assert np.abs(moved - (total + share)).max() < error
    assert all(np.abs(project(column) - column).max() < 1e-4 for column in share.T.astype(float))
    plain = slow.upper_bound(total + slow.block_step(total, before, 1.0, project), 1.0)
    assert slow.upper_bound(total + share.astype(float), 1.0) < plain + 40 * (slack + error)


@pytest.mark.parametrize("labels", [1, 2, 7, 8, 9, 16, 21])
@pytest.mark.parametrize("count", [1, 8, 29])
def test_layouts_move_what_indexing_moves(labels, count, dtype, monkeypatch):
    monkeypatch.setattr(layouts, "_SPAN", 16)
    random = np.random.default_rng(3)
    rows, members = (
        random.normal(size=(40, labels)).astype(dtype),
        random.permutation(40)[:count].astype("i4"),
    )
    block = np.zeros((labels + 1, count), dtype)
    layouts.gather(rows, members, -1, block)
    assert np.array_equal(block, np.vstack([-rows[members].T, np.zeros(count)]))

    added, expected = rows.copy(), rows.copy()
    layouts.scatter_add(block, members, added)
    expected[members] = 0
    assert np.array_equal(added, expected)
    layouts.scatter_negated(block, members, added)
    assert np.array_equal(added, rows)


@every_function
@pytest.mark.parametrize("slack", [0, 1e-3])
def test_threads_that_share_a_large_region_find_the_same_vertex(name, slack, dtype, monkeypatch):
    marginals = softmax(-energies("dense", (VARIABLES, LABELS), dtype), axis=1)
    whole, divided = np.zeros((2, *marginals.shape), dtype)
    expected = layer(name)[0].greedy(marginals, slack, whole)
    monkeypatch.setattr(groups, "_CHUNK_ENTRIES", 3000)
    monkeypatch.setattr(layouts, "_SPAN", 512)
    with use_threads(3):
        assert layer(name)[0].greedy(marginals, slack, divided) == pytest.approx(expected)
    assert np.array_equal(whole, divided)
