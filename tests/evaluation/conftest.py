import json
import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

from lsm_seg.cli.main import main
from lsm_seg.evaluation import evaluator
from tests.evaluation.miniature import NAMES, write_miniature


@pytest.fixture
def load_script():
    """Gives the names in one of scripts/."""
    scripts = Path(__file__).parents[2] / "scripts"
    return lambda name: runpy.run_path(str(scripts / f"{name}.py"))


@pytest.fixture
def mini(tmp_path, monkeypatch):
    """The working folder, holding the miniature where MSRC-21 is looked for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LSM_SEG_DATA", raising=False)
    monkeypatch.setenv("LSM_SEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("lsm_seg.evaluation.datasets.labelled.split_names", lambda split: NAMES)
    return write_miniature(tmp_path / "data" / "msrc")


@pytest.fixture
def run(mini):
    """Runs a command on the miniature's scores. The result's `summary` is the JSON that it wrote."""

    def invoke(command, *options, output="out", exit_code=0):
        usual = [
            "--threads",
            "1",
            "-o",
            output,
            *([] if "--unary" in options else ["--unary", mini / "scores"]),
        ]
        result = CliRunner().invoke(main, [command, *map(str, [*usual, *options])], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        for path in (mini.parents[1] / output).glob("*.json"):
            result.summary = json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)
        return result

    return invoke


@pytest.fixture
def solves(monkeypatch):
    """Every (image, model) that is solved and measured. The page's charts and pictures are left out."""
    monkeypatch.setattr("lsm_seg.evaluation.report.charts.draw_charts", lambda *_: {})
    monkeypatch.setattr("lsm_seg.evaluation.report.gallery.draw_examples", lambda *_: [])
    calls, solve = [], evaluator.predict

    def counted(sample, config, *rest, **options):
        calls.append((sample.image.pixels.tobytes(), config.model.model_dump_json()))
        return solve(sample, config, *rest, **options)

    monkeypatch.setattr(evaluator, "predict", counted)
    return calls
