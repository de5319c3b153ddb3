import pytest

from tests.unaries.landscapes import save_landscapes


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder, holding seven labelled landscapes."""
    save_landscapes(tmp_path, 7)
    monkeypatch.chdir(tmp_path)
    return tmp_path
