import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the shared folder beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def msrc(shared, request):
    """MSRC-21, unpacked once into pytest's cache folder."""
    folder = request.config.cache.mkdir("msrc")
    if not (folder / ".complete").exists():
        subprocess.run(["bash", shared / "msrc" / "unpack", folder], check=True)
        (folder / ".complete").touch()
    return folder
