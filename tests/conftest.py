import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def eager_workers(monkeypatch):
    """The tests' batches are too short to be worth workers, and must reach them all the same."""
    monkeypatch.setattr("lsm_seg._base.jobs._START_SECONDS", 0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the shared folder beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def msrc(shared, request):
    """MSRC-21, unpacked once into pytest's cache folder."""
    fcntl = pytest.importorskip("fcntl")
    folder = request.config.cache.mkdir("msrc")
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Other test processes wait for the one that unpacks.
        if not (folder / ".complete").exists():
            subprocess.run(["bash", shared / "msrc" / "unpack", folder], check=True)
            (folder / ".complete").touch()
    return folder
