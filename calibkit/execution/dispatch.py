"""The one loop that keeps workers busy, follows their progress and reassigns lost work."""

import itertools
import pickle
import statistics
import time
from collections import deque
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any, Self

from calibkit.execution.tasks import Outcome, Parcel, Task
from calibkit.execution.transports import Arrivals, ExecutorSlots, InProcess
from calibkit.execution.workers import Workers

MAX_LOSSES = 3
"""A run that loses this many workers is the likely cause, as when it exhausts their memory."""
_PATIENCE = 0.2
# Lag is judged against enough runs, and not on a scale where a busy machine decides.
_MIN_RUNS_FOR_LAG = 5
_MIN_LAG_SECONDS = 2.0
# Never reused: MPI ranks outlive a dispatch, and may still answer one of its tasks.
_task_numbers = itertools.count()


@dataclass
class _Job:
    key: Any
    argument: Any
    number: int = -1
    started: float = 0.0
    loading: bool = False
    failures: int = 0
    losses: int = 0
    lagged: bool = False


class Dispatch:
    """Calls of one function on workers: `submit` arguments, and `wait` for outcomes.

    Outcomes are "done", "failed", "crashed" or "timeout", after any retries. An exception other
    than RunError is raised here. Calls that are unfinished on exit are cancelled.
    """

    def __init__(self, workers: Workers, parcel: Parcel, timeout: float | None = None) -> None:
        if timeout and isinstance(workers.transport, InProcess):
            workers.go_local(1)
        self._workers = workers
        self._parcel = parcel
        self._timeout = timeout
        self._waiting: deque[_Job] = deque()
        self._running: dict[int, _Job] = {}
        self._idle = deque(w for w in range(workers.size) if w not in workers.frozen)
        self._durations: deque[float] = deque(maxlen=200)
        self._lag_checked = self._load_seconds = 0.0

    def __enter__(self) -> Self:
        self._workers.stop.deferred = True
        return self

    def __exit__(self, *exception: object) -> None:
        # A call that is about to end is cheaper to wait for than its worker is to restart.
        deadline = time.monotonic() + _PATIENCE
        remote = not isinstance(self._workers.transport, InProcess)
        while self._running and remote and exception[0] is None and time.monotonic() < deadline:
            for worker, outcome in self._receive():
                self._take(worker, outcome)
        for worker in self._running:
            self._cancel(worker)
        self._workers.stop.deferred = False

    def __len__(self) -> int:
        """The number of calls that are waiting or running."""
        return len(self._waiting) + len(self._running)

    @property
    def room(self) -> int:
        """The number of workers with nothing to do."""
        return len(self._idle)

    def submit(self, key: Any, argument: Any) -> None:
        self._waiting.append(_Job(key, argument))
        self._assign()

    def wait(self) -> list[tuple[Any, Outcome]]:
        """The keys and outcomes of calls that have ended; none if a moment passes without any."""
        self._workers.stop.check()
        ended = []
        for worker, outcome in self._receive():
            if (job := self._take(worker, outcome)) and (
                final := self._judge(worker, job, outcome)
            ):
                ended.append((job.key, final))
        ended += self._move_laggards()
        if len(self._workers.frozen) == self._workers.size:
            raise RuntimeError("no worker answers any more; repeat the command to go on")
        self._assign()
        return ended

    def _assign(self) -> None:
        workers, parcel = self._workers, self._parcel
        while self._idle and self._waiting:
            worker, job = self._idle.popleft(), self._waiting.popleft()
            job.number, job.started = next(_task_numbers), time.monotonic()
            job.loading = (worker, parcel.token) not in workers.loaded
            if not isinstance(workers.transport, InProcess):
                workers.loaded.add((worker, parcel.token))
            self._running[worker] = job
            enclosed = parcel if job.loading else None
            task = Task(job.number, parcel.token, enclosed, job.argument, self._timeout)
            try:
                workers.transport.send(worker, task)
            except BrokenExecutor:
                self._leave_executor()
            except BaseException:
                del self._running[worker]
                raise

    def _receive(self) -> Arrivals:
        try:
            return self._workers.transport.receive(_PATIENCE)
        except BrokenExecutor:
            self._leave_executor()
            return []

    def _take(self, worker: int, outcome: Outcome) -> _Job | None:
        """Update the worker's state, and return its job unless the outcome is a stale one."""
        frozen = self._workers.frozen
        if worker in frozen and outcome.kind != "frozen":
            frozen.remove(worker)
            self._idle.append(worker)
        job = self._running.get(worker)
        if job is None or job.number != outcome.number:
            return None
        del self._running[worker]
        if outcome.kind == "frozen":
            frozen.add(worker)
        else:
            self._idle.append(worker)
        if outcome.kind in ("lost", "frozen"):
            self._report(worker, outcome.reason)
        if outcome.kind not in ("done", "failed"):
            self._workers.loaded.discard((worker, self._parcel.token))
        return job

    def _judge(self, worker: int, job: _Job, outcome: Outcome) -> Outcome | None:
        """The final outcome of a job, or None after putting it back in line."""
        match outcome.kind:
            case "done":
                self._durations.append(outcome.seconds)
                if job.loading:
                    overhead = time.monotonic() - job.started - outcome.seconds
                    self._load_seconds = max(self._load_seconds, overhead)
                return outcome
            case "timeout":
                return outcome
            case "raised":
                raise pickle.loads(outcome.value)
            # A scheduler's SIGTERM reaches models too, and then a failure is not their fault.
            case "failed" | "crashed" if not self._workers.stop.signalled:
                job.failures += 1
                if job.failures > self._workers.settings.retries:
                    return outcome
            case "lost":
                job.losses += 1
                if job.losses == MAX_LOSSES:
                    reason = f"{outcome.reason} in {MAX_LOSSES} tries; it may be out of memory"
                    return outcome._replace(kind="crashed", reason=reason)
        self._waiting.appendleft(job)
        return None

    def _move_laggards(self) -> list[tuple[Any, Outcome]]:
        """Give a slow call to another worker. If it is slow there too, the point is to blame."""
        factor, now = self._workers.settings.lag_factor, time.monotonic()
        if not factor or len(self._durations) < _MIN_RUNS_FOR_LAG:
            return []
        if now - self._lag_checked < _PATIENCE or isinstance(
            self._workers.transport, ExecutorSlots
        ):
            return []
        self._lag_checked = now
        limit = max(factor * statistics.median(self._durations), _MIN_LAG_SECONDS)
        rule = f"took over {factor:g} times the median run time (the rule execution.lag_factor)"
        ended = []
        for worker, job in list(self._running.items()):
            if now - job.started < limit + 3 * self._load_seconds * job.loading:
                continue
            self._cancel(worker)
            del self._running[worker]
            self._idle.append(worker)
            if job.lagged:
                reason = f"killed since it twice {rule}"
                ended.append((job.key, Outcome(job.number, "timeout", None, reason, limit)))
            else:
                job.lagged = True
                self._waiting.appendleft(job)
                self._report(worker, f"a run {rule}")
        return ended

    def _cancel(self, worker: int) -> None:
        self._workers.transport.cancel(worker)
        self._workers.loaded.discard((worker, self._parcel.token))

    def _report(self, worker: int, what: str) -> None:
        noun = self._workers.transport.noun
        self._workers.log.add(f"{noun} {worker + 1}: {what}; its work was reassigned")

    def _leave_executor(self) -> None:
        self._workers.log.add("a process of the executor died; local processes took over its work")
        self._workers.go_local(self._workers.size)
        self._waiting.extendleft(self._running.values())
        self._running.clear()
        self._idle = deque(range(self._workers.size))
