"""What `--to` writes is fit to train on, and what a batch takes of the disk is known beforehand."""

import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import lsm_seg
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.formats.polygons import fill_centres, joined, outlines
from lsm_seg.runner import destination
from tests.scenes import discs, marginals_in, run, snapshot

IMAGE, TRUTH, ROUGH = discs(2)
LABELS = np.uint8(ROUGH[0] + 2 * ROUGH[1])
SKY = np.where(np.arange(48)[:, None] < 9, 0, LABELS + 1).astype(np.uint8)


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("train", "val"):
        for folder, content in (("images", IMAGE), ("masks", LABELS)):
            Path(folder, part).mkdir(parents=True)
            Image.fromarray(content).save(f"{folder}/{part}/{part[0]}.png")
    Image.fromarray(IMAGE).save("p.png")


def objects(folder="out"):
    found = COCO(f"{folder}/annotations.coco.json")
    return [(found.cats[each["category_id"]]["name"], each["area"]) for each in found.anns.values()]


def test_specks_go_by_their_marginals_and_area():
    scores = np.eye(3)[LABELS] * 0.94 + 0.02
    scores[2:5, 2:5], scores[40:43, 2:5] = (0.4, 0.55, 0.05), (0.005, 0.99, 0.005)
    np.save("s.npy", scores)
    told = run("infer p.png --unary s.npy --to coco --model pair --gamma 0.01").stdout
    assert "Left 1 specks out" in told and len(objects()) == 3
    result = lsm_seg.segment("p.png", "s.npy", model="pair", gamma=0.01)
    assert [len(result.polygons(min_area=least)) for least in (None, 0, 10)] == [3, 4, 2]
    for options, count in {"--min-area 0": 4, "--min-area 10": 2}.items():
        run(f"infer p.png --unary s.npy --to coco --model pair --gamma 0.01 {options}")
        assert len(objects()) == count
    assert "specks" not in run("infer p.png --unary s.npy --to coco --model unary").stdout
    assert len(objects()) == 4
    assert "--min-area" in run("infer p.png --unary s.npy --to png --min-area 5", status=1).stderr


@pytest.mark.parametrize("as_scores", [False, True])
@pytest.mark.parametrize(("labels", "names"), [(LABELS, "12"), (SKY, "0123")], ids=["ground", "sky"])
def test_an_unnamed_zero_is_the_background_only_if_it_looks_so(labels, names, as_scores):
    np.save("s.npy", np.eye(labels.max() + 1)[labels] * 6 - 3 if as_scores else labels)
    assert "Class 0 has no name" in run("infer p.png --unary s.npy --to coco --model unary").stdout
    assert "".join(name for name, _ in objects()) == names
    result = lsm_seg.segment("p.png", "s.npy", model="unary")
    result.save("own.json", "coco")
    assert Path("own.json").read_bytes() == Path("out/annotations.coco.json").read_bytes()


def test_a_close_up_follows_its_set():
    close = np.full_like(LABELS, 2)
    close[:9, :9], close[30:, 30:50] = 0, 1
    Image.fromarray(close).save("masks/val/v.png")
    for name in "ab":
        shutil.copy("p.png", f"images/train/{name}.png")
        shutil.copy("masks/train/t.png", f"masks/train/{name}.png")
    for part in ("images/val/v.png", "images/train"):
        run(f"infer {part} --unary masks --to coco --model unary --threads 1")
    assert {name for name, _ in objects()} == {"1", "2"}


def test_void_is_in_no_export():
    voided = LABELS.copy()
    voided[20:30, 10:22] = 255
    Image.fromarray(voided).save("m.png")
    run("infer p.png --unary m.png --to png")
    np.testing.assert_array_equal(np.array(Image.open("out/p.classes.png")) == 255, voided == 255)
    run("infer p.png --unary m.png --to coco --rle")
    found = COCO("out/annotations.coco.json")
    assert not any(found.annToMask(each)[voided == 255].any() for each in found.anns.values())


def test_each_format_adds_to_the_others():
    run("infer images --unary masks --threads 1")
    for to in ("coco", "yolo", "png"):
        assert "Warning" not in run(f"infer images --unary masks --threads 1 --to {to}").stderr
    assert {"t.marginals.npy", "t.panel.png", "t.txt", "t.classes.png"} <= snapshot(Path("out/train")).keys()
    for options in ("", "--to coco", "--to yolo"):
        assert "Skipped 2" in run(f"infer images --unary masks {options}").stdout
    told = run("infer images/val/v.png --unary masks --model pair").stderr
    assert "give --to coco for val/v.png" in told and len(objects()) == 4


@pytest.mark.parametrize("images", ["images", "images/train"])
def test_the_yolo_set_is_laid_out_as_ultralytics_reads_it(images):
    run(f"infer {images} --unary masks --to yolo --threads 1")
    content = yaml.safe_load(Path("out/data.yaml").read_bytes())
    assert content["names"] == {0: "1", 1: "2"} and (content["train"] == content["val"]) == (
        images != "images"
    )
    for part in ("train", "val"):
        [image] = Path("out", content[part]).rglob("*.png")
        labels = Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")
        assert image.read_bytes() == Path("p.png").read_bytes()
        assert [line[0] for line in labels.read_text().splitlines()] == ["0", "1"]
    labels.unlink()  # As an editor replaces a link.
    for path in (labels, Path("out/data.yaml")):
        path.write_text("mine")
    run(f"infer {images} --unary masks --to yolo")
    assert Path("out/data.yaml").read_text() == labels.read_text() == "mine"


@pytest.mark.parametrize("seed", range(5))
def test_joined_rings_fill_what_the_rings_do(seed):
    mask = np.kron(np.random.default_rng(seed).random((14, 14)) < 0.7, np.ones((3, 3), bool))
    parts = outlines(CroppedMask.of(mask), mask.shape)
    expected = np.zeros_like(mask)
    for ring in (ring for rings in parts for ring in rings):
        expected ^= fill_centres([ring], mask.shape).within(np.s_[0:42, 0:42])
    polygon = joined([joined(rings) for rings in parts])
    assert len(polygon) == sum(len(ring) + 2 for rings in parts for ring in rings) - 2
    np.testing.assert_array_equal(fill_centres([polygon], mask.shape).within(np.s_[0:42, 0:42]), expected)


def test_instances_marginals_are_stored_in_their_windows():
    ids = np.uint16(300 * ROUGH[0] + 7 * ROUGH[1])
    np.save("ids.npy", ids)
    run("infer p.png --unary ids.npy --unary-kind instances")
    stored = np.load("out/p.marginals.npz")
    assert stored["ids"].tolist() == [7, 300] and stored["7"].size < ids.size / 2
    expected = lsm_seg.segment_instances("p.png", ids).marginals
    np.testing.assert_array_equal(np.moveaxis(marginals_in("out/p"), -1, 0), expected)


def test_a_batch_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("lsm_seg.runner.disk._MANY_BYTES", 1e4)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e5))
    command = "infer images --unary masks --threads 1 --outputs labels"
    assert "--outputs labels" in run(f"{command},marginals", status=1).stderr
    assert not list(Path("out").rglob("*.json"))
    run(command)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e5))
    assert "about 0.1 MB, and 0.1 MB of that is marginals" in run(f"{command},marginals").stderr


def test_a_full_disk_stops_the_batch_at_once(monkeypatch):
    def full(content, path):
        tries.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    tries = []
    monkeypatch.setattr(destination, "_save", full)
    [line] = run("infer images --unary masks --threads 1", status=1).stderr.splitlines()
    assert len(tries) == 1 and "No space left" in line


def test_a_batch_ends_with_a_summary():
    Path("images/val/w.png").write_bytes(b"")
    lines = run("infer images --unary masks --threads 1", status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines[-4:]] == ["out", "changed", "failed", "look"]
    assert "2 of 2 images" in lines[-3] and "val/w.png" in lines[-2] and "review.html" in lines[-1]


@pytest.mark.parametrize("options", ["", "--to yolo"])
def test_evaluate_scores_an_output_folder_whose_images_differ_in_classes(options):
    Image.fromarray(np.uint8(3 * ROUGH[1])).save("masks/val/v.png")
    run(f"infer images --unary masks --threads 1 {options}")
    run("evaluate --images images --truth masks --unary out --model unary --threads 1 -o report")
    pairs = [(f"out/{each}.labels.png", f"masks/{each}.png") for each in ("train/t", "val/v")]
    accuracy = np.mean([np.array(Image.open(one)) == np.array(Image.open(other)) for one, other in pairs])
    found = json.loads(Path("report/metrics.json").read_bytes())["models"]["unary"]["all"]
    assert found["accuracy"] == pytest.approx(accuracy) and accuracy < 1
    assert "val/v" in Path("report/images.csv").read_text()
