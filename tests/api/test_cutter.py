import warnings

import numpy as np
import pytest
from skimage import data

from lsm_seg import Cutter, cut_out, segment, segment_instances
from tests.cutouts import BOX, DISC, GROUND, SQUARE, iou, scribbles, things
from tests.scenes import refused

IMAGE, TRUTH = things()


@pytest.mark.parametrize(
    "prompts",
    [{"box": BOX}, {"points": [DISC, SQUARE], "point_labels": [1, 0]}, {"scribbles": scribbles()}],
    ids=["box", "points", "scribbles"],
)
def test_each_kind_of_prompt_finds_the_disc_with_a_certificate(prompts):
    result = cut_out(IMAGE, **prompts)
    assert iou(result.labels == 1, TRUTH == 1) > 0.93
    assert result.converged
    assert result.energy_lower_bound <= result.energy + 1e-3
    np.testing.assert_allclose(result.marginals.sum(axis=-1), 1, atol=1e-5)


def test_prompts_hold_even_against_the_picture():
    marks = scribbles()
    marks[28, 25:35] = 0
    result = cut_out(IMAGE, (10, 14, 40, 60), [(12, 57)], [1], marks)
    assert result.marginals[57, 12].tolist() == [0, 1]
    assert (result.marginals[marks != 255, marks[marks != 255]] == 1).all()
    assert not result.marginals[:, 40:, 1].any()


def test_several_classes_keep_their_values():
    result = cut_out(IMAGE, scribbles=scribbles(square=7))
    assert np.mean(result.labels == np.array([0, 1, 7])[TRUTH]) > 0.98
    assert result.marginals.shape[-1] == 3


@pytest.mark.parametrize("first_class", [0, 3])
def test_segment_reads_sparse_scribbles_as_prompts(first_class):
    marks = scribbles(square=2)
    marks[marks != 255] += first_class
    result = segment(IMAGE, marks, unknown=255)
    assert np.mean(result.labels == TRUTH + first_class) > 0.98
    assert np.median(result.marginals.max(axis=-1)) > 0.9


def test_scribbles_without_unknown_get_a_hint():
    with pytest.warns(UserWarning, match="unknown=255"):
        segment(IMAGE, scribbles())


def test_a_mask_changes_only_where_a_prompt_points():
    assert iou(cut_out(IMAGE, mask=TRUTH > 0).labels == 1, TRUTH > 0) > 0.97
    assert (
        iou(cut_out(IMAGE, points=[SQUARE], point_labels=[0], mask=TRUTH > 0).labels == 1, TRUTH == 1) > 0.93
    )
    assert iou(cut_out(IMAGE, points=[SQUARE], mask=(TRUTH == 1) * 255).labels == 1, TRUTH > 0) > 0.93


def test_a_cutter_gives_what_one_call_does_and_undoes_exactly():
    cutter = Cutter(IMAGE)
    assert cutter.result is None
    first = cutter.add(points=[DISC], point_labels=[1])
    second = cutter.add(points=[SQUARE], point_labels=[1])
    assert iou(second.labels == 1, TRUTH > 0) > 0.9
    np.testing.assert_array_equal(second.marginals, cut_out(IMAGE, points=[DISC, SQUARE]).marginals)
    with refused("contradict"):
        cutter.add(points=[GROUND, DISC], point_labels=[0, 0])
    assert cutter.result is second
    np.testing.assert_array_equal(cutter.undo().marginals, first.marginals)
    assert cutter.undo() is cutter.undo() is None


def test_suggestions_are_on_a_thing_at_first_and_then_where_the_doubt_is():
    cutter = Cutter(IMAGE)
    assert not cutter.add(points=[GROUND], point_labels=[0]).labels.any()
    assert TRUTH[cutter.suggest()[::-1]]
    entropy = cutter.add(points=[DISC]).entropy
    assert entropy[cutter.suggest()[::-1]] > np.median(entropy)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (9, 9, 5)])
def test_odd_pictures(shape):
    result = cut_out(np.full(shape, 0.5), points=[(0, 0)])
    assert result.labels.shape == shape[:2]
    assert result.labels[0, 0] == 1


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ({"points": []}, "no points"),
        ({"points": [(96, 5)]}, "96,5 lies outside the picture, which is 96 wide and 72 high"),
        ({"points": [(5, float("nan"))]}, "finite"),
        ({"points": [DISC], "point_labels": [1, 0]}, "one label for each point"),
        ({"points": [DISC], "point_labels": [2]}, "1 for the object"),
        ({"points": [DISC], "point_labels": [0]}, "only background"),
        ({"box": (30, 10, 30, 40)}, "empty"),
        ({"box": (10, 10, 400, 40)}, "outside the picture"),
        ({"box": (0.1, 0.1, 0.6, 0.7)}, "in pixels"),
        ({"box": BOX, "points": [SQUARE]}, "75,30 is marked as object, but lies outside the box"),
        ({"scribbles": scribbles(), "points": [DISC], "point_labels": [0]}, "but also as background"),
        ({"scribbles": scribbles().T}, "96×72, but the picture is 72×96"),
        ({"scribbles": np.full((72, 96), 255)}, "mark nothing"),
        ({"mask": scribbles()}, "as scribbles"),
    ],
)
def test_bad_prompts(prompts, message):
    with refused(message):
        cut_out(IMAGE, **prompts)


def test_no_prompt_is_a_box_around_everything():
    image = data.astronaut()[::2, ::2]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        labels = cut_out(image).labels
    assert labels[58, 112] == labels[190, 80] == 1 and not labels[:20, 200:].any()
    assert np.array_equal(labels, cut_out(image, box=(0, 0, 256, 256)).labels)
    assert np.array_equal(labels, Cutter(image).add().labels)


@pytest.mark.parametrize("image", [np.full((80, 90, 3), 128, np.uint8), data.grass()], ids=["blank", "grass"])
def test_a_picture_without_a_subject_is_said_to_have_none(image):
    with pytest.warns(UserWarning, match="no clear subject"):
        cut_out(image)


@pytest.mark.parametrize("seed", range(4))
def test_boxes_share_no_pixel_unless_one_object_lies_in_the_other(seed):
    corners = np.array([(20, 10, 150, 256), (90, 150, 256, 256)]) - np.random.default_rng(seed).integers(
        0, 20, 4
    ) * [1, 0.5, 0, 0]
    image, face = data.astronaut()[::2, ::2], (84, 28, 140, 95)
    alone = [segment_instances(image, boxes=[box]).masks[0] for box in (*corners, face)]
    first, second, inner = segment_instances(image, boxes=[*corners, face]).masks
    assert (first & second).sum() < 0.02 * (alone[0] & alone[1]).sum()
    assert np.array_equal(inner, alone[2]) and (first & inner).sum() > 0.8 * inner.sum()
