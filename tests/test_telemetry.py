"""onnxruntime never starts with its telemetry on: not in the library, the command or a worker."""

import os
import subprocess
import sys

import pytest

from tests.scenes import WITH_WORKERS, save_scenes

# It notes the switch as each process imports onnxruntime, and then sets it, so that a failure sends nothing.
WATCHER = """
import os, sys

class Watcher:
    def find_spec(self, name, *more):
        if name == "onnxruntime":
            with open(f"seen-{os.getpid()}", "a") as file:
                print(os.environ.get("ORT_DISABLE_TELEMETRY"), file=file)
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"

sys.meta_path.insert(0, Watcher())
"""


@pytest.mark.parametrize(
    ("arguments", "processes"),
    [
        (["-c", "import lsm_seg; lsm_seg.segment('photos/0.png', 'masks/0.png')"], 1),
        ([*WITH_WORKERS, "infer", "photos", "--unary", "masks", "--threads", "2", "--no-cache"], 2),
    ],
)
def test_it_is_off_before_onnxruntime_starts(tmp_path, arguments, processes):
    save_scenes(tmp_path, 3)
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "ORT_DISABLE_TELEMETRY": ""}
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
    seen = [path.read_text().split()[0] for path in tmp_path.glob("seen-*")]
    assert len(seen) >= processes and set(seen) == {"1"}
