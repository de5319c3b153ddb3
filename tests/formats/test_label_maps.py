import numpy as np
import pytest
from PIL import Image

from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.label_maps import label_values
from lsm_seg.formats.load import read_label_map
from tests.scenes import refused, scene

TRUTH = scene()[1]
CLASSES = Classes(("sky", "grass", "box"), ((0, 0, 200), (0, 200, 0), (200, 0, 0)), (0, 7, 30))
PAINTED = Image.fromarray(np.array(CLASSES.colours, np.uint8)[TRUTH])
VALUES = np.array(CLASSES.values, np.uint8)[TRUTH]


def label_picture(labels, classes):
    picture, palette = Image.fromarray(label_values(labels, classes)), np.zeros((65536, 3), np.uint8)
    if picture.mode == "L":
        palette[list(classes.values)] = classes.colours
        picture.putpalette(palette[:256].tobytes())
    return picture


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("palette.png", label_picture(TRUTH, CLASSES)),
        ("palette.tif", label_picture(TRUTH, CLASSES)),
        ("optimised palette.png", PAINTED.quantize(3)),
        ("colour.bmp", PAINTED),
        ("colour.tif", PAINTED),
        ("grey.png", Image.fromarray(VALUES)),
        ("grey as colour.png", Image.fromarray(VALUES).convert("RGB")),
        ("deep.png", Image.fromarray(VALUES.astype(np.uint16))),
    ],
)
def test_every_encoding_gives_the_same_labels(tmp_path, name, picture):
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(read_label_map(tmp_path / name, CLASSES).labels, TRUTH)


@pytest.mark.parametrize("values", [(0, 7, 30), (1, 300, 65535)])
def test_values_survive_a_round_trip(tmp_path, values):
    label_picture(TRUTH, Classes(CLASSES.names, CLASSES.colours, values)).save(tmp_path / "a.png")
    found = read_label_map(tmp_path / "a.png")
    assert found.classes.values == values
    np.testing.assert_array_equal(found.labels, TRUTH)


@pytest.mark.parametrize("void", [7, (0, 200, 0)])
def test_void_by_value_or_colour(tmp_path, void):
    label_picture(TRUTH, CLASSES).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_label_map(tmp_path / "a.png", CLASSES, [void]).labels < 0, TRUTH == 1)


def test_strangers_are_named(tmp_path):
    PAINTED.save(tmp_path / "colour.png")
    Image.fromarray(VALUES).save(tmp_path / "grey.png")
    with refused(r"colour.png: the colour \(0, 0, 200\)"):
        read_label_map(tmp_path / "colour.png", Classes.numbered(3))
    with refused("grey.png: the value 7"):
        read_label_map(tmp_path / "grey.png", Classes.numbered(3))
