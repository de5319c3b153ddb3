"""An answer does not depend on numbering, on distant instances, on a small step, or on a shortcut."""

import cv2
import numpy as np
import pytest
from skimage import data

import lsm_seg
from tests.properties.inputs import (
    CUTS,
    DENSE,
    INSTANCES,
    MASKS,
    SCORES,
    SHAPE,
    arrays_of,
    logits_of,
    question,
    scene,
)
from tests.scenes import iou, refused


@pytest.mark.parametrize("model", ["auto", "guided", "pair"])
@pytest.mark.parametrize("kind", [*SCORES, *MASKS, "sigmoid"])
def test_the_numbering_of_classes_does_not_matter(kind, model):
    # The solver visits the classes in order, so where it stops depends on their numbers, within `tol`.
    asked = question(kind, seed=3).but(tol=1e-6)
    asked = asked if kind == "regions" else asked.but(model=model)
    given = asked.options["scores"]
    if kind == "sigmoid":
        given = np.dstack([1 - given, given])
    elif kind == "binary":
        given = given // 255
    count = given.shape[-1] if given.dtype.kind == "f" else given[given < 255].max() + 1
    old = np.roll(np.arange(count), -1)  # of each new class
    new = np.argsort(old)
    other = given[..., old] if given.dtype.kind == "f" else np.uint8(np.r_[new, range(count, 256)])[given]
    # Only to strokes does it matter which class is the background, and then its name tells.
    names = np.array(["background", *"abc"])
    named = [{"classes": each.tolist()} if kind == "scribbles" else {} for each in (names, names[old % 4])]
    first, second = (
        asked.but(scores=scores, **more).of_arrays()
        for scores, more in zip((given, other), named, strict=True)
    )
    clear = np.ptp(np.sort(first.marginals)[..., -2:], axis=-1) > 0.05
    np.testing.assert_array_equal(new[first.labels][clear], second.labels[clear])
    assert np.abs(first.marginals - second.marginals[..., new]).mean() < 1e-3


@pytest.mark.parametrize("name", ["background", "_background_", "__Background__", "BG"])
@pytest.mark.parametrize("place", range(4))
def test_the_background_is_known_by_its_name_in_any_place(name, place):
    image, truth, rough = scene(place)
    names = np.roll([name, "apple", "lemon", "plum"], place).tolist()
    result = lsm_seg.segment(image, np.roll(logits_of(rough, 4), place, -1), classes=names)
    assert iou(np.array(result.cutout())[..., 3] > 127, truth > 0) > 0.85
    assert iou((np.array(result.overlay()) != image).any(axis=-1), truth > 0) > 0.85
    assert {label for label, _ in result.polygons()} == {0, 1, 2, 3} - {place}


def test_classes_without_a_background_have_no_cutout():
    image, _, rough = scene(0)
    result = lsm_seg.segment(image, rough, classes=["grass", "apple", "lemon", "plum"])
    assert len({label for label, _ in result.polygons()}) == 4
    with refused("no class is the background"):
        result.cutout()


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_an_instance_does_not_depend_on_distant_ones_or_on_their_order(seed, exclusive):
    random = np.random.default_rng(seed)
    centres = np.array([(100, 330), (140, 340), (400, 90), (260, 440), (430, 400), (90, 80), (260, 200)])
    masks = np.array(
        [
            cv2.ellipse(np.zeros((512, 512), np.uint8), centre, (26, 20), 20, 0, 360, 1, -1) > 0
            for centre in (centres + random.integers(-6, 7, centres.shape)).tolist()
        ]
    )
    order = random.permutation(len(masks))
    few, many = (
        lsm_seg.segment_instances(data.astronaut(), each, exclusive) for each in (masks[:3], masks[order])
    )
    np.testing.assert_array_equal(few.marginals, many.marginals[np.argsort(order)[:3]])
    np.testing.assert_array_equal(few.masks, many.masks[np.argsort(order)[:3]])


def test_a_box_does_not_depend_on_the_others():
    asked = question("boxes")
    alone = asked.but(boxes=asked.options["boxes"][1:2]).of_arrays()
    np.testing.assert_array_equal(alone.marginals[0], asked.of_arrays().marginals[1])


def squares(side, seed):
    rows, columns = np.indices((4 * side,) * 2) // side
    numbers = 4 * rows + columns
    return np.uint8(np.random.default_rng(seed).uniform(0, 255, (16, 3))[numbers]), numbers


@pytest.mark.parametrize("seed", range(2))
def test_instances_that_fill_the_picture_are_refined(seed):
    image, numbers = squares(30, seed)
    given = 1 + np.pad(numbers, ((0, 0), (3, 0)), "edge")[:, :-3]
    assert np.mean(lsm_seg.segment_instances(image, given, exclusive=True).labels - 1 == numbers) > 0.97


@pytest.mark.parametrize("confidence", [None, 0.7])
@pytest.mark.parametrize("pattern", ["blocks", "spreading"])
def test_a_few_more_marked_pixels_are_a_small_step(pattern, confidence):
    """From a dense mask down to a few marks, of which 3 % are wrong."""
    image, truth, _ = scene(4)
    random = np.random.default_rng(4)
    turns, wrong = (np.kron(random.random(np.array(SHAPE) // side), np.ones((side, side))) for side in (8, 4))
    if pattern == "spreading":  # from strokes
        free = question("scribbles", 4).options["scores"] == 255
        turns = cv2.distanceTransform(np.uint8(free), cv2.DIST_L2, 5) + turns
    given, errors = np.uint8((truth == 1) ^ (wrong < 0.03)), []
    for share in np.arange(0.55, 0.12, -0.02):
        marks = np.where(turns <= np.quantile(turns, share), given, np.uint8(255))
        labels = lsm_seg.segment(image, marks, unknown=255, confidence=confidence).labels
        errors.append(np.mean(labels != (truth == 1)))
    assert np.abs(np.diff(errors)).max() < (0.035 if pattern == "spreading" else 0.01)


@pytest.mark.parametrize("kind", ["scores", "coarse", "many", "sigmoid"])
def test_a_small_step_in_the_scores_is_a_small_step(kind):
    asked = question(kind, seed=5)
    given = asked.options["scores"]
    scaled = [
        given * factor if kind != "sigmoid" else 0.5 + (given - 0.5) * factor
        for factor in np.linspace(0.3, 1, 24)
    ]
    labels = [asked.but(scores=each).of_arrays().labels for each in scaled]
    assert np.mean(np.diff(labels, axis=0) != 0, axis=(1, 2)).max() < 0.01


@pytest.mark.parametrize("soft", [False, True])
def test_one_more_column_is_a_small_step(soft):
    """Through sizes at which the object network's crop grows."""
    image, _, rough = scene(7)
    given = logits_of(np.uint8(rough == 1), 2) if soft else rough == 1
    marginals = [
        lsm_seg.segment(image[:50, :width], given[:50, :width]).marginals[:, :50] for width in range(52, 86)
    ]
    assert np.abs(np.diff(marginals, axis=0)).mean(axis=(1, 2, 3)).max() < 0.006


@pytest.mark.parametrize("kind", [*DENSE, "multilabel", "ids", *CUTS])
def test_a_label_is_the_likeliest_class_of_the_marginals(kind):
    result = question(kind, seed=6).of_arrays()
    labels, marginals = arrays_of(result)
    if kind == "multilabel" or kind in INSTANCES:
        masks = labels if kind == "multilabel" else np.moveaxis(result.masks, 0, -1)
        assert np.abs(marginals - 0.5)[masks != (marginals > 0.5)].max(initial=0) < 1e-6
        return
    for position, each in enumerate(result.classes):
        own = marginals[labels == each.value]
        assert (own.max(axis=-1) - own[:, position]).max(initial=0) < 1e-6


@pytest.mark.parametrize("seed", range(16))
def test_merged_classes_and_screened_pixels_change_nothing(seed):
    """With a further term, however weak, every class and pixel is solved for."""
    random, (image, numbers) = np.random.default_rng(seed), squares(24, seed)
    count, used = random.choice([21, 40, 150]), random.choice([2, 5, 16])
    top = (2.5 / count, 0.18, 0.4, 0.7, 0.97)[seed % 5]
    truth = random.permutation(count)[numbers % used]
    scores = np.where(np.eye(count)[truth], top, (1 - top) / (count - 1))
    quick = lsm_seg.segment(image, scores)
    full = lsm_seg.segment(image, scores, terms=lsm_seg.Potts([[0, 1]], 1e-9))
    assert np.mean(quick.labels == truth) > 0.95 and np.mean(quick.labels == full.labels) > 0.995
    np.testing.assert_array_equal(quick.marginals.argmax(axis=-1), quick.labels)
    # Pinsker's inequality turns a gap of `tol` into this distance.
    assert np.abs(quick.marginals - full.marginals).sum(axis=-1).mean() < (2 * 1e-3) ** 0.5


@pytest.mark.parametrize("seed", range(24))
def test_the_axis_of_the_classes_is_found_or_asked_for(seed):
    random = np.random.default_rng(seed)
    shape, count = random.integers(100, 400, 2), random.choice([2, 3, 21, 59, 150])
    grid = shape // random.choice([4, 8, 11, 16]) if seed % 3 else random.integers(12, 64, 2)
    logits = random.normal(size=(count, *grid))
    try:
        result = lsm_seg.segment(
            np.zeros(shape, np.uint8),
            logits if seed % 2 else logits.transpose(1, 2, 0),
            "logit",
            "unary",
            fit="stretch",
        )
    except lsm_seg.InputError as error:
        assert "layout" in str(error)
    else:
        assert result.marginals.shape[-1] == count
