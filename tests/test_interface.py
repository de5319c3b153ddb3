"""Holds the code to docs/api.md and docs/interface.md, on which users' scripts rely."""

import json
import re
import runpy
from importlib.resources import files
from pathlib import Path

from lsm_seg._base.cache import CACHE_FORMAT
from lsm_seg._base.store import STORE_FORMAT
from lsm_seg.engine.split.tiling import TILES_FORMAT
from lsm_seg.evaluation.cross_validation import _GridFile
from lsm_seg.evaluation.summary import SUMMARY_FORMAT
from lsm_seg.evaluation.tradeoff import TRADEOFF_FORMAT
from lsm_seg.models import ModelConfig
from lsm_seg.models.label_tree import LabelTree
from lsm_seg.refiner import network
from lsm_seg.runner.outputs import WINDOWS_FORMAT
from lsm_seg.runner.records import RECORD_FORMAT
from lsm_seg.runner.review import DECISIONS_FORMAT
from lsm_seg.training import CHECKPOINT_VERSION
from lsm_seg.unaries.mobilenet import TrunkNetwork
from lsm_seg.unaries.model_file import FORMAT_VERSION
from tests.scenes import run, save_scenes

PAGE = (Path(__file__).parents[1] / "docs" / "interface.md").read_text("utf-8")


def table(heading):
    """The first two columns of the table under a heading, without their backquotes."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| (.*?) \| (.*?) ?\|", section.replace("`", ""), re.MULTILINE)[1:])


def test_the_reference_is_current():
    """If it fails, run scripts/api_reference.py, and check that the change breaks no user's script."""
    reference = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "api_reference.py"))
    assert reference["PAGE"].read_text("utf-8") == reference["page"]()
    assert (files("lsm_seg") / "py.typed").is_file()


def test_format_versions():
    assert {name: int(version) for name, version in table("Stored formats").items()} == {
        "Record": RECORD_FORMAT,
        "Instances' marginals": WINDOWS_FORMAT,
        "Model": ModelConfig.model_fields["version"].default,
        "Label tree": LabelTree.model_fields["version"].default,
        "Grid": _GridFile.model_fields["version"].default,
        "Unary model": FORMAT_VERSION,
        "Metrics": SUMMARY_FORMAT,
        "Trade-off": TRADEOFF_FORMAT,
        "Progress": STORE_FORMAT,
        "Stage cache": CACHE_FORMAT,
        "Network": int(network.FORMAT_VERSION),
        "Trunk": int(TrunkNetwork.format[1]),
        "Object network": int(network.OBJECTS_VERSION),
        "Checkpoint": CHECKPOINT_VERSION,
        "Decisions": DECISIONS_FORMAT,
        "Tiles": TILES_FORMAT,
    }


def test_the_records_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path, 1)
    run("infer photos --unary scores --model unary")
    only_some = {
        "left_alone",
        "faults",
        "revised",
        "tiles",
        "matte",
        "categories",
        "converted",
        "least_sure",
        *("frame", "frames", "from_keyframe"),
    }
    listed = set(", ".join(table("The record")).split(", "))
    assert set(json.loads(Path("out/0.json").read_text())) == listed - only_some
