"""What release 0.1.0 stored is opened and taken as finished, and what it wrote is still written."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lsm_seg
from tests.released.cases import COMMANDS, FILES, FOLDER_MARK, run

same_release = pytest.mark.skipif(lsm_seg.__version__ != "0.1.0", reason="a new release redoes stored work")
INFERENCES = [name for name in COMMANDS if name.startswith("infer")]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """A copy of the stored files as the current folder, with its path filled in."""
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for path in Path().glob("*/*.json"):
        text = path.read_text("utf-8").replace(FOLDER_MARK, json.dumps(str(Path.cwd()))[1:-1])
        path.write_text(text, "utf-8")


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def progress(folder):
    with closing(sqlite3.connect(Path(folder, "progress.sqlite"))) as database:
        return set(database.execute("SELECT image, model, tally FROM tallies"))


def leaves(value, path=""):
    """Each plain value within JSON, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, child in children for name, leaf in leaves(child, f"{path}/{key}").items()}


def assert_keeps(now, then, tolerance):
    """Keys may be added, and sentences reworded."""
    now, then = leaves(now), leaves(then)
    assert then.keys() <= now.keys()
    assert all(now[path] is None for path, value in then.items() if value is None)
    figures = {path: value for path, value in then.items() if type(value) in (int, float)}
    assert {path: now[path] for path in figures} == pytest.approx(figures, rel=tolerance, abs=tolerance)


@same_release
@pytest.mark.parametrize("name", INFERENCES)
def test_a_finished_image_is_skipped(name):
    before = contents(name)
    assert "Skipped 1" in run(COMMANDS[name], "-o", name)
    assert contents(name) == before


@pytest.mark.parametrize("name", INFERENCES)
def test_a_record_and_its_files_are_written_as_before(name):
    run(COMMANDS[name], "-o", "again", "--no-cache")
    now, then = read_json("again/0.json"), read_json(f"{name}/0.json")
    assert leaves(then).keys() <= leaves(now).keys()
    for key in ("program", "format", "image", "shape", "nodes", "outputs"):
        assert now[key] == then[key]
    for ending in then["files"].keys() - {"panel.png"}:
        new, old = (
            np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))
            for path in (Path(folder, f"0.{ending}") for folder in ("again", name))
        )
        assert (new.shape, new.dtype) == (old.shape, old.dtype)
        assert np.abs(new.astype(float) - old).mean() <= 0.01 * old.max()


@same_release
def test_cached_scores_and_layers_are_reused():
    entries = {path: path.stat().st_ino for path in Path("cache").iterdir()}
    assert {path.name.partition("-")[0] for path in entries} == {"unary", "layers"}
    for name in ("infer", "infer-trained"):
        run(COMMANDS[name], "-o", "again")
    assert {path: path.stat().st_ino for path in Path("cache").iterdir()} == entries


@same_release
@pytest.mark.parametrize(
    ("name", "summary"), [("evaluate", "metrics"), ("cv", "metrics"), ("tune", "tuning")]
)
def test_progress_is_resumed_and_gives_the_same_figures(name, summary):
    tallies, then = progress(name), read_json(f"{name}/{summary}.json")
    run(COMMANDS[name], "-o", name)
    assert progress(name) == tallies
    assert_keeps(read_json(f"{name}/{summary}.json"), then, 1e-6)
    now = leaves(read_json(f"{name}/{summary}.json"))
    assert all(now[path] is None for path in now if path.endswith(("boundary_iou", "objects_lost")))


def test_the_tradeoff_is_written_as_before():
    run(COMMANDS["tradeoff"], "-o", "again")
    assert_keeps(read_json("again/tradeoff.json"), read_json("tradeoff/tradeoff.json"), 1e-2)
