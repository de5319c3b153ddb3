"""The files that cover an output folder do not depend on how its images were split among runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.test_matrix import coco
from tests.scenes import run, scene

SHARED = ["review.csv", "review.html"]


@pytest.fixture(autouse=True)
def plain_masks(workspace):
    """Each speck of the noisy ones would be traced."""
    for number in range(3):
        Image.fromarray(np.roll(scene(number)[1], number, 1)).save(f"masks/{number}.png")


def contents(folder, names):
    return [Path(folder, name).read_bytes() for name in names]


@pytest.mark.parametrize(("to", "name"), [("coco", "annotations.coco.json"), ("yolo", "classes.txt")])
def test_runs_on_parts_give_the_files_of_one_run(workspace, to, name):
    options = f"--unary masks --to {to} --model unary --threads 1"
    run(f"infer photos {options} -o once")
    for part in ("photos/2.png", "photos/0.png photos/1.png", "photos/1.png --force"):
        run(f"infer {part} {options} -o parts")
    assert contents("parts", [name, *SHARED]) == contents("once", [name, *SHARED])


def test_a_run_on_one_image_keeps_the_others_refined(workspace):
    sets = [coco(scene(number)[2].argmax(axis=-1) == 2, f"{number}.png") for number in range(2)]
    images = [each["images"][0] | {"id": key} for key, each in enumerate(sets)]
    entries = [each["annotations"][0] | {"id": key, "image_id": key} for key, each in enumerate(sets)]
    for entry in entries:
        entry["segmentation"]["size"] = scene()[1].shape
    Path("set.json").write_text(json.dumps({"images": images, "annotations": entries}))
    run("infer photos --unary set.json --threads 1")
    before = contents("out", ["set.refined.json", *SHARED])
    run("infer photos/1.png --unary set.json --force")
    assert contents("out", ["set.refined.json", *SHARED]) == before


def test_categories_that_runs_numbered_differently_are_not_mixed(workspace):
    for number, names in enumerate(["sky\ngrass\nbox", "box\nsky\ngrass"]):
        Path(f"{number}.txt").write_text(names)
    run("infer photos/0.png --unary masks --classes 0.txt --to coco --model unary")
    shutil.copy("out/annotations.coco.json", "before.json")
    told = run("infer photos/1.png --unary masks --classes 1.txt --to coco --model unary", status=1).stderr
    assert "the same --classes" in told
    assert Path("before.json").read_bytes() == Path("out/annotations.coco.json").read_bytes()


def test_an_image_is_not_done_again_under_other_numbers_than_its_folders(workspace):
    for number, names in enumerate(["sky\ngrass\nbox", "box\nsky\ngrass"]):
        Path(f"{number}.txt").write_text(names)
    options = "--unary masks --to yolo --model unary --threads 1"
    run(f"infer photos --classes 0.txt {options}")
    before = contents("out", names := ["1.txt", "1.json", "classes.txt"])
    assert "the same --classes" in run(f"infer photos/1.png --classes 1.txt {options}", status=1).stderr
    assert contents("out", names) == before
    run(f"infer photos --classes 1.txt {options}")
    assert Path("out/classes.txt").read_text().split() == ["box", "sky", "grass"]


def test_a_mask_of_one_class_joins_those_of_several(workspace):
    Image.fromarray(np.uint8(scene(0)[1] == 1)).save("masks/0.png")
    options = "--unary masks --to coco --model unary --threads 1"
    run(f"infer photos {options} -o once")
    for part in ("photos/0.png", "photos/1.png photos/2.png"):
        run(f"infer {part} {options} -o parts")
    assert contents("parts", ["annotations.coco.json"]) == contents("once", ["annotations.coco.json"])


def test_each_header_is_read_once(workspace, monkeypatch):
    from lsm_seg.formats import pictures

    looked, look = [], pictures.look
    monkeypatch.setattr(pictures, "look", lambda path, key: looked.append(path) or look(path, key))
    run("infer photos --unary masks --model unary --threads 1")
    assert len(looked) == len(set(looked)) == 6
