import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import chdir
from multiprocessing import resource_tracker
from pathlib import Path

import pytest

from calibkit.errors import InputError, PausedError
from calibkit.execution.dispatch import Dispatch
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.tasks import Parcel
from calibkit.execution.workers import open_workers
from calibkit.simulators.base import RunError
from tests.execution.processes import lines


def outcomes(workers, function, arguments, timeout=None):
    found = {}
    parcel = function if isinstance(function, Parcel) else Parcel(function)
    with Dispatch(workers, parcel, timeout) as dispatch:
        for key, argument in enumerate(arguments):
            dispatch.submit(key, argument)
        while dispatch:
            found.update(dispatch.wait())
    return [found[key] for key in sorted(found)]


def model_that(action, at=2, once=False):
    """Squares its argument, after `action` at one of them."""

    def model(n):
        if n == at and not (once and Path("happened").exists()):
            Path("happened").touch()
            action()
        return n * n

    return model


def spawning_pool():
    with chdir("/"):  # The tracker lives as long as this process, and is no orphan.
        resource_tracker.ensure_running()
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def test_a_slow_call_holds_up_no_other():
    def model(n):
        while n == 0 and not Path("9").exists():
            time.sleep(0.01)
        Path(str(n)).touch()
        return os.getpid()

    with open_workers(2) as workers:
        pids = [outcome.value for outcome in outcomes(workers, model, range(10))]
    assert len(set(pids[1:])) == 1
    assert os.getpid() != pids[0] != pids[1]


def test_a_model_is_sent_to_each_worker_once():
    def arrive():
        with Path("arrivals").open("a") as file:
            print(os.getpid(), file=file)
        return abs

    class Model:
        def __reduce__(self):
            return arrive, ()

    parcel = Parcel(Model())
    with open_workers(2) as workers:
        for _ in range(3):
            assert [o.value for o in outcomes(workers, parcel, [-1, -2, -3])] == [1, 2, 3]
    assert len(lines("arrivals")) == len(set(lines("arrivals"))) == 2


def test_workers_use_one_blas_thread_unless_told(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "16")
    for settings, expected in [(None, "1"), (ExecutionSettings(threads=3), "3")]:
        with open_workers(1, settings) as workers:
            assert outcomes(workers, os.getenv, ["OPENBLAS_NUM_THREADS"])[0].value == expected


def test_a_segfault_fails_one_call_and_names_the_line():
    with open_workers(1) as workers:
        results = outcomes(workers, model_that(lambda: ctypes.memset(0, 0, 1)), range(5))
    assert [o.value for o in results] == [0, 1, None, 9, 16]
    assert "Segmentation fault" in results[2].reason
    assert "test_dispatch.py, line" in results[2].reason


@pytest.mark.parametrize("choice", [None, "threads"])
def test_a_hang_is_killed_with_its_children(choice):
    def hang():
        subprocess.Popen(["sleep", "600"])
        subprocess.run(["sleep", "600"])

    with ThreadPoolExecutor(1) as pool, open_workers(choice and pool) as workers:
        results = outcomes(workers, model_that(hang), range(4), timeout=1.0)
    assert [o.value for o in results] == [0, 1, None, 9]
    assert "after 1 s by the rule model.timeout" in results[2].reason


def test_the_timeout_does_not_count_loading_or_queueing():
    class SlowToLoad:
        def __reduce__(self):
            return (lambda: time.sleep(1.2) or time.sleep), ()

    with open_workers(1) as workers:
        results = outcomes(workers, SlowToLoad(), [0.1] * 3, timeout=1.0)
    assert {o.kind for o in results} == {"done"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_work_of_a_killed_or_stopped_worker_is_reassigned(number, tmp_path):
    model = model_that(lambda: os.kill(os.getpid(), number), once=True)
    with open_workers(2, folder=tmp_path) as workers:
        assert [o.value for o in outcomes(workers, model, range(5))] == [0, 1, 4, 9, 16]
    with open_workers(None, folder=tmp_path) as later:
        (fault,) = later.faults
    assert "its work was reassigned" in fault


def test_a_call_that_always_loses_its_worker_fails():
    with open_workers(1) as workers:
        results = outcomes(workers, model_that(lambda: os.kill(os.getpid(), 9)), [2, 3])
    assert "out of memory" in results[0].reason
    assert results[1].value == 9


@pytest.mark.parametrize("once", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_laggard_is_moved_once(once):
    model = model_that(lambda: time.sleep(600), at=7, once=once)
    with open_workers(2, ExecutionSettings(lag_factor=10)) as workers:
        result = outcomes(workers, model, range(10))[7]
    assert result.value == 49 if once else "execution.lag_factor" in result.reason
    assert "execution.lag_factor" in workers.faults[0]


@pytest.mark.parametrize(("retries", "kind"), [(0, "failed"), (1, "done")])
def test_retries(retries, kind):
    def fail():
        raise RunError("no")

    with open_workers(None, ExecutionSettings(retries=retries)) as workers:
        assert outcomes(workers, model_that(fail, once=True), [2])[0].kind == kind


def test_an_unexpected_exception_comes_back_with_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught, open_workers(2) as workers:
        outcomes(workers, model_that(lambda: 1 / 0), range(5))
    assert "test_dispatch.py" in caught.value.__notes__[0]


def test_threads_share_a_model_that_processes_cannot():
    lock = threading.Lock()
    model = model_that(lock.locked)
    with ThreadPoolExecutor(3) as pool, open_workers(pool) as workers:
        assert workers.size == 3
        assert [o.value for o in outcomes(workers, model, range(4))] == [0, 1, 4, 9]
    with pytest.raises(InputError, match="cannot be sent"), open_workers(1) as workers:
        outcomes(workers, model, [1])


def test_local_processes_take_over_from_a_broken_executor():
    with spawning_pool() as pool, open_workers(pool) as workers:
        results = outcomes(workers, model_that(lambda: os._exit(3)), range(5))
    assert [o.value for o in results] == [0, 1, None, 9, 16]
    assert "executor" in workers.faults[0]


def test_the_wall_time_stops_running_calls():
    settings = ExecutionSettings(wall_time="0.5s")
    with pytest.raises(PausedError, match="wall_time"), open_workers(2, settings) as workers:
        outcomes(workers, time.sleep, [600] * 3)


@pytest.mark.parametrize("choice", [None, 1])
def test_sigterm_pauses_even_if_the_model_swallows_it(choice):
    coordinator = os.getpid()

    def model(_):
        try:
            os.kill(coordinator, signal.SIGTERM)
            time.sleep(600)
        except Exception:
            return "garbage"

    with pytest.raises(PausedError, match="SIGTERM"), open_workers(choice) as workers:
        outcomes(workers, model, [0])
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("choice", [0, -1, "many", 2.5])
def test_bad_choices_of_workers(choice):
    with pytest.raises(InputError, match="workers must be"), open_workers(choice):
        pass
