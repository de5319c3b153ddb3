"""One function over many items, on this machine's cores or on a dask cluster."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.countdown import Countdown
from lsm_seg._base.errors import InputError, is_disk_full, one_line
from lsm_seg._base.threads import map_threads, spans, thread_count, use_threads

Item = TypeVar("Item")
_Answer = tuple[int, Any, str | None]  # An item's position, and its value or its error.
_most_workers: ContextVar[int | None] = ContextVar("workers", default=None)
_START_SECONDS = 2.0  # Workers import and load all afresh, and repay that only on longer work.
_PACE_ITEMS = 8  # Neither one slow item nor the many that a resumed run skips should set the pace.


@dataclass(frozen=True)
class Outcome(Generic[Item]):
    item: Item
    value: Any  # What the function returned, or None if it failed.
    error: str | None  # One line, or None if it succeeded.


@contextmanager
def at_most_workers(count: int) -> Iterator[None]:
    """Let the local jobs of this block run `count` at a time, which is what memory holds."""
    token = _most_workers.set(max(count, 1))
    try:
        yield
    finally:
        _most_workers.reset(token)


def prepare_process() -> None:
    """Commands guard memory themselves, in place of Pillow's limit, and say in one line what went wrong."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None
    for name in ("tifffile", "distributed.client"):
        logging.getLogger(name).disabled = True


def run_jobs(
    function: Callable[[Item], Any],
    items: Sequence[Item],
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    in_threads: bool = False,
    description: str | None = "images",
) -> Iterator[Outcome[Item]]:
    """Yield each item's outcome as it ends, in any order, with a `Countdown` unless `description` is None.

    `function` and the items travel to other processes: keep them small and their paths absolute.
    Local work shares out the threads that `use_threads` allows, among at most `workers` processes; or with
    `in_threads` it stays in this process, so that `function` may keep state. A full disk ends all the work.
    """
    if not items:
        return
    here = _in_threads(function, items) if in_threads else _locally(function, items, workers)
    answers: Any = _on_cluster(function, items, scheduler) if scheduler else here
    progress = Countdown(len(items) if description else 0, description or "")
    with closing(answers), closing(progress):
        for position, value, error in answers:
            progress.advance()
            yield Outcome(items[position], value, error)


def worker_count(items: int, most: int | None = None) -> int:
    """How many local processes share the items that follow the first."""
    return max(min(thread_count(), most or _most_workers.get() or items, items - 1), 1)


def _attempt(function: Callable[[Item], Any], position: int, item: Item, threads: int) -> _Answer:
    try:
        with use_threads(threads):
            return position, function(item), None
    except Exception as error:
        if is_disk_full(error):
            raise
        return position, None, one_line(error)


def _in_threads(function: Callable[[Item], Any], items: Sequence[Item]) -> Iterator[_Answer]:
    for span in spans(len(items), 4 * thread_count()):
        yield from map_threads(lambda at: _attempt(function, at, items[at], 1), range(span.start, span.stop))


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it is killed."""

    def watch() -> None:
        while os.name != "posix" or os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    prepare_process()
    # tqdm's own lock is a named semaphore, which a stopped worker would leave behind.
    tqdm.set_lock(threading.RLock())
    threading.Thread(target=watch, daemon=True).start()


def _locally(function: Callable[[Item], Any], items: Sequence[Item], most: int | None) -> Iterator[_Answer]:
    """Items run here until, at their latest pace, workers would save more time than they take to start.

    The first always does, so that kernels are compiled once and not by every worker.
    """
    threads, pending = thread_count(), dict(enumerate(items))
    latest: deque[float] = deque(maxlen=_PACE_ITEMS)
    for position in range(len(items)):
        workers, start = worker_count(len(pending), most), time.monotonic()
        answer = _attempt(function, position, pending.pop(position), threads)
        latest.append(max(time.monotonic() - start - (0 if position else _START_SECONDS), 0))
        yield answer
        if sum(latest) / len(latest) * len(pending) * (1 - 1 / workers) > _START_SECONDS:
            break
    while pending:
        yield from _in_processes(function, pending, list(pending), workers, threads // workers)
        # Any of those under way may have killed the pool, so each gets a try alone.
        for suspect in list(pending)[:workers]:
            yield from _in_processes(function, pending, [suspect], workers, threads)
            if suspect in pending:
                del pending[suspect]
                yield suspect, None, "its process was killed, even alone; perhaps for memory"


def _in_processes(
    function: Callable[[Item], Any], pending: dict[int, Item], chosen: list[int], workers: int, threads: int
) -> Iterator[_Answer]:
    """Takes what is answered out of `pending`, and stops early if a worker is killed."""
    from joblib import Parallel, delayed

    calls = [delayed(_attempt)(function, position, pending[position], threads) for position in chosen]
    pool = Parallel(
        workers,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
    )
    with suppress(BrokenExecutor), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # It counts the tasks that Ctrl-C cancelled.
        with closing(pool(calls)) as answers:
            for answer in answers:
                del pending[answer[0]]
                yield answer


def _attempt_on_worker(function: Callable[[Item], Any], position: int, item: Item, version: str) -> _Answer:
    from threadpoolctl import threadpool_limits

    if version != __version__:
        return position, None, f"a worker has lsm-seg {__version__}, but this is {version}"
    prepare_process()
    threadpool_limits(1)  # dask gives each task one thread, but does not tell the numerical libraries.
    return _attempt(function, position, item, 1)


def _on_cluster(function: Callable[[Item], Any], items: Sequence[Item], address: str) -> Iterator[_Answer]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("--scheduler needs the dask extra: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no dask scheduler answers at {address} ({error})") from error
    with client:
        if not client.nthreads():
            tqdm.write(f"Waiting for a worker; start one with: dask worker {address}", file=sys.stderr)

        def attempt(chosen: Iterable[int]) -> Generator[_Answer, None, list[int]]:
            """Returns the positions on which dask gave up because workers died."""
            killed = []
            futures = {
                client.submit(_attempt_on_worker, function, each, items[each], __version__, pure=False): each
                for each in chosen
            }
            for future in as_completed(futures, loop=client.loop):
                position = futures.pop(future)
                try:
                    answer = future.result()
                except KilledWorker:
                    killed.append(position)
                    continue
                except Exception as error:  # Not the item's fault, so the others would fail alike.
                    why = "its scheduler has gone" if future.cancelled() else one_line(error)
                    raise InputError(
                        f"the dask cluster at {address} failed: {why}; the same command goes on later"
                    ) from error
                finally:
                    future.release()
                yield answer
            return killed

        # dask counts a death against the tasks that were only waiting on that worker too.
        for suspect in (yield from attempt(range(len(items)))):
            if (yield from attempt([suspect])):
                yield suspect, None, "worker after worker died on it, even alone; perhaps for memory"
