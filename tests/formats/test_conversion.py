"""A conversion draws what each format's own tool draws, and gives back what it does not refine."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter

from tests.scenes import discs, iou, run

IMAGE, TRUTH, _ = discs(2)
SHAPE = IMAGE.shape[:2]
RING = 11 * np.array([np.cos(turns := np.arange(13) * np.pi / 6), np.sin(turns)]).T.round(3) + (22.5, 26.5)
SQUARE = [[60.0, 10.0], [80.0, 10.0], [80.0, 30.0], [60.0, 30.0], [60.0, 10.0]]
FILES = {
    "coco": "annotations.coco.json",
    "yolo": "p.txt",
    "labelme": "p.labelme.json",
    "geojson": "p.refined.geojson",
}


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")


def save(name, content):
    Path(name).write_text(json.dumps(content))


def picture_of(source, options="--model unary"):
    run(f"infer p.png --unary {source} --to png -o back {options}")
    return np.array(Image.open("back/p.classes.png"))


def as_labelme_draws(shapes, values):
    """labelme.utils.shapes_to_label, which needs Qt to import."""
    canvas = Image.new("L", SHAPE[::-1])
    for shape in shapes:
        pen, points, value = ImageDraw.Draw(canvas), list(map(tuple, shape["points"])), values[shape["label"]]
        if (kind := shape["shape_type"]) in ("circle", "point"):
            radius = 5 if kind == "point" else np.hypot(*np.subtract(*points))
            pen.ellipse([*np.subtract(points[0], radius), *np.add(points[0], radius)], value, value)
        elif kind == "rectangle":
            pen.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], value, value)
        elif kind == "linestrip":
            pen.line(points, value, width=10)
        else:
            pen.polygon(points, value, value)
    return np.array(canvas)


def as_ultralytics_draws(text):
    """polygon2mask in ultralytics.data.utils, whose package is under the AGPL."""
    canvas = np.zeros(SHAPE, np.uint8)
    for number, *numbers in map(str.split, text.splitlines()):
        points = np.float32(numbers).reshape(-1, 2) * np.float32(SHAPE[::-1])
        cv2.fillPoly(canvas, [points.astype(np.int32)], int(number) + 1)
    return canvas


def as_its_tool_draws(to, path):
    if to == "yolo":
        return as_ultralytics_draws(path.read_text())
    if to == "coco":
        found = COCO(path)
        return sum(each["category_id"] * found.annToMask(each) for each in found.anns.values())
    content = json.loads(path.read_bytes())
    if to == "labelme":
        return as_labelme_draws(content["shapes"], {"1": 1, "2": 2})
    return rasterize(
        [(each["geometry"], each["properties"]["class_id"]) for each in content["features"]], SHAPE
    )


@pytest.mark.parametrize("blur", [0.1, 0.5, 1, 2, 4])
@pytest.mark.parametrize("to", FILES)
def test_converting_there_and_back_returns_the_mask(to, blur):
    noise = gaussian_filter(np.random.default_rng(int(10 * blur)).normal(size=(2, *SHAPE)), (0, blur, blur))
    mask = np.uint8((noise[0] > -noise[0].std()) * (1 + (noise[1] > noise[1].std())))
    Image.fromarray(mask).save("m.png")
    Path("names.txt").write_text("background\n1\n2\n")
    run(f"infer p.png --unary m.png --classes names.txt --model unary --to {to}")
    np.testing.assert_array_equal(as_its_tool_draws(to, Path("out", FILES[to])), mask)
    np.testing.assert_array_equal(picture_of(f"out/{FILES[to]}"), mask)


@pytest.mark.parametrize("seed", range(6))
def test_labelme_is_drawn_as_labelme_draws_it(seed):
    random, values = np.random.default_rng(seed), {"a": 1, "b": 2, "_background_": 0, "__ignore__": 255}
    kinds = {"polygon": 5, "rectangle": 2, "circle": 2, "oriented_rectangle": 4, "linestrip": 3, "point": 1}
    shapes = [
        {
            "label": label,
            "shape_type": kind,
            "group_id": int(random.integers(2)) if kind == "polygon" else None,
            "points": (random.uniform(10, SHAPE[::-1]) + random.uniform(-10, 10, (kinds[kind], 2))).tolist(),
        }
        for label, kind in zip(
            [*"abab", *random.choice([*values], 12)], ["polygon"] * 4 + [*kinds] * 2, strict=True
        )
    ]
    save("p.json", {"shapes": shapes})
    np.testing.assert_array_equal(picture_of("p.json"), as_labelme_draws(shapes, values))


def test_a_background_shape_is_a_hole_in_the_objects_too():
    hole = (0.4 * (RING - (24, 24)) + 24).tolist()
    save(
        "p.json",
        {"shapes": [{"label": "ring", "points": RING.tolist()}, {"label": "_background_", "points": hole}]},
    )
    assert "Warning" not in run("infer p.png --unary p.json --to coco").stderr
    drawn = as_its_tool_draws("coco", Path("out", FILES["coco"]))
    assert not drawn[24:27, 22:25].any() and 0.7 < iou(drawn == 1, TRUTH[0]) < 0.9


def test_coco_keeps_its_crowds_ignored_regions_turned_boxes_and_empty_images():
    Image.fromarray(IMAGE).save("q.png")
    entries = [
        {"segmentation": [RING.ravel().tolist()]},
        {"segmentation": [np.ravel(SQUARE).tolist()], "ignore": 1},
        {"segmentation": {"size": SHAPE, "counts": [0, 96, 48 * 94]}, "iscrowd": 1},
        {"bbox": [40, 30, 20, 4], "attributes": {"rotation": 90.0}},
    ]
    categories = [
        {"id": 0, "name": "all", "supercategory": "none"},
        {"id": 1, "name": "a", "supercategory": "all"},
    ]
    images = [{"id": 1, "file_name": "p.png"}, {"id": 2, "file_name": "q.png"}]
    entries = [each | {"image_id": 1, "category_id": 1} for each in entries]
    save("set.json", {"images": images, "annotations": entries, "categories": categories})
    found = picture_of("set.json", "q.png")
    assert (found[10:30, 60:80] == 255).all() and found[:, :2].all() and found[22:42, 48:52].all()
    assert found[24, 24] == 1 and not found[30:34, 40:48].any()
    assert not np.array(Image.open("back/q.classes.png")).any()
    assert "crowds" in run("infer p.png q.png --unary set.json --to yolo").stderr
    assert [len(Path(f"out/{name}.txt").read_text().splitlines()) for name in "pq"] == [2, 0]


def test_a_yolo_image_without_a_file_is_empty():
    for folder in ("images", "labels"):
        Path(folder).mkdir()
    for name in "pq":
        Image.fromarray(IMAGE).save(f"images/{name}.png")
    Path("labels/p.txt").write_text(f"1 {' '.join(map(str, (RING / SHAPE[::-1]).ravel()))}")
    Path("labels/classes.txt").write_text("name\nbuilding, edifice\n")
    for to in ("coco", "yolo"):
        run(f"infer images --unary labels --to {to} --threads 1")
    found = COCO("out/annotations.coco.json")
    assert len(found.imgs) == 2 and found.cats[found.anns[1]["category_id"]]["name"] == "building, edifice"
    assert Path("out/q.txt").read_text() == "" and "edifice" in Path("out/data.yaml").read_text()
    Path("d.json").write_text('{"version": 1, "decisions": []}')
    run("apply d.json")
    assert sorted(path.name for path in Path("reviewed").glob("*.txt")) == ["classes.txt", "p.txt"]


def test_a_picture_has_its_tables_values_and_colours():
    save("p.json", {"shapes": [{"label": "b", "points": RING.tolist()}, {"label": "a\n", "points": SQUARE}]})
    Path("t.csv").write_text("name,value,colour\na,9,red\nb,4,blue\n")
    assert picture_of("p.json", "--classes t.csv")[(24, 20), (24, 70)].tolist() == [4, 9]
    assert Image.open("back/p.classes.png").convert("RGB").getpixel((24, 24)) == (0, 0, 255)
    assert Path("back/classes.txt").read_text().splitlines()[9] == "a"


@pytest.mark.parametrize("key", ["Class", "class_id"])
def test_features_are_drawn_as_gdal_draws_them(key):
    rings = [RING.tolist(), (RING * 1.3 - (0, 9)).tolist(), (np.array(SQUARE) * 3 - (100, 60)).tolist()]
    geometries = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
    features = [
        {"type": "Feature", "properties": {key: n}, "geometry": each} for n, each in enumerate(geometries, 1)
    ]
    save("p.geojson", {"type": "FeatureCollection", "features": features})
    np.testing.assert_array_equal(
        picture_of("p.geojson"), rasterize(zip(geometries, (1, 2, 3), strict=True), SHAPE)
    )


@pytest.mark.parametrize(
    ("ids", "numbers"), [((3, 7), [3, 7]), ((0, 4), [1, 5]), ((3, 3), [2, 1]), ((3, None), [2, 1])]
)
def test_a_named_feature_keeps_its_id(ids, numbers):
    features = [
        {
            "type": "Feature",
            "properties": {"class": name, "class_id": number},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for name, number, ring in zip(("roof", "barn"), ids, (RING.tolist(), SQUARE), strict=True)
    ]
    save("p.geojson", {"type": "FeatureCollection", "features": features})
    assert picture_of("p.geojson")[(24, 20), (24, 70)].tolist() == numbers
    assert Path("back/classes.txt").read_text().splitlines()[numbers[0]] == "roof"
    run("infer p.png --unary p.geojson --model unary --to coco -o set")
    categories = json.loads(Path("set/annotations.coco.json").read_bytes())["categories"]
    assert {each["name"]: each["id"] for each in categories} == {"roof": numbers[0], "barn": numbers[1]}


@pytest.mark.parametrize("form", ["bare", "list", "collection", "feature"])
def test_a_geometry_keeps_its_other_members_and_heights(form):
    ring = np.column_stack([RING, np.where(RING[:, 0] < 22, 3.5, 9)]).tolist()
    own = {"type": "Polygon", "coordinates": [ring], "plane": {"z": 4}, "bbox": [0, 0, 3.5, 1, 1, 9]}
    point = {"type": "Point", "coordinates": [1, 2]}
    group = {"type": "GeometryCollection", "geometries": [own, point], "mine": 1}
    save(
        "p.geojson",
        {"bare": own, "list": [own, point], "collection": group}.get(
            form, {"type": "Feature", "geometry": group}
        ),
    )
    run("infer p.png --unary p.geojson")
    found = json.loads(Path("out/p.refined.geojson").read_bytes())
    if form in ("collection", "feature"):
        found = found.get("geometry", found)
        assert found["mine"] == 1
        found = found["geometries"]
    new, *rest = [found] if form == "bare" else found
    points = np.array(new["coordinates"][0])
    assert new["plane"] == {"z": 4} and rest == [point] * (form != "bare")
    assert set(points[points[:, 0] < 17, 2]) == {3.5} and set(points[points[:, 0] > 27, 2]) == {9}
    assert (
        new["bbox"] == [*points.min(axis=0), *points.max(axis=0)]
        and iou(rasterize([new], SHAPE) > 0, TRUTH[0]) > 0.9
    )


@pytest.mark.parametrize("to", FILES)
def test_a_nested_object_and_the_values_survive_any_format(to):
    cup, table = 0.3 * (RING - (24, 24)) + 24, RING
    entries = [
        {"image_id": 1, "category_id": n, "segmentation": [ring.ravel().tolist()]}
        for n, ring in ((5, cup), (2, table))
    ]
    save("set.json", {"images": [{"id": 1, "file_name": "p.png"}], "annotations": entries})
    expected = picture_of("set.json")
    run("infer p.png --unary back/p.classes.png --model unary --to coco -o first")
    source = "first/annotations.coco.json" if to == "coco" else f"out/{FILES[to]}"
    run(f"infer p.png --unary set.json --model unary --to {to}")
    np.testing.assert_array_equal(picture_of(source), expected)
    assert np.unique(expected).tolist() == [0, 2, 5]
