import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label

import lsm_seg
from lsm_seg._base.threads import use_threads
from lsm_seg.models import ModelConfig
from lsm_seg.superpixels.bilateral import bilateral_regions, box_origin, smoothed
from lsm_seg.superpixels.colour import colour_spread
from lsm_seg.superpixels.mean_shift import find_modes
from lsm_seg.superpixels.searches import find_layers
from tests.scenes import refused, scene


def clouds(seed, shape):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 3)), (2, 2, 0))
    return np.clip(128 + 300 * noise, 0, 255).astype(np.uint8)


def purity(regions, truth):
    table = np.zeros((regions.max() + 1, truth.max() + 1))
    np.add.at(table, (regions, truth), 1)
    return table.max(axis=1).sum() / truth.size


def slow_mode(features, start, spatial, colour):
    """Shift one pixel to the mean of those within a bandwidth in space and in colour, until it rests."""
    places = np.indices(features.shape[:2]).reshape(2, -1).T
    points = np.c_[places / spatial, features.reshape(-1, 3) / colour]
    here = points[start]
    for _ in range(20):
        squares = (points - here) ** 2
        shift = (
            points[(squares[:, :2].sum(axis=1) < 1) & (squares[:, 2:].sum(axis=1) < 1)].mean(axis=0) - here
        )
        here = here + shift
        if shift @ shift < 0.01:
            break
    return here[2:]


@pytest.mark.parametrize("spatial", [2.5, 10.5])
def test_filtering_finds_the_modes_that_the_definition_finds(spatial):
    features = clouds(0, (20, 24)).astype(np.float32) / 4
    expected = [slow_mode(features, pixel, spatial, 7.3) for pixel in range(20 * 24)]
    errors = np.abs(find_modes(features, spatial, 7.3).reshape(-1, 3) - expected).max(axis=1)
    # Rounding can put a neighbour on the other side of the window's edge.
    assert np.mean(errors < 1e-3) > 0.98


def test_mean_shift_finds_evident_regions():
    image, truth, _ = scene()
    regions = lsm_seg.mean_shift(image, min_size=50)
    assert (regions.max() + 1, purity(regions, truth)) == (3, 1)


@pytest.mark.parametrize("min_size", [1, 20, 300])
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (33, 1), (50, 61)])
def test_regions_are_connected_large_enough_and_numbered_from_zero(shape, min_size):
    regions = lsm_seg.mean_shift(clouds(1, shape), 4, 5, min_size)
    sizes = np.bincount(regions.ravel())
    assert sizes.min() >= min(min_size, regions.size)
    assert label(regions, background=-1, connectivity=1).max() == len(sizes)


def test_mean_shift_is_identical_for_any_thread_count():
    found = []
    for threads in (1, 3):
        with use_threads(threads):
            found.append(lsm_seg.mean_shift(clouds(2, (60, 50)), min_size=20))
    assert np.array_equal(*found)


@pytest.mark.parametrize("setting", [{"spatial": 0}, {"colour": np.nan}, {"min_size": -1}])
def test_mean_shift_refuses_a_bad_setting_by_name(setting):
    with refused(next(iter(setting))):
        lsm_seg.mean_shift(scene()[0], **setting)


@pytest.mark.parametrize("shape", [(9, 11, 3), (4, 5, 6, 1)])
def test_a_bilateral_region_is_one_box_of_position_and_colour(shape):
    features = np.random.default_rng(0).uniform(-20, 20, shape).astype(np.float32)
    sides = [4.0] * (len(shape) - 1)
    regions = bilateral_regions(features, sides, [15] * shape[-1], shift=2).ravel()
    places = np.indices(shape[:-1]).reshape(len(sides), -1).T + 0.5
    points = np.c_[places / 4, features.reshape(len(places), -1) / 15]
    boxes = np.floor(points + box_origin(2, points.shape[1]))
    assert np.array_equal(regions[:, None] == regions, (boxes[:, None] == boxes).all(axis=2))


@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize("kind", ["mean-shift", "slic", "felzenszwalb", "bilateral"])
def test_every_kind_of_layer_follows_the_edges_at_any_scale(kind, scale):
    image, truth, _ = scene(shape=(48 * scale, 64 * scale))
    config = ModelConfig(reference_size=55, layers=[{"kind": kind}])
    (regions,) = find_layers(image, config.searches(truth.shape))
    assert regions.dtype == np.int32 and regions.max() < 150
    assert purity(regions, truth) > 0.95


@pytest.mark.parametrize("shape", [(1, 1, 3), (30, 20, 3), (20, 12, 15, 5)])
def test_smoothing_is_a_gaussian_blur_along_each_axis(shape):
    features = np.random.default_rng(0).uniform(0, 100, shape).astype(np.float32)
    deviations = [2, 0, 1][: len(shape) - 1]
    expected = gaussian_filter(features, [*deviations, 0], mode="mirror")
    assert np.abs(smoothed(features, deviations) - expected).max() < 1e-2


def test_colour_spread_is_the_root_mean_square_distance():
    features = np.array([[0, 0], [6, 8], [5, 5]], np.float32)
    assert colour_spread(features, np.array([0, 0, 1])) == pytest.approx([5, 0])
