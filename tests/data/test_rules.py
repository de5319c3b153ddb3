"""Masks and scores as people save them: mostly a disc on a plain ground."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from lsm_seg._base.errors import InputError, one_line
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Decoded
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import ScoreOptions
from tests.scenes import read_scores, refused

SHAPE = (60, 80)
ROWS, COLUMNS = np.indices(SHAPE)
RADIUS = np.hypot(ROWS - 28, COLUMNS - 45)
DISC, RIM = RADIUS < 18, abs(RADIUS - 18) < 1.5
HARD = DISC * np.uint8(255)
BLURRED = gaussian_filter(DISC * 1.0, 1.5)
SOFT = np.rint(255 * BLURRED).astype(np.uint8)
PHOTO = np.random.default_rng(0).integers(40, 200, (*SHAPE, 3), np.uint8)
WHITE = np.full((*SHAPE, 3), 255, np.uint8)
THREE = (DISC + 2 * (COLUMNS < 10)).astype(np.uint8)


def scores_of(values, shape=SHAPE, **options):
    return interpret_scores(Decoded.of(values), shape, ScoreOptions(**options))


@pytest.fixture
def saved(tmp_path):
    def read(picture, name="mask.png", save=None, **options):
        picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
        picture.save(tmp_path / name, **save or {})
        return read_scores(tmp_path / name, SHAPE, ScoreOptions(**options))

    return read


def with_palette(values, colours=(0, 0, 0, 128, 0, 0, 0, 128, 0)):
    picture = Image.fromarray(values.astype(np.uint8))
    picture.putpalette([*colours, *[224, 224, 192] * (256 - len(colours) // 3)])
    return picture


def test_the_docs_show_the_table_of_rules():
    page = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text("utf-8")
    shown = re.findall(r"^\| `([a-z-]+)` \| .* \| .* \|$", page.split("\n## Rules\n")[1], re.MULTILINE)
    assert shown == [rule.title for rule in Rule]


@pytest.mark.parametrize(("peak", "blur"), [(254, 1.5), (254, 6), (140, 2), (30, 1), (30, 3), (8, 1)])
def test_a_soft_mask_is_white_at_its_plateau_if_that_is_faint(saved, peak, blur):
    grey = np.rint(peak * gaussian_filter(DISC * 1.0, blur)).astype(np.uint8)
    grey[28, 45] = 255
    expected = np.minimum(grey / (255 if peak > 153 else peak), 1)
    for picture in (grey, np.dstack([grey] * 3), Image.fromarray(grey).convert("P")):
        scores = saved(picture)
        assert scores.from_mask and scores.rules == (Rule.SOFT_MASK, Rule.FAINT_MASK)[: 1 + (peak < 153)]
        np.testing.assert_allclose(scores.values[..., 1], expected, atol=1e-6)
    np.testing.assert_allclose(saved(np.dstack([PHOTO, grey])).values[..., 1], expected, atol=1e-6)
    for array in (grey, grey.astype(int), grey.astype(float), np.dstack([grey] * 3)):
        np.testing.assert_allclose(scores_of(array).values[..., 1], expected, atol=1e-6)


def test_a_faint_mask_that_may_be_meant_so_is_refused(saved):
    bump = np.rint(100 * np.exp(-((RADIUS / 12) ** 2))).astype(np.uint8)
    for read, values in ((saved, bump), (scores_of, bump), (scores_of, DISC / 100), (scores_of, THREE / 100)):
        with refused("would mark nothing.*kind=.probability"):
            read(values)
    assert scores_of(DISC / 255, kind="probability").values[..., 1].max() == pytest.approx(1 / 255)
    assert scores_of(0.001 + 0.3 * BLURRED).values[..., 1].max() == pytest.approx(0.301)


@pytest.mark.parametrize("place", [np.s_[0, 0], np.s_[28, 45], np.s_[10, 44:47]])
@pytest.mark.parametrize("mask", [HARD, np.uint8(255) * (COLUMNS > 8)])
@pytest.mark.parametrize("classes", [None, Classes.named("ab")])
def test_stray_pixels_leave_a_binary_mask_binary(saved, mask, place, classes):
    spotted, expected = mask.copy(), mask.astype(int) // 255
    spotted[place], expected[place] = 1, -1
    scores = saved(spotted, classes=classes)
    assert scores.classes.values == (0, 255) and Rule.STRAYS in scores.rules
    np.testing.assert_array_equal(scores.values, expected)


def test_255_that_is_most_of_the_marks_is_void_only_around_the_others(saved):
    beside, fringed = HARD + 2 * (COLUMNS < 5).astype(np.uint8), np.where(RIM & ~DISC, 40, HARD)
    for mask in (beside, fringed):
        assert saved(mask).classes.values[-1] == 255
    seeds, strokes = np.where(RADIUS < 6, 3, HARD), np.full(SHAPE, 255, np.uint8)
    strokes[28, 40:50], strokes[3, 5:70] = 1, 0
    for mask in (seeds, strokes):
        np.testing.assert_array_equal(saved(mask).values < 0, mask == 255)


def test_a_class_file_does_not_void_the_only_object(saved):
    for mask, names in ((HARD, "abc"), (2 * DISC - 1, "ab")):
        with refused("no class has the value.*`unknown`"):
            scores_of(mask, classes=Classes.named(names))
    assert scores_of(HARD, classes=Classes.named("abc"), unknown=(255,)).values.max() == 0


def test_a_stack_of_masks_gains_a_background():
    stack = np.array([THREE == 1, THREE == 2])
    for values in (stack, stack * 1.0, np.moveaxis(stack, 0, -1) * np.uint8(255)):
        for classes in (None, Classes.named("ab"), Classes.named("-ab")):
            scores = scores_of(values, classes=classes)
            assert scores.classes.values == (0, 1, 2) and scores.classes.names[2] in "2b"
            np.testing.assert_array_equal(scores.values, THREE)
    np.testing.assert_array_equal(scores_of(np.eye(3)[THREE] * ~RIM[..., None]).values < 0, RIM)


@pytest.mark.parametrize(
    "values",
    [
        np.array([COLUMNS < 30, COLUMNS > 50]),  # a gap, or a background
        np.array([DISC, (COLUMNS < 10) | (RADIUS < 1)]),  # they overlap by a pixel
        np.array([BLURRED, gaussian_filter(1.0 * (COLUMNS < 10), 1)]),
        np.array([18 - RADIUS, 9 - COLUMNS]),
        np.array([18 - RADIUS, 12 - RADIUS, 6 - RADIUS]),  # SAM's three answers
    ],
)
def test_separate_masks_are_not_taken_for_classes(values):
    with refused('"instances"'):
        scores_of(values * 1.0)


def test_costs_with_negative_values_are_not_taken_for_logits():
    noise = np.random.default_rng(0).normal(size=(*SHAPE, 3))
    logits, two = 5 * np.eye(3)[THREE] + noise, np.dstack([1 - BLURRED, BLURRED]) + 0.01
    for costs in (-logits, -np.log(softmax(noise, -1)) - 2, -np.log(two) - 1):
        with refused("kind=.energy"):
            scores_of(costs)
    for same in (logits, logits - 20, np.log(two) + 1, np.dstack([logits, np.full(SHAPE, -1e4)])):
        assert scores_of(same).rules == (Rule.LOGITS,)


def test_painted_areas_on_a_transparent_ground_and_under_an_unset_alpha(saved):
    painted = np.array([[9, 9, 9, 0], [0, 0, 255, 255], [255, 0, 0, 255]], np.uint8)[THREE]
    np.testing.assert_array_equal(saved(painted).values, THREE)
    painted[..., 3] = 0
    assert len(saved(painted).classes) == 3


@pytest.mark.parametrize(
    "labels",
    [
        COLUMNS // 2,  # stripes
        np.maximum(COLUMNS // 4 - 4, 0),  # stripes beside a ground
        ROWS // 10 * 8 + COLUMNS // 10,  # tiles
        np.maximum(6 - RADIUS // 5, 0),  # rings
        np.random.default_rng(0).integers(0, 31, SHAPE) * DISC,  # noise
    ],
)
def test_many_small_class_numbers_are_not_shades(saved, labels):
    np.testing.assert_array_equal(saved(labels.astype(np.uint8)).values, labels)


@pytest.mark.parametrize("alpha", [HARD, SOFT])
@pytest.mark.parametrize("colours", [PHOTO, WHITE, 0 * WHITE, PHOTO[..., 0]])
def test_a_cut_outs_alpha_is_the_mask(saved, colours, alpha):
    cut_out = np.dstack([colours, alpha])
    multiplied = np.dstack([np.atleast_3d(colours) * (alpha[..., None] / 255), alpha]).astype(np.uint8)
    found = [saved(cut_out), saved(multiplied), saved(cut_out, "mask.tif")]
    for scores in [*found, scores_of(cut_out)] if colours.ndim == 3 else found:
        assert scores.rules == (Rule.ALPHA_MASK,) and scores.classes.values == (0, 255)
        np.testing.assert_allclose(given_probabilities(scores)[..., 1], 0.3 + 0.4 * alpha / 255, atol=1e-5)


def test_a_translucent_overlay_and_an_empty_cut_out(saved):
    np.testing.assert_array_equal(
        saved(np.dstack([WHITE * [1, 0, 0], DISC * 90]).astype(np.uint8)).values, DISC
    )
    assert not saved(np.dstack([PHOTO, 0 * HARD])).values.any()


@pytest.mark.parametrize("name", ["mask.png", "mask.gif"])
@pytest.mark.parametrize("picture", [with_palette, Image.fromarray])
def test_a_transparent_value_is_the_background_of_areas_but_not_of_strokes(saved, picture, name):
    save = {"transparency": 0, "optimize": False}
    strokes = THREE * (ROWS // 2 == 14)
    np.testing.assert_array_equal(saved(picture(THREE), name, save).values, THREE)
    np.testing.assert_array_equal(saved(picture(strokes), name, save).values, strokes.astype(int) - 1)
    binary = saved(picture(DISC.astype(np.uint8)), name, save)
    assert binary.classes.values == (0, 1)
    np.testing.assert_array_equal(binary.values, DISC)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ((0, 1), (0, 1)),
        ((0, 15), (0, 15)),
        (range(21), range(21)),
        ((0, 2, 140), (0, 2, 140)),
        ((0,), (0, 255)),
        ((0, 128), (0, 128, 255)),
        ((0, 85, 170), (0, 85, 170, 255)),
    ],
)
def test_255_is_void_beside_class_numbers(saved, values, classes):
    mask = np.where(RIM, 255, np.take(values, COLUMNS * len(values) // 80)).astype(np.uint8)
    for scores in (saved(mask), saved(with_palette(mask, range(255))), scores_of(mask.astype(int))):
        assert scores.classes.values == tuple(classes)
        np.testing.assert_array_equal(scores.values < 0, RIM & (255 not in classes))
        assert (Rule.VOID in scores.rules) == (255 not in classes)


def test_the_class_file_says_what_255_is(saved):
    mask, named = np.where(RIM, 255, DISC).astype(np.uint8), Classes.named("abc")
    np.testing.assert_array_equal(saved(mask, classes=named).values, np.where(RIM, -1, DISC))
    np.testing.assert_array_equal(saved(mask, classes=Classes.named("ab")).values, np.where(RIM, -1, DISC))
    own = Classes(named.names, named.colours, (0, 1, 255))
    np.testing.assert_array_equal(saved(mask, classes=own).values, np.where(RIM, 2, DISC))
    np.testing.assert_array_equal(saved(with_palette(HARD), classes=Classes.named("ab")).values, DISC)


@pytest.mark.parametrize(
    ("values", "labels", "rule"),
    [
        (np.dstack([HARD] * 3), DISC, Rule.EQUAL_CHANNELS),
        (np.dstack([THREE] * 3), THREE, Rule.EQUAL_CHANNELS),
        (np.dstack([0 * HARD] * 3), 0 * HARD, Rule.EQUAL_CHANNELS),
        (np.eye(4)[THREE], THREE, Rule.ONE_HOT),
        (np.eye(3, dtype=bool)[THREE].transpose(2, 0, 1), THREE, Rule.ONE_HOT),
        (np.eye(2, dtype=np.uint8)[DISC * 1] * np.uint8(255), DISC, Rule.ONE_HOT),
    ],
)
def test_arrays_with_channels_that_are_masks(values, labels, rule):
    scores = scores_of(values)
    assert (scores.kind, scores.rules[0]) == ("labels", rule)
    np.testing.assert_array_equal(scores.values, labels)


def test_a_multi_picture_jpeg_is_a_jpeg(saved):
    save = {"format": "MPO", "save_all": True, "append_images": [Image.fromarray(~HARD)]}
    np.testing.assert_allclose(saved(HARD, "mask.jpg", save).values[..., 1], DISC, atol=0.25)
    with refused("JPEG"):
        saved(THREE, "mask.jpg", save)


def test_a_planar_colour_mask_and_a_deep_one(tmp_path):
    painted = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)[THREE]
    tifffile.imwrite(
        tmp_path / "a.tif", painted.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([THREE] * 3).astype(np.uint16))
    for name in ("a.tif", "a.png"):
        np.testing.assert_array_equal(read_scores(tmp_path / name, SHAPE, ScoreOptions()).values, THREE)


def test_an_overshot_sigmoid_no_object_and_percentages():
    assert scores_of(BLURRED * 1.1 - 0.05).rules == (Rule.SIGMOID,)
    assert given_probabilities(scores_of(np.full((1, 15, 20), -1024.0)))[..., 1].max() < 1e-20
    assert given_probabilities(scores_of(-3 - RADIUS))[..., 1] == pytest.approx(
        1 / (1 + np.exp(3 + RADIUS)), abs=1e-6
    )
    for dtype in (np.uint8, int):
        scores = scores_of(np.where(DISC, 90, 5).astype(dtype), kind="probability")
        np.testing.assert_allclose(scores.values[..., 1], np.where(DISC, 0.9, 0.05), atol=1e-6)


@pytest.mark.parametrize(
    ("fit", "grid", "scale", "corner"),
    [
        ("stretch", (32, 32), (32 / 60, 32 / 80), (0, 0)),
        ("pad", (256, 256), (3.2, 3.2), (0, 0)),
        ("pad", (30, 30), (0.375, 0.375), (0, 0)),
        ("pad", (64, 96), (1, 1), (0, 0)),
        ("letterbox", (30, 30), (0.375, 0.375), (3.75, 0)),
        ("letterbox", (40, 40), (0.5, 0.5), (5, 0)),
        ("letterbox", (60, 97), (1, 1), (0, 8)),
    ],
)
def test_each_fit_puts_the_scores_back_on_their_pixels(fit, grid, scale, corner):
    """The logits are the image's own coordinates, which linear interpolation must return."""
    rows, columns = ((np.indices(grid).T + 0.5 - corner) / scale - 0.5).T
    for values in (np.stack([rows, columns, -rows]), np.dstack([rows, columns, -rows])):
        found = scores_of(values, kind="logit", fit=fit).upsampled().values
        np.testing.assert_allclose(found[2:-2, 2:-2, :2], np.dstack([ROWS, COLUMNS])[2:-2, 2:-2], atol=1e-3)
    mask = scores_of(np.hypot(rows - 28, columns - 45) < 18, fit=fit)
    assert np.mean(mask.best_labels() == DISC) > 0.98


def test_square_maps_are_not_called_transposed():
    with refused("`fit=.stretch"):
        scores_of(np.random.default_rng(0).random((20, 14, 14)), (375, 500))


def test_activation_maps():
    maps = np.stack([np.maximum(30 - RADIUS, -1) * 7, 0.01 * (COLUMNS < 10), 5.0 * (ROWS > 50)])
    expected = np.where(COLUMNS < 10, 2, RADIUS < 17.7)
    for values, present in ((maps, (1, 2)), (maps, ("disc", "left")), (maps[1::-1], (2, 1))):
        classes = Classes.named(["background", "disc", "left", "low"])
        scores = scores_of(values, background_threshold=0.41, present=present, classes=classes)
        np.testing.assert_array_equal(scores.best_labels(), expected)
        assert scores.values.shape[-1] == 4 and scores.values[..., 3].max() == 0
    assert scores_of(maps, background_threshold=0.4).best_labels()[55, 40] == 3
    assert scores_of(maps, background_threshold=0.4, classes=Classes.named("abc")).classes.values == (
        0,
        1,
        2,
        3,
    )
    assert scores_of(maps[:2], background_threshold=0.4, present=(8, 15)).classes.values == (0, 8, 15)
    with refused("`present` lists cat"):
        scores_of(maps, background_threshold=0.4, present=("cat",))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: softmax(x, -1), lambda x: -np.log(softmax(x, -1))])
def test_classes_that_are_not_present_have_no_chance(form):
    logits = np.random.default_rng(0).normal(size=(*SHAPE, 3))
    found = given_probabilities(scores_of(form(logits), present=(0, 2)))
    np.testing.assert_allclose(found, softmax(logits + np.array([0, -np.inf, 0]), -1), atol=1e-5)


def test_confidence_for_each_pixel(saved):
    confidence = np.where(COLUMNS < 40, 0.9, np.where(ROWS < 30, 0.1, np.nan))
    for mask in (THREE, THREE[::2, ::2]):
        scores = scores_of(mask, confidence=confidence)
        found = given_probabilities(scores)
        np.testing.assert_allclose(
            found[:, :40], given_probabilities(scores_of(mask, confidence=0.9))[:, :40], 1e-5
        )
        np.testing.assert_allclose(found[:, 40:], 1 / 3, atol=1e-6)
        np.testing.assert_allclose(
            given_probabilities(scores.window(np.s_[5:50, 30:60])), found[5:50, 30:60], 1e-5
        )
    soft = saved(SOFT, confidence=np.full((30, 40), 204, np.uint8))
    np.testing.assert_allclose(given_probabilities(soft)[..., 1], 0.2 + 0.6 * SOFT / 255, atol=1e-5)
    for bad, message in ((confidence.T, "a number for each pixel"), (confidence + 1, "between 0 and 1")):
        with refused(message):
            scores_of(THREE, confidence=bad)


@pytest.mark.parametrize("values", [BLURRED, BLURRED - 0.5, DISC * 1.0, np.dstack([1 - BLURRED, BLURRED])])
def test_scores_without_data_say_nothing(tmp_path, values):
    gap = np.broadcast_to((COLUMNS > 60).reshape(SHAPE + (1,) * (values.ndim - 2)), values.shape)
    tags = [(42113, "s", 0, "-9999", True)]
    tifffile.imwrite(
        tmp_path / "a.tif", np.where(gap, -9999, values), extratags=tags, photometric="minisblack"
    )
    expected = np.where(COLUMNS[..., None] > 60, 0.5, given_probabilities(scores_of(values)))
    for scores in (
        scores_of(np.where(gap, np.nan, values)),
        scores_of(np.ma.array(values, mask=gap)),
        read_scores(tmp_path / "a.tif", SHAPE, ScoreOptions()),
    ):
        np.testing.assert_array_equal(scores.valid, COLUMNS <= 60)
        np.testing.assert_allclose(given_probabilities(scores), expected, atol=1e-6)


@pytest.mark.parametrize("values", [SOFT, THREE * 7, np.dstack([PHOTO, SOFT]), np.eye(3)[THREE]])
def test_a_part_is_read_as_the_whole_was(values):
    whole = scores_of(values)
    part = interpret_scores(Decoded.of(values[:8, 70:]), (8, 10), ScoreOptions(), whole.reading)
    assert part.classes == whole.classes
    np.testing.assert_array_equal(part.values, whole.values[:8, 70:])


def test_errors_name_arguments_in_python_and_flags_in_a_command():
    with pytest.raises(InputError) as caught:
        scores_of(PHOTO / 255)
    assert "--" not in str(caught.value) and 'kind="probability"' in str(caught.value)
    assert re.search("--unary-kind probability.* --background-threshold for", one_line(caught.value))
