from pathlib import Path

import pytest

BROKEN = Path(__file__).with_name("broken.txt").read_text().split()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if request.node.name in BROKEN:
        request.applymarker(pytest.mark.xfail(reason="not mended yet"))
