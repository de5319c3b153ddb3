import subprocess
import sys

import pytest
from click.testing import CliRunner

from lsm_seg import __version__
from lsm_seg.cli.main import SUBCOMMANDS, main
from tests.scenes import run


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_command_is_listed_and_has_an_example(name):
    assert name in run("--help").output
    assert f"  lsm-seg {name}" in run(name, "--help").output


def test_help_imports_nothing_heavy():
    script = """
import sys
from lsm_seg.cli.main import SUBCOMMANDS, main
for name in SUBCOMMANDS:
    main([name, "--help"], standalone_mode=False)
sys.exit(", ".join({"numpy", "numba", "pydantic", "PIL"} & set(sys.modules)) or 0)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_infer_imports_only_what_it_needs(workspace):
    script = """
import sys
from lsm_seg.cli.main import main
main("infer photos/0.png --unary masks/0.png --no-cache".split(), standalone_mode=False)
slow = {"matplotlib", "sklearn", "skimage", "joblib", "jinja2", "optuna", "torch", "tifffile", "nibabel"}
sys.exit(", ".join(slow & set(sys.modules)) or 0)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_version():
    assert run("--version").output.split()[-1] == __version__


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("inf", "infer"), ("infer --unary-kind en", "energy"), ("infer --model 3", "3-layer")],
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"lsm-seg {typed}", "COMP_CWORD": str(len(typed.split()))}
    result = CliRunner().invoke(
        main, prog_name="lsm-seg", env={"_LSM_SEG_COMPLETE": "bash_complete", **words}
    )
    assert result.output.split() == [f"plain,{offered}"]
