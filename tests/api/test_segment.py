import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from lsm_seg._base.errors import ConvergenceWarning
from lsm_seg.api.segmentation import segment
from tests.scenes import probabilities, refused, scene

IMAGE, TRUTH, LOGITS = scene()


def test_noise_is_removed_with_a_certificate_and_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LSM_SEG_CACHE", str(tmp_path))
    result = segment(IMAGE, LOGITS, model="3-layer")
    assert np.mean(LOGITS.argmax(-1) == TRUTH) < 0.8 and np.mean(result.labels == TRUTH) > 0.98
    assert result.converged and result.gap <= 1e-3 * TRUTH.size
    assert result.energy_lower_bound <= result.energy
    assert not list(tmp_path.iterdir())


def test_the_default_model_improves_on_the_scores():
    assert np.mean(segment(IMAGE, LOGITS).labels == TRUTH) > np.mean(LOGITS.argmax(-1) == TRUTH) + 0.1


def test_the_unary_model_is_the_softmax():
    np.testing.assert_allclose(
        segment(IMAGE, LOGITS, model="unary").marginals, probabilities(LOGITS), atol=2e-4
    )


def test_inputs_are_left_alone_even_as_read_only_energies():
    image, energy, layer = IMAGE.copy(), -LOGITS, TRUTH.astype(np.int32)
    first = segment(image, energy, "energy", superpixels=layer, gamma=1)
    for array, original in ((image, IMAGE), (energy, -LOGITS), (layer, TRUTH)):
        np.testing.assert_array_equal(array, original)
        array.flags.writeable = False
    np.testing.assert_array_equal(
        segment(image, energy, "energy", superpixels=layer, gamma=1).marginals, first.marginals
    )


def test_given_layers_replace_the_models_whatever_their_numbers():
    one_region = segment(IMAGE, LOGITS, model="3-layer", superpixels=np.zeros((1, *TRUTH.shape)))
    assert np.ptp(one_region.marginals, axis=(0, 1)).max() < 0.02
    odd_numbers = TRUTH.astype(np.int64) * 10**12 - 5
    np.testing.assert_array_equal(
        segment(IMAGE, LOGITS, model="3-layer", superpixels=odd_numbers).labels, TRUTH
    )


def test_a_mask_keeps_its_values():
    values = np.array([10, 20, 255], np.uint8)
    mask = values[LOGITS.argmax(-1)]
    mask[:, ::2] = 0
    result = segment(Image.fromarray(IMAGE), Image.fromarray(mask), unknown=0, model="3-layer")
    assert np.mean(result.labels == values[TRUTH]) > 0.98
    assert result.marginals.shape[-1] == 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2)])
def test_tiny_images(shape):
    scores = np.broadcast_to([0.1, 0.7, 0.2], (*shape, 3))
    np.testing.assert_array_equal(segment(np.zeros(shape), scores, gamma=1).labels, np.ones(shape))


@pytest.mark.parametrize("spacing", [None, (3, 1, 1)])
@pytest.mark.parametrize("model", ["gamma: 2", "layers: [{kind: bilateral, count: 3}]"])
def test_a_volume(tmp_path, model, spacing):
    (tmp_path / "model.yaml").write_text(model)
    images, truth, logits = map(np.stack, zip(*(scene(seed, (24, 32)) for seed in range(6)), strict=True))
    result = segment(
        images[..., 0], logits.transpose(3, 0, 1, 2), model=tmp_path / "model.yaml", spacing=spacing
    )
    assert result.marginals.shape == logits.shape
    assert np.mean(result.labels == truth) > 0.95


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert not segment(IMAGE, LOGITS, solver="frank-wolfe", max_iter=1, tol=1e-9).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1.5}, "alpha"),
        ({"beta": -1}, "beta"),
        ({"model": "nonesuch"}, "nonesuch"),
        ({"solver": "newton"}, "newton"),
        ({"threads": 0}, "threads"),
        ({"spacing": (1, -1)}, "spacing"),
        ({"superpixels": TRUTH.T}, "layers of 48×64"),
        ({"superpixels": TRUTH / 3}, "whole numbers"),
    ],
)
def test_bad_settings(options, message):
    with refused(message):
        segment(IMAGE, LOGITS, **options)


def marginals_of(seed):
    image, _, logits = scene(seed)
    return segment(image, logits, gamma=0.5, threads=2).marginals


def test_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(marginals_of, range(8))), list(map(marginals_of, range(8)))
        )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_children_forked_after_a_call():
    expected = list(map(marginals_of, range(2)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(pool.map_async(marginals_of, range(2)).get(timeout=120), expected)


def test_a_weight_that_the_model_lacks_is_named():
    image, _, logits = scene()
    with pytest.warns(UserWarning, match="`beta` has no effect"):
        segment(image, logits, model="pair", beta=2)
