import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

from lsm_seg.data.classes import MSRC_CLASSES, Classes
from lsm_seg.data.energies import given_energy, given_probabilities
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.formats import registry
from tests.scenes import probabilities, read_scores, refused, scene

_, TRUTH, LOGITS = scene()
P = np.round(probabilities(LOGITS), 3)
BOX = TRUTH == 2


def write_c_unary(path):
    keys, rows = np.unique(np.rint(P * 1000).reshape(-1, 3), axis=0, return_inverse=True)
    header = struct.pack(">4If", 64, 48, 3, len(keys), 0.001)
    path.write_bytes(header + keys.astype(">i4").tobytes() + rows.astype(">u4").tobytes())


FILES = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(P)),
    "a.npz": lambda path: np.savez_compressed(path, scores=P, names=["a", "b", "c"]),
    "a.mat": lambda path: savemat(path, {"scores": P, "version": 2}),
    "a.tif": lambda path: tifffile.imwrite(path, P, photometric="rgb"),
    "lzw.tif": lambda path: tifffile.imwrite(
        path, P.astype(np.float32), photometric="rgb", compression="lzw", predictor=True
    ),
    "pages.TIFF": lambda path: tifffile.imwrite(path, P.transpose(2, 0, 1), photometric="minisblack"),
    "a.unary": lambda path: path.write_bytes(struct.pack(">3I", 64, 48, 3) + P.astype(">f4").tobytes()),
    "a.c_unary": write_c_unary,
}


def read(path, key=None, **options):
    return read_scores(path, TRUTH.shape, ScoreOptions(**options), key)


def stored_shape(path):
    return registry.look(path, "scores or a mask").shape


def read_mask(tmp_path, picture, name="mask.png", **options):
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(tmp_path / name)
    return read(tmp_path / name, **options)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_scores_and_notices_a_cut(tmp_path, name):
    FILES[name](path := tmp_path / name)
    np.testing.assert_allclose(given_probabilities(read(path)), P, atol=1.1e-3)
    assert sorted(stored_shape(path)) == [3, 48, 64]
    for length in (path.stat().st_size // 2, 7, 0):
        path.write_bytes(path.read_bytes()[:length])
        with refused(name):
            read(path)


def test_real_textonboost_scores_are_probabilities_of_the_msrc_classes(msrc):
    scores = read_scores(msrc / "TextonBoost" / "2_14_s.c_unary", (320, 213), ScoreOptions())
    assert (scores.kind, scores.classes) == ("probability", MSRC_CLASSES)
    assert scores.classes.names[given_energy(scores).sum(axis=(0, 1)).argmin()] == "tree"


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", logits=LOGITS, features=-LOGITS)
    with refused("logits, features.*--unary-key"):
        read(tmp_path / "a.npz")
    np.testing.assert_array_equal(read(tmp_path / "a.npz", "logits").values, LOGITS)


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((48, 64), {}, object))
    for look in (read, stored_shape):
        with refused("a.npy.*pickle"):
            look(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "mask", "values", "tolerance"),
    [
        ("a.png", BOX.astype(np.uint8), (0, 1), 1e-6),
        ("a.png", BOX * np.uint8(255), (0, 255), 1e-6),
        ("a.png", BOX, (0, 255), 1e-6),
        ("a.tif", BOX.astype(np.float32), (0, 1), 1e-6),
        ("a.png", BOX * np.uint16(65535), (0, 65535), 1e-6),
        ("a.webp", BOX * np.uint8(255), (0, 255), 0.08),
        ("a.jpg", BOX * np.uint8(255), (0, 255), 0.08),
        ("a.jpg", np.dstack([BOX * np.uint8(255)] * 3), (0, 255), 0.08),
    ],
)
def test_binary_masks(tmp_path, name, mask, values, tolerance):
    scores = read_mask(tmp_path, mask, name, confidence=0.9)
    assert scores.classes.values == values
    np.testing.assert_allclose(given_probabilities(scores)[..., 1], np.where(BOX, 0.9, 0.1), atol=tolerance)


@pytest.mark.parametrize("blur", [0.5, 1, 5])
def test_soft_masks_shade_between_two_classes(tmp_path, blur):
    grey = gaussian_filter(BOX * 255.0, blur).round().astype(np.uint8)
    np.testing.assert_allclose(
        given_probabilities(read_mask(tmp_path, grey))[..., 1], 0.3 + 0.4 * grey / 255, atol=1e-5
    )
    np.testing.assert_allclose(
        given_probabilities(read_mask(tmp_path, grey, kind="probability"))[..., 1], grey / 255, atol=1e-5
    )


def test_many_grey_areas_are_classes(tmp_path):
    stripes = np.tile(np.arange(0, 256, 32, dtype=np.uint8).repeat(8), (48, 1))
    assert read_mask(tmp_path, stripes).classes.values == tuple(range(0, 256, 32))


@pytest.mark.parametrize("colours", [[[0, 0, 0], [255, 0, 0], [0, 0, 255]], [[0] * 3, [127] * 3, [254] * 3]])
def test_the_blends_of_a_smoothed_mask_do_not_become_classes(tmp_path, colours):
    smoothed = gaussian_filter(np.array(colours, np.uint8)[TRUTH], (0.7, 0.7, 0))
    with refused("looks smoothed.*kind=.labels"):
        read_mask(tmp_path, smoothed)
    assert len(read_mask(tmp_path, smoothed, kind="labels").classes) > 10
    assert len(read_mask(tmp_path, np.array(colours, np.uint8)[LOGITS.argmax(-1)]).classes) == 3


def test_scribbles_say_nothing_where_they_are_unknown(tmp_path):
    scribbles = np.zeros_like(TRUTH)
    scribbles[2], scribbles[40] = 5, 9
    assert read_mask(tmp_path, scribbles).classes.values == (0, 5, 9)
    layer = np.array([[0, 0, 0, 0], [0, 0, 255, 255], [255, 0, 0, 255]], np.uint8)[
        np.minimum(scribbles // 4, 2)
    ]
    for scores in (read_mask(tmp_path, scribbles, unknown=(0,)), read_mask(tmp_path, layer)):
        np.testing.assert_allclose(
            given_probabilities(scores)[[2, 20, 40], 0], [[0.7, 0.3], [0.5, 0.5], [0.3, 0.7]], atol=1e-6
        )
    with refused("fewer than two classes"):
        read_mask(tmp_path, scribbles, unknown=(0, 5))


@pytest.mark.parametrize("value", [0, 1, 255])
def test_an_empty_or_full_mask_is_still_binary(tmp_path, value):
    scores = read_mask(tmp_path, np.full_like(TRUTH, value))
    assert len(scores.classes) == 2
    assert scores.classes.values[given_energy(scores)[0, 0].argmin()] == value


def test_two_names_fit_a_black_and_white_mask(tmp_path):
    classes = read_mask(tmp_path, BOX, classes=Classes.named(["rest", "box"])).classes
    assert (classes.names, classes.values) == (("rest", "box"), (0, 255))


def test_bad_masks(tmp_path):
    with refused("JPEG"):
        read_mask(tmp_path, TRUTH, "a.jpg")
    with refused("too many"):
        read_mask(tmp_path, scene()[0])
    with refused("value 10 belongs to no class.*`unknown`"):
        read_mask(tmp_path, 10 * TRUTH, classes=Classes.numbered(3))
    with refused("`confidence` must be above 0.333"):
        given_energy(read_mask(tmp_path, TRUTH, confidence=0.3))
