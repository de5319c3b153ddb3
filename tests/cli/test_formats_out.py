"""Editable polygons and `--to`, read back with each format's own library where that may be a dependency."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from rasterio.features import rasterize
from rasterio.warp import transform_geom

import lsm_seg
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.windows import whole
from lsm_seg.formats.polygons import OutlinedMask, fill_centres, outlines
from tests.scenes import discs, iou, refused, run

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
IMAGE, TRUTH, ROUGH = discs(radius=15)
SHAPE = IMAGE.shape[:2]
ANGLES = np.arange(12) * np.pi / 6
RINGS = [np.column_stack([22.5 + 48 * n + 15 * np.cos(ANGLES), 26.5 + 15 * np.sin(ANGLES)]) for n in range(3)]
NUMBERS, NAMES = [2, 1, 2], ["dog", "cat", "dog"]
TRANSFORM = rasterio.Affine(0.5, 0.1, 500000, 0.1, -0.5, 4100000)
SOURCES = {
    "mask": "m.png --classes names.txt",
    "boxes": "boxes.txt --classes pets.txt",
    "labelme": "shapes.json",
    "coco": "set.json",
    "geojson": "pixels.geojson",
}


def collection(geometries):
    features = [
        {"type": "Feature", "id": 7, "properties": {"class": name}, "geometry": geometry}
        for name, geometry in zip(NAMES, geometries, strict=False)
    ]
    return {"type": "FeatureCollection", "features": features}


def read(path):
    return json.loads(Path(path).read_bytes())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")
    Image.fromarray(np.uint8(np.tensordot(NUMBERS, ROUGH, 1))).save("m.png")
    entries = [
        {"id": n, "image_id": 1, "category_id": 10 * NUMBERS[n], "segmentation": [RINGS[n].ravel().tolist()]}
        for n in range(3)
    ]
    categories = [{"id": 20, "name": "dog"}, {"id": 10, "name": "cat"}]
    shapes = [{"label": name, "points": ring.tolist()} for name, ring in zip(NAMES, RINGS, strict=True)]
    for name, content in {
        "names.txt": "background\ncat\ndog\n",
        "pets.txt": "cat\ndog\n",
        "boxes.txt": "".join(f"{NUMBERS[n] - 1} {(24.5 + 48 * n) / 144} 0.51 0.21 0.63\n" for n in range(3)),
        "shapes.json": {"shapes": shapes, "imageData": None},
        "set.json": {
            "images": [{"id": 1, "file_name": "p.png", "height": 48, "width": 144}],
            "annotations": entries,
            "categories": categories,
        },
        "pixels.geojson": collection(shapely.Polygon(ring).__geo_interface__ for ring in RINGS),
    }.items():
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def filled(points):
    canvas = Image.new("1", SHAPE[::-1])
    ImageDraw.Draw(canvas).polygon(np.ravel(points).tolist(), outline=1, fill=1)
    return np.asarray(canvas.convert("L")) > 0


def objects(to, path, names=("cat", "dog")):
    """Each one's category and mask."""
    if to == "png":
        return [(name, np.asarray(Image.open(path)) == number) for number, name in enumerate(names, 1)]
    if to == "coco":
        coco = COCO(path)
        return [
            (coco.cats[each["category_id"]]["name"], coco.annToMask(each) > 0) for each in coco.anns.values()
        ]
    if to == "yolo":
        rows = [np.array(line.split(), float) for line in Path(path).read_text().splitlines()]
        assert all(len(row) > 6 and 0 <= row[1:].min() <= row[1:].max() <= 1 for row in rows)
        rings = [shapely.Polygon(row[1:].reshape(-1, 2) * SHAPE[::-1]) for row in rows]
        return [
            (names[int(row[0])], rasterize([ring], SHAPE) > 0) for row, ring in zip(rows, rings, strict=True)
        ]
    content = read(path)
    if to == "labelme":
        assert content["imageData"] or Path(path).parent.joinpath(content["imagePath"]).is_file()
        return [(each["label"], filled(each["points"])) for each in content["shapes"]]
    assert all(shapely.geometry.shape(each["geometry"]).is_valid for each in content["features"])
    return [
        (each["properties"]["class"], rasterize([each["geometry"]], SHAPE) > 0)
        for each in content["features"]
    ]


def assert_found(found):
    for name in set(NAMES):
        own = np.any([mask for label, mask in found if label == name], axis=0)
        assert iou(own, TRUTH[np.equal(NAMES, name)].any(axis=0)) > 0.9 > iou(ROUGH, TRUTH)


@pytest.mark.parametrize("to", ["png", "coco", "yolo", "labelme", "geojson"])
@pytest.mark.parametrize("source", SOURCES)
def test_whatever_comes_in_goes_out_in_any_format(source, to):
    own = (source, to) == ("boxes", "yolo")
    run(f"infer p.png --unary {'boxes.txt' if own else SOURCES[source]} --to {to} --threads 1")
    name = {
        "png": "p.classes.png",
        "coco": "annotations.coco.json",
        "yolo": "p.txt",
        "labelme": "p.labelme.json",
    }
    name |= {source: {"coco": "set.refined.json", "labelme": "p.refined.json"}.get(source)}
    assert_found(objects(to, f"out/{name.get(to) or 'p.refined.geojson'}"))
    if to == "yolo" and not own:
        assert Path("out/classes.txt").read_text() == "cat\ndog\n"


def test_a_batch_has_one_numbering_and_resumes():
    for folder in ("images", "shapes"):
        Path(folder).mkdir()
    for name, shapes in {"a": read("shapes.json")["shapes"], "b": read("shapes.json")["shapes"][:1]}.items():
        Image.fromarray(IMAGE).save(f"images/{name}.png")
        point = {"label": "dog", "points": [[3, 3]], "shape_type": "point"}
        Path(f"shapes/{name}.json").write_text(json.dumps({"shapes": [*shapes, point]}))
    command = "infer images --unary shapes --threads 1"
    assert "leaves out" in run(f"{command} --to coco --rle").stderr
    first = read("out/annotations.coco.json")
    assert [(each["image_id"], each["category_id"]) for each in first["annotations"]] == [
        (1, 2),
        (1, 1),
        (1, 2),
        (2, 2),
    ]
    assert first["images"][1]["file_name"] == "b.png" and "counts" in first["annotations"][0]["segmentation"]
    assert (
        "Skipped 2" in run(f"{command} --to coco --rle").stdout and read("out/annotations.coco.json") == first
    )
    assert "Skipped" not in run(f"{command} --to yolo --simplify 3").stdout
    assert Path("out/b.txt").read_text().startswith("1 ") and len(Path("out/b.txt").read_text().split()) < 20
    Path("cats.txt").write_text("cat\nbird\n")
    assert "'dog'" in run(f"{command} --to yolo --classes cats.txt", status=1).stderr


@pytest.mark.parametrize("system", ["stated", "unstated", "degrees"])
def test_features_on_a_map_come_back_in_their_own_coordinates(system):
    with rasterio.open("p.tif", "w", "GTiff", 144, 48, 3, "EPSG:32632", TRANSFORM, "uint8") as file:
        file.write(np.moveaxis(IMAGE, -1, 0))
    target = "EPSG:4326" if system == "degrees" else "EPSG:32632"
    rings = [RINGS[0], RINGS[1], RINGS[2] + (20, 0)]
    placed = [shapely.Polygon([TRANSFORM * tuple(point) for point in ring]) for ring in rings]
    given = collection(transform_geom("EPSG:32632", target, each) for each in placed)
    given |= (
        {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}}}
        if system == "stated"
        else {}
    )
    Path("map.geojson").write_text(json.dumps(given))
    run("infer p.tif --unary map.geojson")
    found, given = read("out/p.refined.geojson"), read("map.geojson")
    assert found["features"][2] == given["features"][2] and found.get("crs") == given.get("crs")
    for feature, truth in zip(found["features"][:2], TRUTH, strict=False):
        own = transform_geom(target, "EPSG:32632", feature["geometry"])
        assert feature["id"] == 7 and iou(rasterize([own], SHAPE, transform=TRANSFORM) > 0, truth) > 0.93
        assert shapely.geometry.shape(feature["geometry"]).exterior.is_ccw
    run("infer p.tif --unary m.png --to geojson -o more")
    found = read("more/p.refined.geojson")
    assert rasterio.CRS.from_user_input(found["crs"]["properties"]["name"]).to_epsg() == 32632
    own = rasterize([each["geometry"] for each in found["features"]], SHAPE, transform=TRANSFORM)
    assert iou(own > 0, TRUTH.any(axis=0)) > 0.93


def test_a_polygon_keeps_the_vertices_that_did_not_move():
    shape, given = (200, 240), np.array([[20.123, 30.5], [120, 25.25], [220, 20], [130.7, 180.1]])
    moved = np.array([*given[:3], [150, 170]])
    mask = fill_centres([moved], shape)
    [[found]] = outlines(OutlinedMask(mask.window, mask.values, given), shape)
    assert len(found) <= 5 and fill_centres([found], shape).iou(mask) > 0.99
    assert [(found == vertex).all(axis=1).any() for vertex in given] == [True, True, True, False]


def test_a_rectangle_has_its_four_corners():
    [[found]] = outlines(CroppedMask.of(np.pad(np.ones((40, 60), bool), 5)), (50, 70))
    assert len(found) == 4 and np.abs(np.abs(found - (35, 25)) - (30, 20)).max() < 0.2


def test_unknown_pixels_are_no_objects():
    run("infer p.png --to coco --threads 1 --min-confidence 0.9")
    assert len(read("out/annotations.coco.json")["categories"]) == 21


def test_an_uncertain_outline_gets_fewer_vertices_and_holes_stay():
    radii = np.hypot(*np.indices((200, 200)) - 100)
    mask = CroppedMask.of((radii < 80) & (radii > 20))

    def count(width=None, simplify=None):
        marginals = width and CroppedMask(
            whole((200, 200)), 1 / (1 + np.exp((np.abs(radii - 50) - 30) / width))
        )
        [[outer, hole]] = outlines(
            OutlinedMask(mask.window, mask.values, (), marginals, simplify), (200, 200)
        )
        assert shapely.Polygon(outer, [hole]).area == pytest.approx(mask.area, rel=0.1 if simplify else 0.02)
        return len(outer)

    assert max(count(simplify=4), count(4)) < count(0.2) < count(simplify=0) / 3


@pytest.mark.parametrize("as_paths", [False, True])
def test_results_are_saved_drawn_outlined_and_cut_out(as_paths):
    image, mask = ("p.png", Path("m.png")) if as_paths else (IMAGE, np.asarray(Image.open("m.png")))
    result = lsm_seg.segment(image, mask, classes=["background", "cat", "dog"])
    assert isinstance(result, lsm_seg.Result)
    for to in ("png", "coco", "yolo", "labelme", "geojson"):
        result.save("saved", to)
        assert_found(objects(to, "saved"))
    assert [label for label, _ in result.polygons()] == [1, 2, 2]
    assert ((np.asarray(result.overlay()) != IMAGE).any(axis=-1) == (result.labels > 0)).all()
    assert iou(np.asarray(result.cutout())[..., 3] > 127, TRUTH.any(axis=0)) > 0.95
    with refused("give `to`"):
        result.save("a.json")
    assert pickle.loads(pickle.dumps(result)).overlay() == result.overlay()


def test_instances_and_cuts_have_the_same_methods():
    found = lsm_seg.segment_instances("p.png", ROUGH)
    assert isinstance(found, lsm_seg.Instances) and [label for label, _ in found.polygons(1)] == [1, 2, 3]
    found.save("a.txt")
    assert [line[:2] for line in Path("a.txt").read_text().splitlines()] == ["0 "] * 3
    with refused("is the image"):
        found.save("p.png")
    cut = lsm_seg.cut_out(IMAGE, box=(8, 8, 41, 41))
    assert iou(np.asarray(cut.cutout())[..., 3] > 127, TRUTH[0]) > 0.9 and found.cutout().mode == "RGBA"
    with refused("volume"):
        lsm_seg.segment(np.stack([IMAGE[..., 0]] * 5), np.stack([ROUGH[0]] * 5), spacing=(1, 1, 1)).polygons()
