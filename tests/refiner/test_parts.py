import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from lsm_seg._base.errors import InputError
from lsm_seg.models.assembly import runs_among
from lsm_seg.refiner.colours import colour_evidence
from lsm_seg.refiner.network import SHIPPED, VERSION_KEY, load_network
from lsm_seg.refiner.outlines import SURE, distance_to_boundary, specks, trusted_logit
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.windows import cells_with, cover


@pytest.mark.parametrize("shape", [(5, 7), (203, 900), (12, 70, 61)])
def test_windows_keep_every_marked_pixel_exactly_once(shape):
    random = np.random.default_rng(0)
    marked = random.random(shape) < 12 / np.prod(shape)
    numbers, kept = np.arange(marked.size).reshape(shape), np.zeros(shape, int)
    for window in cover(cells_with(marked), shape):
        kept[window.kept] += 1
        assert np.array_equal(numbers[window.outer][window.inner], numbers[window.kept])
    assert kept.max() == 1 and kept[marked].all()
    assert marked.size < 100_000 or kept.mean() < 0.2


@pytest.mark.parametrize("shape", [(1, 9), (6, 1), (5, 6), (3, 4, 5)])
def test_runs_hold_exactly_the_edges_between_chosen_neighbours(shape):
    random = np.random.default_rng(1)
    chosen, numbers = random.random(shape) < 0.7, np.arange(np.prod(shape)).reshape(shape)
    pixels = np.flatnonzero(chosen)
    for axis in range(len(shape)):
        first, second = np.delete(numbers, -1, axis), np.delete(numbers, 0, axis)
        along = 1 + random.random(first.shape)
        edges = zip(first.flat, second.flat, along.flat, strict=True)
        order, weights = runs_among(pixels, shape, along, axis)
        found = {(pixels[order[k]], pixels[order[k + 1]], weights[k]) for k in np.flatnonzero(weights)}
        assert found == {edge for edge in edges if chosen.flat[edge[0]] and chosen.flat[edge[1]]}


def test_depth_is_the_distance_to_the_outline():
    inside = np.hypot(*np.ogrid[-20:20, -25:25]) < 12
    exact = distance_transform_edt(inside) + distance_transform_edt(~inside) - 0.5
    assert np.allclose(distance_to_boundary(inside), exact, rtol=0.03, atol=0.05)


def test_a_mask_is_sure_deep_inside_and_on_a_thin_part_but_not_at_its_edge():
    inside = np.zeros((60, 100), bool)
    inside[10:50, :50] = inside[29:31] = True
    trusted = trusted_logit(np.where(inside, 9, -9).astype(np.float32), 3)
    assert trusted[30, 20] == SURE and 0 < trusted[10, 20] < 0.5 and trusted[30, 80] > 2


def test_colours_speak_for_the_class_that_mostly_has_them():
    tones = np.full((40, 40, 3), 60, np.uint8)
    tones[:, 20:] = 200
    share = np.zeros((40, 40), np.float32)
    share[:, 17:] = 1
    for odds in colour_evidence(tones, share):
        assert (odds[:, :20] < -1).all() and (odds[:, 20:] > 1).all()


def test_specks_are_lone_pixels_of_either_side():
    inside = np.zeros((12, 20), bool)
    inside[:, 10:] = inside[2, 2] = inside[6, 2] = inside[7, 3] = True
    inside[5, 15] = False
    assert specks(inside) == 2


def test_likeliest_is_argmax_with_its_ties():
    planes = np.random.default_rng(0).integers(3, size=(5, 30, 30))
    assert np.array_equal(likeliest(planes), planes.argmax(axis=0))


def test_the_shipped_network_is_small_and_says_what_it_learned_from():
    assert SHIPPED.stat().st_size < 3e6
    assert "ECSSD" in load_network().notes["trained_on"]


def test_other_files_are_not_taken_for_networks(tmp_path):
    key = VERSION_KEY.encode() + b"\x12\x01"
    (tmp_path / "later.onnx").write_bytes(SHIPPED.read_bytes().replace(key + b"1", key + b"2"))
    (tmp_path / "text.onnx").write_text("hello")
    for name, message in (("later", "format 2; upgrade"), ("text", "not a network"), ("none", "not exist")):
        with pytest.raises(InputError, match=message):
            load_network(tmp_path / f"{name}.onnx")
