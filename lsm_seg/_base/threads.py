"""A thread pool for kernels that release the GIL.

numba's own threading layers either die in forked children or abort when two threads call them.
"""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from lsm_seg._base.errors import InputError
from lsm_seg._base.forks import forks_wait

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_CGROUP, _QUOTA_FILES = "/sys/fs/cgroup", (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_HELPER_NAME = "lsm-seg-helper"
_limit: ContextVar[int | None] = ContextVar("threads", default=None)
# Once glibc has freed a block this large, it reuses freed memory for our many short-lived arrays, where it
# would hand it back and fault in new pages. That is a fifth of a solve. The block is never touched.
bytes(31 << 20)


@cache
def core_count() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _QUOTA_FILES:  # joblib knows this too, but takes a tenth of a second to import.
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in Path(_CGROUP, file).read_text().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def thread_count() -> int:
    return _limit.get() or core_count()


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the kernels inside this block on `count` threads. None leaves the number as it is.

    Every public function does its work in such a block, so this is also where forks are held off.
    """
    if count is not None and count < 1:
        raise InputError(f"threads must be at least 1, not {count}")
    token = _limit.set(count or _limit.get())
    try:
        with nullcontext() if _is_helper() else forks_wait():
            yield
    finally:
        _limit.reset(token)


def _is_helper() -> bool:
    """A helper's caller holds forks off for it, and would never finish if the helper waited for one."""
    return threading.current_thread().name.startswith(_HELPER_NAME)


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(helpers, thread_name_prefix=_HELPER_NAME)


def map_threads(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`function` of every item, in order. Threads take the items first to last; nested calls run serially."""
    threads = thread_count()
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    answers: list[Any] = [None] * len(items)
    tickets = itertools.count()

    def work() -> None:
        with use_threads(1):
            while (index := next(tickets)) < len(items):
                answers[index] = function(items[index])

    pool = _pool(os.getpid(), threads - 1)
    helpers = [pool.submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return answers


def spans(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover range(count). They ignore the thread count, so results do too."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
