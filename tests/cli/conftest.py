import pytest

from tests.scenes import save_scenes


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder, holding three scenes."""
    save_scenes(tmp_path, 3)
    monkeypatch.chdir(tmp_path)
    return tmp_path
