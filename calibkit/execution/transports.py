"""Ways to carry tasks to workers and outcomes back. `dispatch` makes all the decisions."""

import os
import queue
import selectors
import time
from concurrent.futures import Executor, Future
from typing import Protocol

from calibkit.execution.child import Child
from calibkit.execution.stopping import Stop
from calibkit.execution.tasks import Outcome, Task, call, perform

Arrivals = list[tuple[int, Outcome]]
"""Outcomes, each with the number of its worker."""


class Transport(Protocol):
    size: int
    noun: str
    """What a worker is called in messages."""

    def send(self, worker: int, task: Task) -> None: ...

    def receive(self, seconds: float) -> Arrivals:
        """What has arrived, after waiting up to `seconds` for the first."""

    def cancel(self, worker: int) -> None:
        """Free a worker of its task."""

    def close(self) -> None: ...


class InProcess:
    """The calling process as the only worker, with no pickling and no protection."""

    size = 1
    noun = "worker"

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._task: Task | None = None

    def send(self, worker: int, task: Task) -> None:
        self._task = task

    def receive(self, seconds: float) -> Arrivals:
        task, self._task = self._task, None
        if task is None:
            return []
        assert task.parcel is not None
        deferred, self._stop.deferred = self._stop.deferred, False
        try:
            outcome = call(task.parcel.function, task)
        finally:
            self._stop.deferred = deferred
        # A model that caught the interruption may have returned anything.
        return [] if self._stop.signalled else [(0, outcome)]

    def cancel(self, worker: int) -> None:
        self._task = None

    def close(self) -> None:
        self._task = None


class LocalProcesses:
    """Child processes of this one, started when they are first needed."""

    noun = "worker"

    def __init__(self, size: int, threads: int) -> None:
        self.size = size
        self._children = [Child(threads) for _ in range(size)]
        self._busy = selectors.DefaultSelector()
        self._descriptors: dict[int, int] = {}
        self._checked = time.monotonic()

    def send(self, worker: int, task: Task) -> None:
        child = self._children[worker]
        child.send(task)
        self._descriptors[worker] = child.fileno()
        self._busy.register(child.fileno(), selectors.EVENT_READ, worker)

    def receive(self, seconds: float) -> Arrivals:
        ready = [key.data for key, _ in self._busy.select(seconds)]
        arrivals = [(worker, self._release(worker).read()) for worker in ready]
        if time.monotonic() - self._checked > 0.5:
            self._checked = time.monotonic()
            for worker in list(self._descriptors):
                if outcome := self._children[worker].check():
                    self._release(worker)
                    arrivals.append((worker, outcome))
        return arrivals

    def cancel(self, worker: int) -> None:
        self._release(worker).kill()

    def close(self) -> None:
        self._busy.close()
        for child in self._children:
            child.kill()

    def _release(self, worker: int) -> Child:
        self._busy.unregister(self._descriptors.pop(worker))
        return self._children[worker]


class ExecutorSlots:
    """As many tasks at a time as a `concurrent.futures.Executor` has workers."""

    noun = "executor slot"

    def __init__(self, executor: Executor, size: int | None, threads: int) -> None:
        # The Executor interface has no size; these are the names that implementations use.
        known = getattr(executor, "_max_workers", None) or getattr(executor, "num_workers", None)
        self.size = size or known or os.cpu_count() or 1
        self._executor = executor
        self._threads = threads
        self._futures: dict[int, Future[Outcome]] = {}
        self._finished: queue.SimpleQueue[tuple[int, Future[Outcome]]] = queue.SimpleQueue()

    def send(self, worker: int, task: Task) -> None:
        if task.timeout:
            future = self._executor.submit(_perform_in_child, task, self._threads)
        else:
            future = self._executor.submit(perform, task)
        self._futures[worker] = future
        future.add_done_callback(lambda done: self._finished.put((worker, done)))

    def receive(self, seconds: float) -> Arrivals:
        try:
            worker, future = self._finished.get(timeout=seconds)
        except queue.Empty:
            return []
        return [] if future.cancelled() else [(worker, future.result())]

    def cancel(self, worker: int) -> None:
        self._futures[worker].cancel()

    def close(self) -> None:
        for future in self._futures.values():
            future.cancel()
        while _spare_children:
            _spare_children.pop().kill()


_spare_children: list[Child] = []


def _perform_in_child(task: Task, threads: int) -> Outcome:
    """An executor cannot kill one of its workers, so a task that may need it gets a child."""
    try:
        child = _spare_children.pop()
    except IndexError:
        child = Child(threads)
    child.send(task)
    while (outcome := child.poll(1.0)) is None:
        pass
    _spare_children.append(child)
    return outcome
