import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from lsm_seg._base import cache as cache_module
from lsm_seg._base.cache import StageCache, content_key

ARRAY = np.arange(250, dtype=np.float32).reshape(10, 25)


def test_keys_follow_content_settings_and_format(tmp_path, monkeypatch):
    keys = [
        ARRAY,
        ARRAY + 1,
        ARRAY.reshape(25, 10),
        ARRAY.view(np.int32),
        [ARRAY, {"size": 1}],
        [ARRAY, {"size": 2}],
    ]
    assert len({content_key(key) for key in keys}) == len(keys)
    cache = StageCache(tmp_path)
    cache.put("stage", ARRAY, ARRAY)
    np.testing.assert_array_equal(cache.get("stage", np.asfortranarray(ARRAY)), ARRAY, strict=True)
    monkeypatch.setattr(cache_module, "CACHE_FORMAT", 2)
    assert cache.get("stage", ARRAY) is None


@pytest.mark.parametrize(
    "damage", [lambda data: data[:500], lambda data: b"", lambda data: data[:500] + b"x" + data[501:]]
)
def test_a_damaged_entry_is_recomputed(tmp_path, damage):
    cache = StageCache(tmp_path)
    cache.put("stage", 1, ARRAY)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_array_equal(cache.fetch("stage", 1, lambda: -ARRAY), -ARRAY)
    np.testing.assert_array_equal(cache.get("stage", 1), -ARRAY)


def test_what_was_used_longest_ago_goes_first_and_strangers_stay(tmp_path):
    cache = StageCache(tmp_path, limit=2500)
    for key in "ab":
        cache.put("stage", key, ARRAY)
    for entry in tmp_path.iterdir():
        os.utime(entry, (0, 0))
    np.save(tmp_path / "mine.npy", ARRAY)
    cache.get("stage", "a")
    cache.put("stage", "c", ARRAY)
    assert [cache.get("stage", key) is not None for key in "abc"] == [True, False, True]
    cache.clear()
    assert list(tmp_path.iterdir()) == [tmp_path / "mine.npy"]


def test_a_large_cache_keeps_its_limit_without_being_read_for_each_entry(tmp_path, monkeypatch):
    cache, counts = StageCache(tmp_path, limit=400_000), []
    for key in range(400):
        cache.put("stage", key, ARRAY)
    entries = StageCache._entries
    monkeypatch.setattr(StageCache, "_entries", lambda self: counts.append(1) or entries(self))
    for key in range(400, 500):
        cache.put("stage", key, ARRAY)
    assert len(counts) <= 10
    assert 350_000 < sum(cache.usage()["stage"]) <= 400_000


def test_an_unwritable_cache_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert StageCache(tmp_path / "file" / "cache").fetch("stage", 1, lambda: ARRAY) is ARRAY


def churn(cache):
    return all(
        np.array_equal(cache.fetch("stage", n % 7, lambda n=n: ARRAY + n % 7), ARRAY + n % 7)
        for n in range(200)
    )


def test_two_processes_share_a_crowded_cache(tmp_path):
    cache = StageCache(tmp_path, limit=5000)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert list(pool.map(churn, [cache, cache])) == [True, True]
    assert sum(cache.usage()["stage"]) <= 5000
