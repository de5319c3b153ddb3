import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import lsm_seg
from lsm_seg import segment, segment_instances
from lsm_seg.engine.split.neighbours import neighbour_groups
from lsm_seg.superpixels import searches
from tests.scenes import discs, iou, refused


def test_a_stack_and_a_map_of_ids_give_the_same_sharper_masks():
    image, truth, rough = discs()
    ids = np.tensordot([700, 3, 255], rough, 1)
    stacked, mapped = segment_instances(image, rough), segment_instances(image, ids)
    assert (stacked.ids, mapped.ids) == ((1, 2, 3), (3, 255, 700))
    assert np.array_equal(mapped.masks, stacked.masks[[1, 2, 0]])
    assert np.array_equal(mapped.labels, np.tensordot([700, 3, 255], stacked.masks, 1))
    assert all(
        iou(*masks[:2]) > iou(*masks[1:]) + 0.1 for masks in zip(stacked.masks, truth, rough, strict=True)
    )
    assert np.mean((stacked.marginals > 0.5) == stacked.masks) > 0.999
    assert stacked.converged and 0 <= stacked.gap <= 1e-3 * stacked.variables


def test_other_forms_of_a_stack():
    image, truth, rough = discs()
    expected = segment_instances(image, rough).masks
    for form in (list(rough), rough[:, None] * 1.0, np.moveaxis(rough, 0, -1) * np.uint8(255)):
        assert np.array_equal(segment_instances(image, form).masks, expected)
    soft = gaussian_filter(rough * 1.0, (0, 2, 2))
    for form in (soft, 12 * soft - 6, soft[:, 1::2, 1::2]):
        assert iou(segment_instances(image, form).masks, truth) > iou(rough, truth) + 0.05
    for nothing in ([], rough[:0], np.zeros(image.shape[:2], int)):
        none = segment_instances(image, nothing)
        assert (none.masks.shape, none.labels.max(), none.gap) == ((0, 48, 144), 0, 0)
    with_empty = segment_instances(image, rough * np.array([True, False, True])[:, None, None])
    assert np.array_equal(with_empty.masks[2], expected[2]) and not with_empty.masks[1].any()
    with refused("neither probabilities nor logits"):
        segment_instances(image, soft * 9)


def test_bounds_add_up_to_the_partition_function():
    image, _, rough = discs()
    whole = segment_instances(image, rough, model="pair", tol=1e-5)
    parts = [segment_instances(image, mask[None], model="pair", tol=1e-5) for mask in rough]
    for name in ("upper_bound", "gap", "energy", "energy_lower_bound"):
        assert getattr(whole, name) == pytest.approx(sum(getattr(part, name) for part in parts))
    # With no terms, each pixel's probabilities sum to 1, and so does their product.
    assert segment_instances(image, rough, model="unary").upper_bound == pytest.approx(0, abs=0.01)
    with pytest.warns(lsm_seg.ConvergenceWarning):
        assert not segment_instances(image, rough, model="pair", tol=1e-9, max_iter=1).converged


@pytest.mark.parametrize("exclusive", [False, True])
def test_an_instance_that_the_model_would_erase_is_kept(exclusive):
    image, _, rough = discs(1)
    dot = np.zeros_like(rough)
    dot[0, 24:26, 22:24] = True
    found = segment_instances(image, np.concatenate([rough, dot]), exclusive, model={"gamma": 3})
    assert found.kept == (2,) and found.energy is None
    assert np.array_equal(found.masks[1], dot[0])
    assert found.masks.sum(axis=0).max() == 2 - exclusive


def test_a_duplicate_is_kept_whole_and_its_original_refined():
    image, truth, rough = discs(2)
    found = segment_instances(image, rough[[0, 1, 0]], exclusive=True)
    assert found.kept == (3,) and np.array_equal(found.masks[2], rough[0])
    assert iou(found.masks[:2], truth) > iou(rough, truth)


@pytest.mark.parametrize(("first_ends", "second_starts"), [(30, 34), (35, 29)])
def test_exclusive_neighbours_neither_overlap_nor_leave_a_seam(first_ends, second_starts):
    image = np.random.default_rng(0).integers(100, 108, (48, 64, 3), dtype=np.uint8)
    image[10:38, 8:32, 0] += 110
    image[10:38, 32:56, 1] += 110
    rough = np.zeros((2, 48, 64), bool)
    rough[0, 10:38, 8:first_ends] = rough[1, 10:38, second_starts:56] = True
    for masks in (rough, rough * 0.9):
        found = segment_instances(image, masks, exclusive=True)
        assert found.masks.sum(axis=0).max() == 1
        assert (found.labels[13:35, 11:31] == 1).all() and (found.labels[13:35, 33:53] == 2).all()
        assert found.labels[13:35, 31:33].all()
        assert found.marginals.sum(axis=0).max() < 1 + 1e-4


def test_a_gap_that_shows_in_the_image_stays():
    image = np.random.default_rng(0).integers(100, 108, (48, 64, 3), dtype=np.uint8)
    masks = np.zeros((2, 48, 64), bool)
    masks[0, 10:38, 8:30] = masks[1, 10:38, 33:56] = True
    image[masks.any(axis=0), 0] += 110
    assert not segment_instances(image, masks, exclusive=True).labels[:, 30:33].any()


def test_a_crowd_of_neighbours_needs_few_classes():
    windows = [(slice(y, y + 25), slice(x, x + 25)) for y in range(0, 400, 20) for x in range(0, 400, 20)]
    crowd, alone = neighbour_groups([*windows, (slice(500, 510), slice(0, 10))])
    assert alone == {400: 1} and max(crowd.values()) <= 6
    classes = np.array([crowd[each] for each in range(400)]).reshape(20, 20)
    assert np.diff(classes, axis=0).all() and np.diff(classes, axis=1).all()
    assert (classes[1:, 1:] != classes[:-1, :-1]).all() and (classes[1:, :-1] != classes[:-1, 1:]).all()


def test_the_layers_of_the_whole_image_are_found_once(monkeypatch):
    calls, real = [], searches.find_layers
    monkeypatch.setattr(searches, "find_layers", lambda *given: calls.append(given[0].shape) or real(*given))
    image, _, rough = discs(5)
    segment_instances(image, rough, model="fast")
    assert calls == [image.shape]


def test_multilabel_keeps_overlaps_and_the_background():
    image, truth, rough = discs(2)
    sigmoids = np.stack([rough.any(axis=0), rough[0], np.zeros_like(rough[0])], axis=-1) * 0.8 + 0.1
    result = segment(image, sigmoids, kind="multilabel")
    assert result.labels.shape == result.marginals.shape == (48, 96, 3)
    assert result.labels[24, 24].tolist() == [1, 1, 0] and not result.labels[2, 2].any()
    assert iou(result.labels[..., 1] > 0, truth[0]) > iou(rough[0], truth[0])
    assert 0 < result.entropy.max() <= np.log(2) + 1e-6


@pytest.mark.parametrize("form", ["overlapping", "sigmoids"])
def test_separate_masks_are_not_normalised_in_silence(form):
    image, _, rough = discs()
    scores, kind = {
        "overlapping": (rough | rough[0], "probability"),
        "sigmoids": (rough * 0.8 + 0.1, "probability"),
    }[form]
    with pytest.warns(UserWarning, match='kind="instances"'):
        segment(image, scores, kind, "unary")


def test_instances_in_a_volume():
    image, truth, rough = discs(2)
    volume, ids = np.stack([image[..., 0]] * 6), np.stack([np.tensordot([4, 9], rough, 1)] * 6)
    found = segment_instances(volume, ids, exclusive=True, spacing=(1, 1, 1))
    assert found.ids == (4, 9) and iou(found.masks[:, 3], truth) >= iou(rough, truth)
