"""A fork waits until no other thread is in the middle of our work.

A child has one thread, so a lock that another held at the fork stays locked in it for ever. OpenCV,
onnxruntime, numba and Python's own imports all take such locks, above all on first use.
"""

import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Longer than any first call. A fork goes ahead after that, in case the work is waiting for the fork.
_PATIENCE = 120


class _Gate:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.working: set[int] = set()
        self.forking: set[int] = set()

    def set_working(self, working: bool) -> bool:
        """Returns what this thread was before."""
        me = threading.get_ident()
        with self.changed:
            if (before := me in self.working) != working:
                if working:
                    self.changed.wait_for(lambda: not self.forking - {me})
                self.working ^= {me}
                self.changed.notify_all()
        return before

    def close(self) -> None:
        with self.changed:
            self.forking.add(threading.get_ident())
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.working <= self.forking, _PATIENCE)

    def open(self) -> None:
        with self.changed:
            self.forking.discard(threading.get_ident())
            self.changed.notify_all()


_gate = _Gate()
if hasattr(os, "register_at_fork"):
    # The last to register is asked first. The two unused imports take locks that the work still needs.
    os.register_at_fork(before=_gate.close, after_in_parent=_gate.open, after_in_child=_gate.reset)


@contextmanager
def forks_wait(wait: bool = True) -> Iterator[None]:
    """Make other threads' forks wait for this block; or, within such a block, let them through."""
    before = _gate.set_working(wait)
    try:
        yield
    finally:
        _gate.set_working(before)
