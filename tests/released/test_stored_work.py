"""What a release stored is never lost, and what it wrote is still written."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lsm_seg
from lsm_seg.runner.destination import LOCKS
from tests import scenes
from tests.released.cases import COMMANDS, FILES, FOLDER_MARK, run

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
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.parent.name != LOCKS
    }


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


@pytest.mark.parametrize("name", INFERENCES)
def test_an_earlier_result_is_known_as_ours_and_redone_in_its_place(name):
    before = contents(name)
    run(COMMANDS[name], "-o", name)
    assert contents(name).keys() == before.keys()
    assert read_json(f"{name}/0.json")["version"] == lsm_seg.__version__


@pytest.mark.parametrize("name", INFERENCES)
def test_a_record_and_its_files_are_written_as_before(name):
    run(COMMANDS[name], "-o", "again", "--no-cache")
    now, then = read_json("again/0.json"), read_json(f"{name}/0.json")
    assert leaves(then).keys() <= leaves(now).keys()
    assert Path("again", now["image"]).samefile(then["image"])
    for key in ("program", "shape", "nodes", "outputs"):
        assert now[key] == then[key]
    for ending in then["files"].keys() - {"panel.png"}:
        new, old = (
            np.load(path) if path.suffix == ".npy" else np.array(Image.open(path))
            for path in (Path(folder, f"0.{ending}") for folder in ("again", name))
        )
        assert (new.shape, new.dtype) == (old.shape, old.dtype)
        assert np.abs(new.astype(float) - old).mean() <= 0.01 * old.max()


@pytest.mark.parametrize(
    ("name", "summary"), [("evaluate", "metrics"), ("cv", "metrics"), ("tune", "tuning")]
)
def test_a_report_is_replaced_only_by_force_and_keeps_its_figures(name, summary):
    before, then = contents(name), read_json(f"{name}/{summary}.json")
    assert "--force" in scenes.run(f"{COMMANDS[name]} -o {name}", status=1).output
    assert contents(name) == before
    run(COMMANDS[name], "-o", name, "--force")
    now = read_json(f"{name}/{summary}.json")
    assert leaves(then).keys() <= leaves(now).keys()
    assert_keeps(now.get("models", {}), without_effort(then.get("models", {})), 0.02)


def without_effort(models):
    return {
        model: {band: {key: row[key] for key in row if key != "seconds"} for band, row in bands.items()}
        for model, bands in models.items()
    }


def test_the_tradeoff_is_written_as_before():
    run(COMMANDS["tradeoff"], "-o", "again")
    assert_keeps(read_json("again/tradeoff.json"), read_json("tradeoff/tradeoff.json"), 1e-2)


@pytest.mark.parametrize("moved", [False, True])
def test_the_decisions_of_an_earlier_review_are_applied(moved):
    for path in Path("review").glob("[01].json") if moved else ():
        path.write_text(path.read_text("utf-8").replace(Path.cwd().name, "elsewhere"), "utf-8")
    run("apply review/decisions.json -o applied")
    np.testing.assert_array_equal(Image.open("applied/0.png"), Image.open("review/0.labels.png"))
    assert Path("applied/1.png").read_bytes() == Path("review/masks/1.png").read_bytes()
