import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coding
from pycocotools.coco import COCO
from scipy.ndimage import center_of_mass, gaussian_filter

from lsm_seg import InputError
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.windows import whole
from lsm_seg.formats.annotations import marks_on
from lsm_seg.formats.coco import CocoFile, SamAnnotations, is_coco, is_sam
from lsm_seg.formats.geojson import GeoJsonAnnotations
from lsm_seg.formats.labelme import LabelmeAnnotations
from lsm_seg.formats.polygons import OutlinedMask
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
    return CocoFile(content, Path("set.json")).of_image("1", rle)


def exact(mask):
    return OutlinedMask(**vars(CroppedMask.of(mask)), simplify=0.3)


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
    [change] = coco_sheet(segmentation=[SQUARE]).revised({0: exact(mask)}, SHAPE)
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
    masks = {0: exact(ring)}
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
        ({"segmentation": [[1, 2, 3, 4, 5, 10**400]]}, "not pairs"),
        ({"segmentation": {"size": [60, 80], "counts": "o" * 10**7}}, "malformed"),
        ({"segmentation": {"size": [60, 80], "counts": [0.0, 10**400]}}, "do not add up"),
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
    assert [title.name for title in sheet.titles] == ["shape 1+3", "shape 4", "shape 5", "shape 6"]
    areas = (0, 2, 3)
    rough = [dense(sheet.rough(index, SHAPE)) for index in areas]
    assert np.array_equal(rough[0], labelme_mask(entries[0]) | labelme_mask(entries[2]))
    assert rough[1].sum() == pytest.approx(np.pi * 10.5**2, rel=0.03)
    assert rough[2][5:8, 2:6].all() and rough[2].sum() == 12

    moved = [np.roll(mask, 2, axis=1) for mask in rough]
    content = json.loads(json.dumps(sheet.revised(dict(zip(areas, map(exact, moved), strict=True)), SHAPE)))
    again = LabelmeAnnotations(content)
    assert all(iou(dense(again.rough(index, SHAPE)), moved[n]) >= 0.995 for n, index in enumerate(areas))
    assert [content["shapes"][index] for index in (1, 3)] == [entries[1], entries[3]]
    assert [entry.get("shape_type") for entry in content["shapes"][4:]] == ["polygon", "mask"]
    assert content["shapes"][2]["flags"] == {"parked": True}


DISC = np.hypot(*(np.indices(SHAPE) - np.array([30, 40])[:, None, None])) < 12
DISC_RLE = {"size": list(SHAPE), "counts": coding.encode(np.asfortranarray(DISC))["counts"].decode()}
MOVED = {0: CroppedMask.of(np.roll(DISC, 3, axis=1)[:, :50])}


def yolo(tmp_path, *rows):
    (tmp_path / "a.txt").write_text("".join(" ".join(f"{v:g}" for v in (0, *row)) + "\n" for row in rows))
    return YoloAnnotations(tmp_path / "a.txt")


def random_box(random):
    size = random.uniform(0.1, 0.6, 2)
    return random.uniform(size / 2, 1 - size / 2), size


@pytest.mark.parametrize("count", [4, 17])
@pytest.mark.parametrize("third", [None, "visibility", "confidence"])
@pytest.mark.parametrize("tail", [(), (0.9,), (0.9, 7)])
def test_yolo_poses_are_left_alone(tmp_path, count, third, tail):
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        centre, size = random_box(random)
        points = centre + random.uniform(-0.5, 0.5, (count, 2)) * size
        if third:
            extra = random.integers(0, 3, count) if third == "visibility" else random.random(count)
            points = np.column_stack([points * (extra > 0)[:, None], extra])
        found.append(yolo(tmp_path, [*centre, *size, *points.ravel(), *tail]).other_task)
    assert found.count("poses") >= 38


def test_yolo_outlines_are_not_taken_for_poses_or_tracks(tmp_path):
    random = np.random.default_rng(0)
    for count in random.integers(5, 60, 400):
        centre, size = random_box(random)
        angles = (np.arange(count) + random.uniform(0, 0.8, count)) * 2 * np.pi / count + random.uniform(0, 7)
        radii = random.uniform(0.35, 0.5, (count, 1)) * size
        points = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])
        assert isinstance(yolo(tmp_path, points.ravel()).rough(0, SHAPE), CroppedMask)
    edge = yolo(tmp_path, [0.25, 0.5, 0.5, 0.25, 0.75, 0.5, 0.75, 1, 0.25, 1])
    assert dense(edge.rough(0, SHAPE))[-1, 20:60].all()


@pytest.mark.parametrize("tail", [(), (0.8,), (0.8, 1), (12,)])
def test_yolo_oriented_boxes_are_left_alone(tmp_path, tail):
    corners = cv2.boxPoints(((40, 20), (30, 12), 25)) / SHAPE[::-1]
    labels = yolo(tmp_path, [*corners.ravel(), *tail])
    marks, faults, left_alone = marks_on(labels, SHAPE)
    assert (marks, faults) == ({}, {}) and "oriented boxes" in left_alone[0]
    assert labels.revised({}, SHAPE) == (tmp_path / "a.txt").read_text()


@pytest.mark.parametrize("tail", [(1,), (2,), (0.93, 1), (0.93, 2), (0.93, 417)])
@pytest.mark.parametrize(
    "body", [[0.5, 0.5, 0.3, 0.4], [0.5, 0.3, 0.35, 0.5, 0.5, 0.7, 0.65, 0.5, 0.55, 0.3]]
)
def test_a_yolo_track_keeps_its_confidence_and_id(tmp_path, body, tail):
    plain = yolo(tmp_path, body)
    rough, expected = plain.rough(0, SHAPE), plain.revised(MOVED, SHAPE).split()
    tracked = yolo(tmp_path, [*body, *tail])
    found = tracked.rough(0, SHAPE)
    assert found == rough if isinstance(rough, Box) else found.iou(rough) == 1
    assert tracked.revised(MOVED, SHAPE).split() == [*expected, *map(str, tail)]


def test_a_yolo_box_without_a_mask_becomes_its_corners(tmp_path):
    labels = yolo(tmp_path, [0.5, 0.5, 0.3, 0.4], [0.9, 0.9, 0.004, 0.4])
    last = labels.revised(MOVED, SHAPE).splitlines()[1]
    assert list(map(float, last.split())) == [0, 0.898, 0.7, 0.902, 0.7, 0.902, 1, 0.898, 1]


@pytest.mark.parametrize("more", [{}, {"bbox": []}])
def test_pycocotools_measures_a_refined_result_by_its_mask(more):
    results = CocoFile([{"image_id": 1, "category_id": 1, "segmentation": DISC_RLE, **more}], Path("r.json"))
    written = results.as_bytes({"1": results.of_image("1").revised(MOVED, SHAPE)})
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 1}], "categories": [{"id": 1}]}
    truth.createIndex()
    assert truth.loadRes(json.loads(written)).anns[1]["area"] == MOVED[0].area


def test_a_brush_mask_is_no_crowd():
    brushed = coco_sheet(segmentation=DISC_RLE, iscrowd=1, attributes={"occluded": False})
    assert np.array_equal(dense(brushed.rough(0, SHAPE)), DISC)
    assert marks_on(coco_sheet(segmentation=DISC_RLE, iscrowd=1), SHAPE)[2] == {0: "crowds (iscrowd)"}


@pytest.mark.parametrize("segmentation", [DISC_RLE, DISC.tolist()])
@pytest.mark.parametrize("outer", [None, {"image": {"image_id": 5, "height": 60, "width": 80}}])
def test_the_files_of_sam_keep_their_form(segmentation, outer):
    entries = [{"segmentation": segmentation, "area": 1, "predicted_iou": 0.9}]
    content = outer | {"annotations": entries} if outer else entries
    assert is_sam(content) and not is_coco(content)
    assert np.array_equal(dense(SamAnnotations(content).rough(0, SHAPE)), DISC)
    revised = json.loads(json.dumps(SamAnnotations(content).revised(MOVED, SHAPE)))
    [entry] = revised.pop("annotations") if outer else revised
    assert not outer or revised == outer
    mask = entry.pop("segmentation")
    assert np.array_equal(coco_mask(mask) if segmentation is DISC_RLE else mask, dense(MOVED[0]))
    assert entry == {"area": MOVED[0].area, "predicted_iou": 0.9}


def test_labelme_regions_that_are_no_objects_are_left_alone():
    points = np.reshape(SQUARE, (-1, 2)).tolist()
    drawn = LabelmeAnnotations(
        {"shapes": [{"label": name, "points": points} for name in ("__ignore__", "a")]}
    )
    assert list(marks_on(drawn, SHAPE)[0]) == [1]
    assert marks_on(drawn, SHAPE)[2] == {0: "__ignore__ regions"}


def test_a_features_name_is_paired_with_its_id():
    told = [{"class": "roof", "class_id": 3}, {"Label": "barn", "CATEGORY_ID": "7"}, {"class": "pond"}]
    features = [{"type": "Feature", "properties": each, "geometry": None} for each in told * 2]
    assert GeoJsonAnnotations(features, None).numbers == [("barn", 7), ("roof", 3)]
