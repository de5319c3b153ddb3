"""Only what is certain is paired, and what is plain is."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.runner.pairing import pair
from tests.scenes import discs, iou, refused, run

IMAGE, TRUTH, ROUGH = discs(2)
SQUARE = {
    "shapes": [{"label": "a", "shape_type": "polygon", "points": [[12, 12], [36, 12], [36, 36], [12, 36]]}]
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(name)
    else:
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def paired(names, given, unary, **more):
    for name in names.split():
        write(name, name)
    pairing = pair(list(map(Path, given.split())), Inputs(UnarySource.of(unary), **more))

    def short(path):
        return path.relative_to(Path.cwd()).as_posix()

    found = {
        short(image): (files.entries and files.entries.image_id) or short(files.scores)
        for image, files in pairing.files.items()
    }
    return found, pairing


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "i/a.png m/a.npy i/a.b.jpg m/a.b.mat i/b.jpg m/b_mask.png",
            {"a.png": "a.npy", "a.b.jpg": "a.b.mat", "b.jpg": "b_mask.png"},
        ),
        ("i/a.jpg m/a.png m/i/a.npz", {"a.jpg": "i/a.npz"}),
        (
            "i/c_1_0000.nii.gz i/c_2_0000.nii.gz m/c_1.nii.gz m/c_2.nii.gz",
            {f"c_{n}_0000.nii.gz": f"c_{n}.nii.gz" for n in "12"},
        ),
        ("i/c.tif m/c_cp_masks.png m/c_seg.npy m/c_flows.tif", {"c.tif": "c_cp_masks.png"}),
        (
            "i/a_left.png i/b_left.png m/a_gt_labelIds.png m/b_gt_labelIds.png "
            "m/a_gt_color.png m/b_gt_color.png",
            {f"{n}_left.png": f"{n}_gt_labelIds.png" for n in "ab"},
        ),
        ("i/a.png m/a/0.png m/a/1.png", {"a.png": "a"}),
        (
            "i/train/a.png i/val/a.png m/train/a.png m/val/a.png",
            {f"{n}/a.png": f"{n}/a.png" for n in ("train", "val")},
        ),
        ("i/a.png m/a.json m/a.refined.json", {"a.png": "a.json"}),
        ("i/frame_1.png m/frame_2.png m/frame_1_2.png", {}),
        ("i/a_left.png m/a_right.png", {}),
        ("i/a.png m/a.labels.png m/a.entropy.png", {}),
        ("i/c.jpg m/c.npy m/c.tif", {}),
        ("i/c_0000.nii i/c.nii.gz i/c.png m/c.npy", {}),
    ],
)
def test_folders(names, expected):
    found, pairing = paired(names, "i", "m")
    assert found == {f"i/{image}": f"m/{file}" for image, file in expected.items()}
    assert bool(pairing.failures) != bool(expected)


def test_two_suffixes_that_fit_alike_are_refused():
    with refused("both a_one.png and a_two.png"):
        paired("i/a.png m/a_one.png m/a_two.png", "i", "m")


def dataset(*images):
    images = [{"id": number} | image for number, image in enumerate(images, 1)]
    return {"images": images, "annotations": [{"image_id": image["id"]} for image in images]}


@pytest.mark.parametrize(
    ("image", "names", "given", "expected"),
    [
        ({"file_name": "one/1.png"}, "one/1.png two/1.png", "one two", "one/1.png"),
        ({"file_name": "one/1.png"}, "all/one/1.png all/1.png", "all", "all/one/1.png"),
        ({"file_name": "../i/1.png"}, "i/1.png", "i", "i/1.png"),
        ({"file_name": "D:\\work\\set\\1.png"}, "i/1.png", "i", "i/1.png"),
        ({"coco_url": "http://example.org/val2017/0001.jpg"}, "i/0001.jpg", "i", "i/0001.jpg"),
        ({"file_name": "one/1.png"}, "two/1.png", "two", None),
        ({"file_name": "one/1.png"}, "one/1.png two/1.png", "two/1.png", None),
        ({"file_name": "/mnt/one/1.png"}, "one/1.png two/1.png", "two", None),
        ({"file_name": "a/left/1.png"}, "a/left/1.png b/left/1.png", "b/left", None),
        ({"file_name": "../private/1.png"}, "i/2.png private/1.png", "i", None),
        ({"file_name": "x/../../private/1.png"}, "i/x/2.png private/1.png", "i", None),
        ({"file_name": "1.png"}, "one/1.png two/1.png", "one two", None),
        ({"file_name": "n" * 5000}, "i/1.png", "i", None),
    ],
)
def test_coco_file_names(image, names, given, expected):
    write("set.json", dataset(image))
    if expected:
        assert paired(names, given, "set.json")[0] == {expected: "1"}
    else:
        with refused("none of its images"):
            paired(names, given, "set.json")


def test_results_pair_by_name_or_through_their_data_set():
    write("r.json", [{"image_id": 1}, {"image_id": 2}])
    frames = "f/frame_0.png f/frame_1.png f/frame_2.png"
    for names, given in ((frames, "f"), ("n/00.png n/01.png n/02.png", "n")):
        with refused("--coco-dataset"):
            paired(names, given, "r.json")
    assert paired("c/01.png c/02.png c/07.png", "c", "r.json")[0] == {"c/01.png": "1", "c/02.png": "2"}
    write("set.json", dataset({"file_name": "frame_0.png"}, {"file_name": "frame_1.png"}))
    found, _ = paired(frames, "f", "r.json", coco_dataset=Path("set.json"))
    assert found == {"f/frame_0.png": "1", "f/frame_1.png": "2"}


@pytest.mark.parametrize("copy", ["p.png", "p.jpg"])
def test_a_copy_of_the_photograph_is_no_mask(copy):
    photograph = np.uint8(IMAGE // 2 + np.arange(96)[:, None])
    write("i/p.png", photograph)
    write(f"m/{copy}", photograph)
    run("infer i --unary m", status=1)
    write("m/p.json", SQUARE)
    run("infer i --unary m")
    assert Path("out/p.refined.json").exists()


def test_a_folder_refined_in_place_resumes_and_follows_edits():
    write("i/p.png", IMAGE)
    write("i/p.json", SQUARE)
    run("infer i --unary i -o i")
    assert "Skipped 1" in run("infer i --unary i -o i").stdout
    write("i/p.json", {"shapes": SQUARE["shapes"] * 2})
    run("infer i --unary i -o i")
    assert len(json.loads(Path("i/p.refined.json").read_text())["shapes"]) == 2


@pytest.mark.parametrize("given", ["images", "images/train images/val"])
def test_nested_folders_stay_nested(given):
    for part in ("train", "val"):
        write(f"images/{part}/a.png", IMAGE)
        write(f"labels/{part}/a.txt", "0 0.12 0.25 0.25 0.2 0.38 0.25 0.38 0.75 0.12 0.75\n")
    run(f"infer {given} --unary labels --threads 1")
    assert sorted(path.as_posix() for path in Path("out").rglob("*.txt")) == [
        "out/train/a.txt",
        "out/val/a.txt",
    ]
    assert len(Path("out/review.csv").read_text().splitlines()) == 3


def test_a_folder_of_masks_for_an_image_is_a_stack():
    write("i/p.png", IMAGE)
    for name, mask in zip(("2", "10"), ROUGH, strict=True):
        write(f"m/p/{name}.png", np.uint8(mask) * 255)
    run("infer i --unary m")
    assert iou(np.load("out/p.instances.npy"), TRUTH) > iou(ROUGH, TRUTH)


def test_a_file_that_is_passed_over_is_named_and_fails_if_it_has_a_mask():
    write("i/a.png", IMAGE)
    write("m/a.png", ROUGH[0])
    write("i/b.raw", "")
    write("m/c.png", ROUGH[0])
    said = run("infer i --unary m --model unary").stderr
    assert "b.raw" in said and "c.png" in said
    write("m/b.png", ROUGH[0])
    assert "b.raw" in run("infer i --unary m --model unary", status=1).stderr
