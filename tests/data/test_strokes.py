import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lsm_seg.data.interpret.scribbles import interpret_scribbles
from lsm_seg.formats.pictures import decode_picture
from tests.cutouts import things
from tests.scenes import refused

PHOTO = things()[0]
LINES = {1: [(22, 34), (40, 30)], 0: [(6, 6), (90, 6), (90, 64)]}


def layer(object_paint, ground_paint):
    """Strokes with soft rims on a transparent layer."""
    large = Image.new("RGBA", (96 * 4, 72 * 4))
    for label, paint in ((1, object_paint), (0, ground_paint)):
        ImageDraw.Draw(large).line([(4 * x, 4 * y) for x, y in LINES[label]], paint, width=18)
    return large.resize((96, 72), Image.Resampling.BOX)


def over(ground, strokes):
    return Image.alpha_composite(ground.convert("RGBA"), strokes).convert("RGB")


def read(picture, kind="PNG"):
    picture.save(file := io.BytesIO(), kind)
    return interpret_scribbles(decode_picture(Image.open(file)), PHOTO)


@pytest.mark.parametrize("paints", [("lime", "red"), ("blue", "lime"), ("white", "black")])
@pytest.mark.parametrize("saved", ["layer", "palette", "photograph", "jpeg", "grey ground"])
def test_painted_strokes_however_they_are_saved(paints, saved):
    strokes = layer(*paints)
    painted = over(Image.fromarray(PHOTO), strokes)
    picture = {"layer": strokes, "palette": strokes.quantize(), "photograph": painted, "jpeg": painted}.get(
        saved
    )
    marks = read(
        picture or over(Image.new("RGB", (96, 72), "#806080"), strokes), "JPEG" if saved == "jpeg" else "PNG"
    )
    assert (marks[32, 31], marks[6, 50], marks[40, 90]) == (1, 0, 0)
    assert set(np.unique(marks)) == {-1, 0, 1}
    assert (marks[np.asarray(strokes)[..., 3] == 0] == -1).all()


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_class_numbers(mode):
    marks = np.full((72, 96), 255, np.uint8)
    marks[5], marks[30, 20:40], marks[30, 70:80] = 0, 1, 2
    np.testing.assert_array_equal(
        read(Image.fromarray(marks).convert(mode)), np.where(marks == 255, -1, marks.astype(int))
    )


def test_what_is_no_scribble_is_refused():
    with refused("mark nothing"):
        read(Image.fromarray(PHOTO))
    with refused("neither strokes"):
        read(Image.fromarray(np.random.default_rng(0).integers(0, 256, PHOTO.shape, np.uint8)))
    with refused("must be 255"):
        read(Image.fromarray(np.eye(72, 96, dtype=np.uint8)))
