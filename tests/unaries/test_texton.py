from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.special import logsumexp
from scipy.stats import norm
from skimage import data

from lsm_seg.unaries import load_unary_model
from lsm_seg.unaries.texton.descriptors import (
    BLOCK,
    Vocabulary,
    binary_patterns,
    describe,
    filter_bank,
    oriented_gradients,
)
from tests.scenes import run
from tests.unaries.landscapes import NAMES, PAINTS, VALUES, landscape, save, save_landscapes

TRAIN = "train texton --images photos --truth masks --classes classes.csv --size 64"


def test_the_filter_bank_matches_scipys_gaussian_derivatives():
    lab = data.astronaut()[:160, 150:310].astype(np.float32)
    plane, inner = lab[..., 0].astype(float), np.s_[40:-40, 40:-40]
    expected = [
        *(ndimage.gaussian_filter(lab[..., part], sigma) for sigma in (1, 2, 4) for part in range(3)),
        *(sigma**2 * ndimage.gaussian_laplace(plane, sigma, truncate=6) for sigma in (1, 2, 4, 8)),
        *(2 * s * ndimage.gaussian_filter(plane, s, order) for s in (2, 4) for order in ((0, 1), (1, 0))),
    ]
    responses = np.dstack(filter_bank(lab))
    assert responses.shape[2] == 17
    for response, reference in zip(np.moveaxis(responses, 2, 0), expected, strict=True):
        # Differences between pixels only approximate the derivatives of the narrowest Gaussian.
        assert np.linalg.norm((response - reference)[inner]) < 0.15 * np.linalg.norm(reference[inner])


@pytest.mark.parametrize(("degrees", "bins"), [(0, {4: 1}), (180, {0: 1}), (99, {6: 0.8, 7: 0.2})])
def test_a_ramps_gradient_falls_in_the_nearest_directions(degrees, bins):
    y, x = np.mgrid[:16, :16]
    ramp = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    expected = [2 * bins.get(direction, 0) for direction in range(8)]
    np.testing.assert_allclose(oriented_gradients(ramp.astype(np.float32))[8, 8], expected, atol=1e-3)


def test_binary_patterns_ignore_brightness_and_contrast_but_not_direction():
    plane = np.random.default_rng(0).integers(0, 50, (20, 20)).astype(np.float32)
    assert np.array_equal(binary_patterns(plane), binary_patterns(2 * plane + 7))
    ramp = np.tile(np.arange(8, dtype=np.float32), (8, 1))
    assert len({binary_patterns(np.rot90(ramp, turn))[4, 4].argmax() for turn in range(4)}) == 4


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_picture_has_finite_descriptors(level):
    local, descriptors = describe(np.full((16, 32, 3), level, np.float32))
    assert all(part.shape[:2] == (4, 8) and np.isfinite(part).all() for part in (local, *descriptors))


def test_fisher_vectors_are_the_scaled_gradient_of_the_log_likelihood():
    random = np.random.default_rng(0)
    weights, means, deviations = np.array([0.3, 0.7]), random.normal(size=(2, 3)), 1 + random.random((2, 3))
    points = random.normal(size=(BLOCK, 2 * BLOCK, 3))
    vocabulary = Vocabulary(np.zeros(3), np.eye(3), weights, means, deviations)
    vector = vocabulary.block_statistics(points)[0, 1].reshape(2, -1)

    def likelihood():
        densities = norm.logpdf(points[:, BLOCK:, None], means, deviations).sum(axis=-1)
        return logsumexp(densities, b=weights, axis=-1).sum()

    for parameters, start, scale in ((means, 0, 1), (deviations, 3, 0.5**0.5)):
        for texton, axis in np.ndindex(2, 3):
            before = likelihood()
            parameters[texton, axis] += 1e-7
            slope = (likelihood() - before) / 1e-7
            expected = scale * slope * deviations[texton, axis] / weights[texton] ** 0.5
            assert vector[texton, start + axis] == pytest.approx(expected, abs=1e-3)


def test_a_model_trained_on_a_users_folders_segments_a_new_larger_picture(workspace):
    assert "held-out" in run(f"{TRAIN} -o mine.npz").stdout
    image, labels = landscape(99, (96, 128))
    save(workspace / "new.png", image)
    result = run("infer new.png --unary mine.npz --model unary")
    assert ", ".join(NAMES) in result.stderr
    written = Image.open("out/new.labels.png")
    assert (np.asarray(written) == VALUES[labels]).mean() > 0.93
    assert (np.asarray(written.convert("RGB")) == PAINTS[labels]).all(axis=2).mean() > 0.93


def test_the_seed_decides_the_model_and_the_thread_count_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_landscapes(tmp_path, 1)
    for name, options in {"a": "--threads 1", "b": "--threads 2", "c": "--seed 1"}.items():
        run(f"{TRAIN} {options} -o {name}.npz")
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()
    image, labels = landscape(0)
    first, other = (load_unary_model(name).probabilities(image) for name in ("a.npz", "c.npz"))
    assert not np.array_equal(first, other)
    assert (other.argmax(axis=2) == labels).mean() > 0.93

    # The same name with new weights must not be given the old weights' cached scores.
    for name, expected in (("a.npz", first), ("c.npz", other)):
        Path("mine.npz").write_bytes(Path(name).read_bytes())
        run("unary photos/0.png --unary mine.npz")
        np.testing.assert_allclose(np.load("out/0.unary.npy"), expected, atol=1e-5)
