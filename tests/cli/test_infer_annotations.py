import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coding
from pycocotools.coco import COCO

from tests.scenes import discs, iou, marginals_in, run

# pycocotools warns of its own use of numpy.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
IMAGE, TRUTH, ROUGH = discs()
ROUGH_IOU = iou(ROUGH, TRUTH)


def polygon(disc):
    angles = np.arange(12) * np.pi / 6
    return np.column_stack([22.5 + 48 * disc + 11 * np.cos(angles), 26.5 + 11 * np.sin(angles)])


def rle(mask):
    coded = coding.encode(np.asfortranarray(mask))
    return coded | {"counts": coded["counts"].decode()}


def read(path):
    return json.loads(Path(path).read_bytes())


def review_rows(folder="out"):
    with Path(folder, "review.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images/day2").mkdir(parents=True)
    for name in ("0007.png", "day2/0007.png", "0008.png"):
        Image.fromarray(IMAGE).save(f"images/{name}")


@pytest.fixture
def coco():
    names = ["0007.png", "C:\\data\\day2\\0007.png", "gone.png"]
    entries = [
        {"image_id": 1, "segmentation": [polygon(0).ravel().tolist()], "attributes": {"note": "é"}},
        {"image_id": 2, "segmentation": rle(ROUGH[1])},
        {"image_id": 1, "segmentation": [], "bbox": [106, 10, 29, 29]},
        {"image_id": 1, "segmentation": rle(ROUGH[1]), "iscrowd": 1},
        {"image_id": 1, "segmentation": [[1, 2, 3]]},
        {"image_id": 3, "segmentation": [polygon(0).ravel().tolist()]},
        {"image_id": 99, "segmentation": [polygon(0).ravel().tolist()]},
    ]
    content = {
        "info": {"year": 2020},
        "images": [
            {"id": n, "file_name": name, "height": 48, "width": 144} for n, name in enumerate(names, 1)
        ],
        "annotations": [
            {"id": 90 - n, "category_id": 5, "area": 1} | entry for n, entry in enumerate(entries)
        ],
        "categories": [{"id": 5, "name": "=<b>disc</b>"}],
    }
    Path("set.json").write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8-sig")
    return content


def test_a_coco_set_comes_back_refined_and_otherwise_whole(coco):
    result = run("infer images --unary set.json -o out")
    refined = read("out/set.refined.json")
    assert refined | {"annotations": 0} == coco | {"annotations": 0}
    assert refined["annotations"][3:] == coco["annotations"][3:]
    assert [type(entry["segmentation"]) for entry in refined["annotations"][:3]] == [list, dict, list]
    reader, revised = COCO("out/set.refined.json"), dict.fromkeys(("segmentation", "area", "bbox"))
    for given, entry, truth in zip(coco["annotations"], refined["annotations"], TRUTH, strict=False):
        assert entry | revised == given | revised
        assert iou(reader.annToMask(entry) > 0, truth) > ROUGH_IOU + 0.05
        assert entry["area"] == coding.area(reader.annToRLE(entry))
        assert entry["bbox"] == coding.toBbox(reader.annToRLE(entry)).tolist()
    for words in ("annotation 86 is kept as it was", "no image has the id 99", "gone.png"):
        assert words in result.stderr

    rows, page = review_rows(), Path("out/review.html").read_text(encoding="utf-8")
    assert {row["annotation"] for row in rows[:3]} == {"90", "89", "88"} and len(rows) == 5
    assert {row["category"] for row in rows} == {"'=<b>disc</b>"}
    assert "<b>disc" not in page and page.count("<button data-id") == 3


def test_a_coco_run_resumes_and_redoes_only_what_changed(coco):
    run("infer images --unary set.json -o out")
    first = Path("out/set.refined.json").read_bytes()
    Path("out/set.refined.json").unlink()
    assert "Skipped 2" in run("infer images --unary set.json -o out").stdout
    assert Path("out/set.refined.json").read_bytes() == first
    coco["annotations"][1]["segmentation"] = rle(ROUGH[2])
    Path("set.json").write_text(json.dumps(coco))
    assert "Skipped 1" in run("infer images --unary set.json -o out").stdout
    run("infer images --unary set.json -o out --rle --exclusive --outputs labels")
    assert all("counts" in entry["segmentation"] for entry in read("out/set.refined.json")["annotations"][:3])
    assert np.unique(Image.open("out/images_0007.labels.png")).tolist() == [0, 1, 2]


def test_an_image_of_another_size_fails_and_keeps_its_annotations(coco):
    coco["images"][1] |= {"height": 144, "width": 48}
    Path("set.json").write_text(json.dumps(coco))
    assert "EXIF" in run("infer images --unary set.json -o out", status=1).stderr
    refined = read("out/set.refined.json")["annotations"]
    assert refined[1] == coco["annotations"][1] and refined[0] != coco["annotations"][0]


@pytest.mark.parametrize("height", [0, None, float("inf")])
def test_a_size_that_is_not_stated_is_the_images_own(coco, height):
    coco["images"][1]["height"] = height
    Path("set.json").write_text(json.dumps(coco))
    run("infer images --unary set.json -o out")
    assert read("out/set.refined.json")["annotations"][1] != coco["annotations"][1]


def test_a_cluster_gives_the_local_result(coco):
    distributed = pytest.importorskip("distributed")
    run("infer images --unary set.json -o out")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run(f"infer images --unary set.json -o far --scheduler {cluster.scheduler_address}")
    assert read("far/set.refined.json") == read("out/set.refined.json")


def test_a_list_of_results_finds_its_images_by_number():
    results = [
        {"image_id": 8 - n, "category_id": 1, "segmentation": rle(ROUGH[n]), "score": 0.5} for n in (0, 1)
    ]
    Path("results.json").write_text(json.dumps(results))
    run("infer images --unary results.json -o out")
    for given, entry, truth in zip(results, read("out/results.refined.json"), TRUTH, strict=False):
        assert (entry["image_id"], entry["score"]) == (given["image_id"], 0.5)
        assert iou(coding.decode(entry["segmentation"]) > 0, truth) > ROUGH_IOU + 0.05
    assert "fit the image_id 7" in run("infer images images/day2 --unary results.json", status=1).stderr


@pytest.mark.parametrize("output", ["out", "images"])
def test_labelme_files_open_where_they_are_written(output):
    shapes = [
        {"label": "a", "points": polygon(0).tolist(), "group_id": 3, "shape_type": "polygon", "mine": 1},
        {"label": "b", "points": [[58, 10], [87, 39]], "shape_type": "rectangle"},
        {"label": "c", "points": [[5, 5], [9, 9]], "shape_type": "line"},
    ]
    given = {"version": "5", "shapes": shapes, "imagePath": "0007.png", "imageData": None}
    Path("images/0007.json").write_text(json.dumps(given))
    assert "0008.png" in run(f"infer images --unary images -o {output}").stderr
    refined = read(f"{output}/0007.refined.json")
    assert (
        Path(output, refined["imagePath"]).samefile("images/0007.png") and read("images/0007.json") == given
    )
    assert (
        refined["shapes"][0] | {"points": 0} == shapes[0] | {"points": 0}
        and refined["shapes"][2] == shapes[2]
    )
    for shape, truth in zip(refined["shapes"][:2], TRUTH, strict=False):
        canvas = Image.new("L", (144, 48))
        ImageDraw.Draw(canvas).polygon(np.ravel(shape["points"]).tolist(), outline=1, fill=1)
        assert shape["shape_type"] == "polygon" and iou(np.asarray(canvas) > 0, truth) > ROUGH_IOU + 0.05


def test_yolo_files_keep_their_names_lines_and_confidences():
    Path("labels").mkdir()
    outline = " ".join(map(str, (polygon(0) / [144, 48]).ravel()))
    Path("labels/0007.txt").write_text(f"4 {outline} 0.93\n2 oops\n7 0.503 0.51 0.2 0.6\n")
    Path("labels/0008.txt").touch()
    assert "line 2 is kept as it was" in run("infer images --unary labels -o out").stderr
    first, bad, box = (line.split() for line in Path("out/0007.txt").read_text().splitlines())
    assert (first[0], first[-1], bad, box[0]) == ("4", "0.93", ["2", "oops"], "7")
    for words, truth in zip((first[1:-1], box[1:]), TRUTH, strict=False):
        points = (np.array(words, float).reshape(-1, 2) * [144, 48]).ravel().tolist()
        assert iou(coding.decode(coding.frPyObjects([points], 48, 144))[..., 0] > 0, truth) > ROUGH_IOU + 0.05
    assert Path("out/0008.txt").read_text() == ""
    assert "is an input" in run("infer images --unary labels -o labels --force", status=1).stderr


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"annotations": [', "", "line 1"),
        ('{"things": []}', "", "neither labelme's"),
        ('[{"image_id": 1}, {"image_id": 2}]', "", "none of its images"),
        ('{"shapes": []}', "--rle", "--rle is for COCO"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(content, options, message):
    Path("set.json").write_text(content)
    [line] = run(f"infer images/0007.png --unary set.json {options}", status=1).stderr.splitlines()
    assert message in line


def test_stacks_maps_of_ids_and_sigmoids():
    np.save("stack.npy", ROUGH)
    Image.fromarray(np.tensordot([900, 5, 7], ROUGH, 1).astype(np.uint16)).save("ids.png")
    run("infer images/0007.png --unary stack.npy -o plain")
    assert iou(np.asarray(Image.open("plain/0007.labels.png")) == 1, TRUTH[0]) > ROUGH_IOU + 0.05
    run("infer images/0007.png --unary stack.npy --unary-kind instances -o stack")
    run("infer images/0007.png --unary ids.png --unary-kind instances --exclusive -o ids")
    run("infer images/0007.png --unary stack.npy --unary-kind multilabel -o many")
    masks, ids = np.load("stack/0007.instances.npy"), np.asarray(Image.open("ids/0007.labels.png"))
    many = np.moveaxis(np.load("many/0007.labels.npy"), -1, 0) > 0
    for found in (masks, np.array([ids == number for number in (900, 5, 7)]), many):
        assert iou(found, TRUTH) > ROUGH_IOU + 0.05
    assert marginals_in("stack/0007").shape == (48, 144, 3)
    assert read("stack/0007.json")["converged"] and Path("stack/0007.panel.png").exists()


def test_the_review_of_plain_masks_ranks_and_spares_the_users_file():
    Path("masks").mkdir()
    for name, masks in {"images_0007": TRUTH, "0008": ROUGH, "day2_0007": TRUTH[:2]}.items():
        Image.fromarray(masks.any(axis=0)).save(f"masks/{name}.png")
    run("infer images --unary masks -o out --outputs entropy")
    assert [row["image"] for row in review_rows()] == ["0008.png", "0007.png"]
    run("infer images/day2 images/0008.png --unary masks -o out --outputs entropy")
    rows = review_rows()
    assert len(rows) == 3 and float(rows[0]["changed"]) > 0.1 > float(rows[1]["changed"])
    assert Path("out/review.html").read_text(encoding="utf-8").count("<button data-id") == 3

    Path("out/review.csv").write_text("my notes")
    assert "no review page" in run("infer images --unary masks -o out --model unary").stderr
    assert Path("out/review.csv").read_text() == "my notes"
