"""Holds the code to docs/interface.md. A failure here is a change that users' scripts can notice."""

import inspect
import json
import re
from importlib.resources import files
from pathlib import Path

import click
import pytest

import lsm_seg
from lsm_seg._base.cache import CACHE_FORMAT
from lsm_seg._base.store import STORE_FORMAT
from lsm_seg.cli.main import SUBCOMMANDS, main
from lsm_seg.engine.tile_store import TILES_FORMAT
from lsm_seg.evaluation.grid import _GridFile
from lsm_seg.evaluation.summary import SUMMARY_FORMAT
from lsm_seg.evaluation.tradeoff import TRADEOFF_FORMAT
from lsm_seg.models import ModelConfig
from lsm_seg.models.label_tree import LabelTree
from lsm_seg.refiner import network
from lsm_seg.runner.records import RECORD_FORMAT
from lsm_seg.runner.review_page import DECISIONS_FORMAT
from lsm_seg.training import CHECKPOINT_VERSION
from lsm_seg.unaries.mobilenet import TrunkNetwork
from lsm_seg.unaries.model_file import FORMAT_VERSION
from tests.scenes import run, save_scenes

PAGE = (Path(__file__).parents[1] / "docs" / "interface.md").read_text("utf-8")


def table(heading):
    """The first two columns of the table under a heading, without their backquotes."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| (.*?) \| (.*?) ?\|", section.replace("`", ""), re.MULTILINE)[1:])


def parameters(name):
    value = getattr(lsm_seg, name)
    if isinstance(value, type) and issubclass(value, Exception):
        return f"a {value.__base__.__name__}"
    return ", ".join(inspect.signature(value).parameters)


def options(name):
    command = main.get_command(None, name)
    return {flag for option in command.params if isinstance(option, click.Option) for flag in option.opts}


def test_python_names():
    assert {name: parameters(name) for name in lsm_seg.__all__} == table("Python names")
    assert (files("lsm_seg") / "py.typed").is_file()


def test_commands():
    assert list(SUBCOMMANDS) == list(table("Commands"))


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_options(name):
    assert options(name) == set(table("Commands")[name].split())


def test_format_versions():
    assert {name: int(version) for name, version in table("Stored formats").items()} == {
        "Record": RECORD_FORMAT,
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
        "Object network": network.OBJECTS_VERSION,
        "Checkpoint": CHECKPOINT_VERSION,
        "Decisions": DECISIONS_FORMAT,
        "Tiles": TILES_FORMAT,
    }


def test_the_records_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path, 1)
    run("infer photos --unary scores --model unary")
    only_some = {"left_alone", "faults", "revised", "tiles", "matte", "categories", "converted"}
    listed = set(", ".join(table("The record")).split(", "))
    assert set(json.loads(Path("out/0.json").read_text())) == listed - only_some
