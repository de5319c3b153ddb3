import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coding
from scipy.ndimage import center_of_mass, gaussian_filter

from lsm_seg import InputError
from lsm_seg.data.cropped_masks import Box, CroppedMask, whole
from lsm_seg.formats.coco import CocoFile
from lsm_seg.formats.labelme import LabelmeAnnotations
from lsm_seg.formats.yolo import YoloAnnotations
from tests.scenes import iou

# pycocotools warns of its own use of numpy.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
SHAPE = (60, 80)
SQUARE = [10, 10, 30, 10, 30, 20, 10, 20]


def shapes():
    rows, columns = np.indices(SHAPE)
    radius = np.hypot(rows - 30, columns - 40)
    yield (radius < 25) & ((radius > 15) | (radius < 6))  # A ring with an island in its hole.
    yield (rows == 5) & (columns == 7)
    yield rows == columns
    yield (rows == 59) & (columns > 20)
    yield np.ones(SHAPE, bool)
    for seed in range(6):
        yield gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1 + seed) > 0


def dense(patch):
    return patch.within(whole(SHAPE))


def coco_sheet(rle=False, **entry):
    content = {"images": [{"id": 1}], "annotations": [{"image_id": "1", **entry}]}
    return CocoFile(content, Path("set.json")).sheet("1", rle)


def coco_mask(segmentation):
    if isinstance(segmentation, list):
        return coding.decode(coding.merge(coding.frPyObjects(segmentation, *SHAPE))) > 0
    plain = isinstance(segmentation["counts"], list)
    return coding.decode(coding.frPyObjects(segmentation, *SHAPE) if plain else segmentation) > 0


def labelme_mask(entry):
    canvas = Image.new("L", SHAPE[::-1])
    ImageDraw.Draw(canvas).polygon([tuple(point) for point in entry["points"]], outline=1, fill=1)
    return np.asarray(canvas) > 0


@pytest.mark.parametrize("mask", list(shapes()))
def test_coco_polygons_give_the_mask_back_holes_and_all(mask):
    [change] = coco_sheet(segmentation=[SQUARE]).revised({0: CroppedMask.of(mask)}, SHAPE)
    back = coco_mask(change["segmentation"])
    rle = coding.encode(np.asfortranarray(back))
    assert iou(back, mask) >= 0.995
    assert (change["area"], change["bbox"]) == (coding.area(rle), coding.toBbox(rle).tolist())
    assert np.array_equal(dense(coco_sheet(**change).rough(0, SHAPE)), back)


@pytest.mark.parametrize("mask", list(shapes()))
def test_each_kind_of_rle_comes_back_as_it_came(mask):
    for counts in ([0, 4800], "0Pf4"):
        [change] = coco_sheet(segmentation={"size": [60, 80], "counts": counts}).revised(
            {0: CroppedMask.of(mask)}, SHAPE
        )
        assert type(change["segmentation"]["counts"]) is type(counts)
        assert np.array_equal(coco_mask(change["segmentation"]), mask)
        assert np.array_equal(dense(coco_sheet(**change).rough(0, SHAPE)), mask)


def test_a_polygon_does_not_drift_in_any_tool(tmp_path):
    rows, columns = np.indices(SHAPE)
    radius = np.hypot(rows - 30.3, columns - 40.6)
    ring = (radius < 25) & (radius > 8)
    masks = {0: CroppedMask.of(ring)}
    (tmp_path / "a.txt").write_text("3 0.1 0.1 0.5 0.1 0.5 0.5 0.93\n")
    category, *words, confidence = YoloAnnotations(tmp_path / "a.txt").revised(masks, SHAPE).split()
    points = np.array(words, float).reshape(-1, 2) * SHAPE[::-1]
    drawn = LabelmeAnnotations({"shapes": [{"points": [[1, 1], [9, 1], [9, 9]]}]}).revised(masks, SHAPE)
    assert (category, confidence) == ("3", "0.93")
    for back in (
        coco_mask([points.ravel().tolist()]),
        cv2.fillPoly(np.zeros(SHAPE, np.uint8), [points.astype(np.int32)], 1) > 0,
        labelme_mask(drawn["shapes"][0]),
    ):
        assert iou(back, ring) > 0.97
        assert np.allclose(center_of_mass(back), center_of_mass(ring), atol=0.15)


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"segmentation": [[1, 2, 3, 4]]}, "2 of the 3 points"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "not pairs"),
        ({"segmentation": [[1, 2, 3, 4, 5, float("nan")]]}, "not a number"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "far outside"),
        ({"segmentation": "outline"}, "neither polygons nor RLE"),
        ({"segmentation": {"size": [80, 60], "counts": [4800]}}, "size"),
        ({"segmentation": {"size": [60, 80], "counts": [5, 5]}}, "do not add up"),
        ({"segmentation": {"size": [60, 80], "counts": "55"}}, "do not add up"),
        ({"segmentation": []}, "neither a segmentation nor a bbox"),
        ({"bbox": [90, 5, 10, 10]}, "no pixel"),
    ],
)
def test_a_bad_coco_annotation_names_its_fault(entry, fault):
    with pytest.raises(InputError, match=fault):
        coco_sheet(**entry).rough(0, SHAPE)


def test_boxes_of_each_format(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf0 0.25 0.25 0.25 0.25 0.9\r\n\r\n0 20 15 20 15\r\n")
    yolo = YoloAnnotations(tmp_path / "a.txt")
    labelme = LabelmeAnnotations({"shapes": [{"shape_type": "rectangle", "points": [[30, 22.5], [10, 7.5]]}]})
    for sheet in (yolo, labelme, coco_sheet(bbox=[10, 7.5, 20, 15], segmentation=[])):
        assert sheet.rough(0, SHAPE) == Box(10, 7.5, 30, 22.5)
    assert yolo.titles == [("line 1", "0"), ("line 3", "0")]
    with pytest.raises(InputError, match="from 0 to 1"):
        yolo.rough(1, SHAPE)


def test_labelme_groups_circles_and_masks():
    def polygon(left):
        points = [[left, 10], [left + 9, 10], [left + 9, 19], [left, 19]]
        return {"label": "car", "group_id": 4, "points": points, "flags": {"parked": True}}

    stored = io.BytesIO()
    Image.fromarray(np.ones((3, 4), np.uint8)).save(stored, "PNG")
    entries = [
        polygon(10),
        {"label": "car", "group_id": 4, "shape_type": "rectangle", "points": [[10, 10], [50, 20]]},
        polygon(40),
        {"label": "tip", "shape_type": "point", "points": [[3, 3]]},
        {"label": "ball", "shape_type": "circle", "points": [[40, 40], [46, 48]]},
        {
            "shape_type": "mask",
            "points": [[2, 5], [5, 7]],
            "mask": base64.b64encode(stored.getvalue()).decode(),
        },
    ]
    sheet = LabelmeAnnotations({"shapes": entries})
    assert [title.name for title in sheet.titles] == ["shape 1+3", "shape 5", "shape 6"]
    rough = [dense(sheet.rough(index, SHAPE)) for index in range(3)]
    assert np.array_equal(rough[0], labelme_mask(entries[0]) | labelme_mask(entries[2]))
    assert rough[1].sum() == pytest.approx(np.pi * 10.5**2, rel=0.03)
    assert rough[2][5:8, 2:6].all() and rough[2].sum() == 12

    moved = [np.roll(mask, 2, axis=1) for mask in rough]
    content = json.loads(json.dumps(sheet.revised(dict(enumerate(map(CroppedMask.of, moved))), SHAPE)))
    again = LabelmeAnnotations(content)
    assert all(iou(dense(again.rough(index, SHAPE)), moved[index]) >= 0.995 for index in range(3))
    assert [content["shapes"][index] for index in (1, 3)] == [entries[1], entries[3]]
    assert [entry.get("shape_type") for entry in content["shapes"][4:]] == ["polygon", "mask"]
    assert content["shapes"][2]["flags"] == {"parked": True}
