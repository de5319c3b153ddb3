import os
import threading
import time

import pytest

from lsm_seg import Potts, solve
from lsm_seg._base.threads import map_threads, use_threads

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def in_a_child(question):
    if not (child := os.fork()):
        try:
            with use_threads(2):
                os._exit(int(question()))
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_child_inherits_no_lock_that_our_work_held():
    library, inside = threading.Lock(), threading.Event()

    def work():
        with use_threads(2), library:
            inside.set()
            time.sleep(0.1)
            map_threads(time.sleep, [0.02] * 4)  # The helpers must go on while the fork waits.

    (thread := threading.Thread(target=work)).start()
    inside.wait()
    assert in_a_child(library.locked) == 0
    thread.join()


def test_a_fork_does_not_wait_for_a_callback_that_waits_for_it():
    inside, forked, in_time = threading.Event(), threading.Event(), []

    def callback(_):
        inside.set()
        in_time.append(forked.wait(20))

    arguments = [[0.0, 1.0], [1.0, 0.0]], Potts([(0, 1)], 1.0)
    (thread := threading.Thread(target=solve, args=arguments, kwargs={"callback": callback})).start()
    assert inside.wait(120) and in_a_child(int) == 0
    forked.set()
    thread.join()
    assert all(in_time)
