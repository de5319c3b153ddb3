import itertools

import numpy as np
import pytest
from scipy.special import softmax

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.problem import run
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models.loading import load_model


def run_baseline(image, energy, config, layers=(), **solving):
    scores = Scores(energy, "energy", energy.shape[:-1], Classes.numbered(energy.shape[-1]), "energies")
    return run(Sample(Raster(image), scores, layers), PredictConfig(config, **solving))


def problem(seed, shape, labels=3):
    rng = np.random.default_rng(seed)
    image = rng.integers(100, 160, (*shape, 3), dtype=np.uint8)
    return image, rng.uniform(0, 2, (*shape, labels)).astype(np.float32)


def edges(image, config):
    shape = image.shape[:-1]
    for here, axis in itertools.product(np.ndindex(shape), range(len(shape))):
        there = tuple(np.add(here, np.eye(len(shape), dtype=int)[axis]))
        if there[axis] < shape[axis]:
            distance = np.sum((image[here].astype(float) - image[there]) ** 2)
            yield here, there, config.gamma * np.exp(-config.theta * distance / 255**2)


def energies(labellings, image, energy, config, layers=()):
    """Of labellings (count, *shape), term by term as the docs define them."""
    total = sum(
        energy[pixel][labellings[(..., *pixel)]].astype(float) for pixel in np.ndindex(image.shape[:-1])
    )
    for here, there, weight in edges(image, config):
        total += weight * (labellings[(..., *here)] != labellings[(..., *there)])
    for layer in layers:
        for region in np.unique(layer):
            held = labellings[:, layer == region]
            size = held.shape[1]
            dissent = np.min([(held != label).sum(axis=1) for label in range(energy.shape[-1])], axis=0)
            total += config.beta * size**config.alpha * np.minimum(1, dissent / (config.truncation * size))
    return total


def every_labelling(shape, labels):
    return np.array(list(itertools.product(range(labels), repeat=int(np.prod(shape))))).reshape(-1, *shape)


@pytest.mark.parametrize("shape", [(1, 7), (7, 1), (6, 1, 1), (1, 1)])
@pytest.mark.parametrize(
    "settings", [{"gamma": 2}, {"gamma": 40}, {"gamma": 1, "epsilon": 0.5, "temperature": 3}]
)
def test_bp_is_exact_on_a_chain(shape, settings):
    image, energy = problem(0, shape)
    energy[(0,) * len(shape)][1] = np.inf
    config = load_model("bp").override(settings)
    labellings = every_labelling(shape, 3)
    chances = softmax(-energies(labellings, image, energy / config.temperature, config) / config.epsilon)
    exact = np.stack([np.tensordot(chances, labellings == label, 1) for label in range(3)], axis=-1)
    result = run_baseline(image, energy, config, tol=1e-6)
    np.testing.assert_allclose(result.marginals, exact, atol=1e-5)
    assert result.converged and result.upper_bound is None and result.gap is None


def test_bp_reaches_the_fixed_point_of_the_textbook_messages():
    image, energy = problem(1, (4, 5))
    config = load_model("bp")
    weights = {
        pair: weight for *ends, weight in edges(image, config) for pair in (tuple(ends), tuple(ends[::-1]))
    }
    messages = {pair: np.ones(3) for pair in weights}

    def belief(pixel, without=None):
        heard = [message for (source, to), message in messages.items() if to == pixel and source != without]
        product = np.exp(-energy[pixel]) * np.prod(heard, axis=0)
        return product / product.sum()

    for _ in range(40):
        for (source, to), weight in weights.items():
            messages[source, to] = belief(source, to) @ np.exp(-weight * (1 - np.eye(3)))
    result = run_baseline(image, energy, config, tol=1e-6)
    expected = np.reshape([belief(pixel) for pixel in np.ndindex(4, 5)], energy.shape)
    np.testing.assert_allclose(result.marginals, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 6), (3, 3, 4), (1, 1)])
def test_mean_field_solves_its_equations(shape):
    image, energy = problem(2, shape)
    energy[..., 2].flat[::4] = np.inf
    config = load_model("mean-field").override({"gamma": 1.5})
    result = run_baseline(image, energy, config, tol=1e-6)
    field = -energy.astype(float)
    for here, there, weight in edges(image, config):
        field[here] += weight * result.marginals[there]
        field[there] += weight * result.marginals[here]
    np.testing.assert_allclose(result.marginals, softmax(field, axis=-1), atol=1e-4)
    assert result.energy == pytest.approx(energies(result.labels[None], image, energy, config)[0], rel=1e-5)


@pytest.mark.parametrize("name", ["bp", "mean-field"])
def test_a_run_cut_short_says_so(name):
    result = run_baseline(*problem(3, (9, 9)), load_model(name), tol=1e-6, max_iter=1)
    assert (result.converged, result.stop_reason, result.iterations) == (False, "max_iter", 1)


@pytest.mark.parametrize("layer_count", [0, 2])
@pytest.mark.parametrize("seed", range(12))
def test_no_expansion_improves_on_robust_pn(seed, layer_count):
    pytest.importorskip("maxflow")
    rng = np.random.default_rng(seed)
    image, energy = problem(seed, (3, 4))
    energy[0, :3] = 2 - 2 * np.eye(3)  # Every label is some pixel's best, so all are tried.
    energy[2, 1, seed % 3] = np.inf
    settings = {
        "gamma": rng.uniform(0, 0.7),
        "beta": rng.uniform(0.1, 1),
        "truncation": rng.uniform(0.2, 0.5),
    }
    config = load_model("robust-pn").override(settings).with_given_layers(layer_count)
    layers = rng.integers(0, 2, (layer_count, 3, 4)) * 7
    result = run_baseline(image, energy, config, layers)
    assert result.energy == pytest.approx(
        energies(result.labels[None], image, energy, config, layers)[0], rel=1e-5
    )
    assert result.marginals is None and result.entropy is None and result.converged
    for label in range(3):
        moves = np.where(every_labelling((3, 4), 2), label, result.labels)
        assert energies(moves, image, energy, config, layers).min() >= result.energy - 1e-4


def test_dense_crf_is_the_usual_pydensecrf_script():
    densecrf = pytest.importorskip("pydensecrf.densecrf")
    image, energy = problem(4, (12, 17))
    crf = densecrf.DenseCRF2D(17, 12, 3)
    crf.setUnaryEnergy(np.ascontiguousarray(energy.reshape(-1, 3).T))
    crf.addPairwiseGaussian(sxy=3, compat=1)
    crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=2)
    expected = np.array(crf.inference(10)).T.reshape(energy.shape)
    config = load_model("dense-crf").override(
        {"dense_crf.gaussian_weight": 1, "dense_crf.bilateral_weight": 2}
    )
    np.testing.assert_allclose(run_baseline(image, energy, config).marginals, expected, atol=1e-4)

    volume, energy = problem(5, (3, 4, 5))
    energy[1, ..., 0] = np.inf
    marginals = run_baseline(volume, energy, config).marginals
    assert not marginals[1, ..., 0].any()
    np.testing.assert_allclose(marginals.sum(axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("settings", [{"epsilon": 0}, {"label_cost": 1}, {"layers": [{"kind": "slic"}]}])
def test_a_term_that_a_baseline_would_ignore_is_refused(settings):
    with pytest.raises(InputError, match="the method bp cannot use"):
        run_baseline(*problem(0, (2, 2)), load_model("bp").override(settings))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("lsm_seg.models.baselines.settings.find_spec", lambda module: None)
    with pytest.raises(InputError, match="pip install pydensecrf2"):
        run_baseline(*problem(0, (2, 2)), load_model("dense-crf"))
