import os
import signal
import time
from types import SimpleNamespace

import pytest

from lsm_seg._base import jobs
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import run_jobs
from lsm_seg._base.threads import thread_count, use_threads

IN_PROCESS = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}


def square(number):
    if number == 3:
        raise InputError("three\nis bad")
    return number**2, os.getpid(), thread_count()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failure_stops_nothing_and_workers_share_out_the_threads(threads):
    with use_threads(threads):
        outcomes = {outcome.item: outcome for outcome in run_jobs(square, range(6))}
    assert outcomes.pop(3).error == "three is bad"
    assert {item: outcome.value[0] for item, outcome in outcomes.items()} == {0: 0, 1: 1, 2: 4, 4: 16, 5: 25}
    assert (outcomes[5].value[1] == os.getpid()) == (threads == 1)
    assert outcomes[5].value[2] == 1


@pytest.mark.parametrize(
    ("seconds", "here"),
    [
        pytest.param([0.9, 0.1, 0.1, 0.1, 0.1], 5, id="short"),
        pytest.param([3, 2, 2, 2, 2], 1, id="long"),
        pytest.param([0] * 90 + [2] * 10, 91, id="resumed"),
        pytest.param([0.05] * 4 + [0.3] + [0.05] * 15, 20, id="one slow"),
        pytest.param([0, 0, 0, 9, 9], 5, id="one left"),
    ],
)
def test_workers_start_only_once_they_would_save_time(monkeypatch, seconds, here):
    ticks = iter([tick for each in seconds for tick in (0, each)])
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(jobs, "_START_SECONDS", 1)
    with use_threads(2):
        processes = [outcome.value[1] for outcome in run_jobs(square, range(4, 4 + len(seconds)))]
    assert [each == os.getpid() for each in processes] == [True] * here + [False] * (len(seconds) - here)


def die_at_two(number):
    if number == 2:
        os.kill(os.getpid(), signal.SIGTERM)
    return number


def test_only_the_item_that_kills_its_worker_is_blamed():
    with use_threads(2):
        errors = {outcome.item: outcome.error for outcome in run_jobs(die_at_two, range(5))}
    assert sorted(errors) == [0, 1, 2, 3, 4]
    assert "killed" in errors.pop(2) and not any(errors.values())


def test_a_task_that_dask_gave_up_on_is_tried_alone_before_it_is_blamed(monkeypatch):
    distributed = pytest.importorskip("distributed")
    submit, deaths = distributed.Client.submit, {1: 1, 2: 99}

    def die():
        raise distributed.KilledWorker("task", SimpleNamespace(address="a worker"), 3)

    def submit_or_die(client, attempt, function, position, *more, **options):
        deaths[position] = deaths.get(position, 0) - 1
        arguments = (die,) if deaths[position] >= 0 else (attempt, function, position, *more)
        return submit(client, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", submit_or_die)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **IN_PROCESS) as cluster:
        outcomes = list(run_jobs(abs, [-4, -5, -6], scheduler=cluster.scheduler_address))
    assert {outcome.item: outcome.value for outcome in outcomes} == {-4: 4, -5: 5, -6: None}
    assert [outcome.item for outcome in outcomes if outcome.error] == [-6]


def test_a_lost_scheduler_is_one_error_and_not_one_for_each_item():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **IN_PROCESS) as cluster:
        outcomes = run_jobs(time.sleep, [0.05] * 200, scheduler=cluster.scheduler_address)
        assert next(outcomes).error is None
    with pytest.raises(InputError, match=r"the dask cluster at .* failed"):
        list(outcomes)
