"""Any order of partial runs, moves and removals gives the files of one clean run."""

import json
import os
import random
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.scenes import discs, run

NAMES = "abcde"
IMAGE, _, ROUGH = discs()
COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 90, 200), (0, 200, 0)], np.uint8)
# Each image has other classes, so the set's depend on which images are in it.
SHOWN = {"a": [0], "b": [1], "c": [0, 2], "d": [], "e": [1, 0]}
SETS = {
    "values": "--unary given --to coco --outputs labels,marginals",
    "colours": "--unary given --to yolo",
    "pictures": "--unary given --to png",
    "labelme": "--unary given --to yolo",
    "coco": "--unary set.json --to yolo",
}


def outline(mask):
    return cv2.findContours(np.uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][:, 0].tolist()


def write_set(kind):
    for folder in ("images", "given"):
        Path(folder).mkdir()
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": f"c{n}"} for n in range(3)]}
    for key, name in enumerate(NAMES):
        Image.fromarray(IMAGE + np.uint8(key)).save(f"images/{name}.png")
        labels = np.uint8(sum(((n + 1) * ROUGH[n] for n in SHOWN[name]), np.zeros(ROUGH.shape[1:])))
        coco["images"].append({"id": key, "file_name": f"{name}.png"})
        for n in SHOWN[name]:
            shapes = [np.ravel(outline(ROUGH[n])).tolist()]
            entry = {"id": 3 * key + n, "image_id": key, "category_id": n, "segmentation": shapes}
            coco["annotations"].append(entry)
        if kind == "labelme":
            shapes = [{"label": "zma"[n], "points": outline(ROUGH[n])} for n in SHOWN[name]]
            Path(f"given/{name}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"{name}.png"}))
        elif kind != "coco":
            labels[:4, :9] = 255 * (kind == "values" and name in "ace")
            Image.fromarray(labels if kind == "values" else COLOURS[labels]).save(f"given/{name}.png")
    Path("set.json").write_text(json.dumps(coco))


def infer(kind, images):
    broken = [each for each in images if not Path(each).stat().st_size]
    run(f"infer {' '.join(images)} {SETS[kind]} --model pair --threads 1", status=int(bool(broken)))


def files_in(folder, gone):
    """Less the records, which hold times, and what a withdrawn or spoiled image has left of its own."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and "/." not in path.as_posix())
    return {
        path.as_posix(): path.read_bytes()
        for path in paths
        if not (folder == "out" and path.parent.name == "out" and path.name.partition(".")[0] in gone)
        if not path.read_bytes().startswith(b'{\n  "program"')
    }


def results(gone):
    Path("none.json").write_text('{"version": 1, "decisions": []}')
    told = run("apply none.json").stdout.splitlines()[-1]
    return files_in("out", gone), files_in("reviewed", gone), told


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", SETS)
def test_any_history_gives_the_files_of_one_clean_run(tmp_path, monkeypatch, kind, seed):
    draw, project = random.Random(f"{kind} {seed}"), tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    write_set(kind)
    present = [f"images/{name}.png" for name in NAMES]
    waiting, gone = {*present}, []
    for step, action in enumerate(draw.sample(["run", "run", "run", "move", "remove", "spoil"], 6)):
        if action == "run":
            infer(kind, part := draw.sample(present, draw.randint(1, 3)))
            waiting -= {*part}
        elif action == "move":
            (place := tmp_path / str(step) / "deeper").mkdir(parents=True)
            os.chdir(project := project.rename(place / "renamed"))
        else:
            image = Path(draw.choice([each for each in present if Path(each).stem not in (*gone, "d")]))
            gone.append(image.stem)
            image.write_bytes(b"")
            waiting.add(str(image))
            if action == "remove":
                for path in (image, *Path("given").glob(f"{image.stem}.*")):
                    path.unlink()
                present.remove(str(image))
    infer(kind, sorted(waiting & {*present}) or [draw.choice(present)])
    found = results(gone)

    shutil.copytree(project, tmp_path / "clean", ignore=shutil.ignore_patterns("out", "reviewed"))
    os.chdir(tmp_path / "clean")
    infer(kind, present)
    expected = results(gone)
    assert found[0].keys() == expected[0].keys() and {"out/review.html", "out/review.csv"} <= found[0].keys()
    assert [name for name in expected[0] if found[0][name] != expected[0][name]] == []
    assert found[1:] == expected[1:]
    assert not any(
        str(tmp_path).encode() in path.read_bytes() for path in project.glob("out/*.*") if path.is_file()
    )
