"""When stored machine code is used, and that no trouble with it stops a run."""

import errno
import importlib
import sys
from pathlib import Path

import numba
import pytest

from lsm_seg._base.compiled import cache

CALLER = """
from lsm_seg._base.compiled import kernel
from stored_callee import callee
from stored_constant import OFFSET

@kernel
def caller(x):
    return callee(x) + OFFSET
"""
CALLEE = "from lsm_seg._base.compiled import kernel\n@kernel\ndef callee(x):\n    return {} * x\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the kernels afresh, as a new process would. Returns the answer, and whether it was compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def run(factor=2, offset=1, caller=CALLER):
        sources = {"caller": caller, "callee": CALLEE.format(factor), "constant": f"OFFSET = {offset}"}
        for name, source in sources.items():
            (tmp_path / f"stored_{name}.py").write_text(source)
            sys.modules.pop(f"stored_{name}", None)
        importlib.invalidate_caches()
        cache._file_digest.cache_clear()
        function = importlib.import_module("stored_caller").caller
        return function(10), not function.stats.cache_hits

    return run


def test_code_is_loaded_until_a_callee_or_a_constant_changes(run):
    assert [run(), run(), run(factor=3), run(offset=5)] == [(21, True), (21, False), (31, True), (25, True)]


def test_code_in_numbas_own_cache_is_never_loaded(run, tmp_path, monkeypatch):
    """That is where the first release kept its kernels, which name modules that are gone."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    both = CALLER + "\nimport numba\nnumba.njit(cache=True)(caller.py_func)(10)\n"
    assert run(caller=both) == (21, True)
    assert list((tmp_path / "cache").glob("*/*caller*.nbi"))


def test_a_full_disk_stops_nothing_and_leaves_nothing(run, tmp_path, monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert run() == (21, True)
    assert not list(tmp_path.glob("*/*"))


def test_code_is_kept_beside_the_source_where_the_cache_cannot_be_written(run, tmp_path):
    (tmp_path / "cache").touch()
    assert [run(), run()] == [(21, True), (21, False)]


def test_a_cut_off_file_is_replaced(run, tmp_path):
    run()
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert [run(), run()] == [(21, True), (21, False)]
