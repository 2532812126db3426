"""MPI as a transport: rank 0 coordinates, and each other rank relays tasks to a child process.

Only non-blocking point-to-point calls are used. Blocking calls spin a core, and a frozen rank
would hang them, as it would any collective.
"""

import pickle
import time
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from calibkit.execution.child import Child
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.tasks import Outcome, Task
from calibkit.execution.transports import Arrivals

_TAG = 9373
_ALIVE = Outcome(-1, "alive")
_LOOK_SECONDS = 0.1
"""How often a busy rank looks for orders."""
_BEATS_PER_SILENCE = 5


class Mailbox:
    """Messages between ranks, in order for each pair."""

    def __init__(self) -> None:
        self._sending: list[tuple[MPI.Request, bytes]] = []
        self._arriving: dict[int, list[tuple[MPI.Request, bytearray]]] = {}
        self._status = MPI.Status()

    @property
    def sending(self) -> bool:
        """Whether a message still needs this rank to call MPI."""
        self._sending = [entry for entry in self._sending if not entry[0].Test()]
        return bool(self._sending)

    def send(self, rank: int, message: Any) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        request = MPI.COMM_WORLD.Isend(content, rank, _TAG)
        if not request.Test():
            self._sending.append((request, content))

    def receive(self, seconds: float, waited: float = 0.0) -> list[tuple[int, Any]]:
        """Messages with their senders. Polling slows as the wait, `waited` included, grows."""
        start = time.monotonic()
        while not (messages := self._collect()):
            if (elapsed := time.monotonic() - start) >= seconds:
                break
            in_transit = self.sending or self._arriving
            time.sleep(1e-4 if in_transit else min(max((waited + elapsed) / 10, 1e-4), 0.02))
        return messages

    def _collect(self) -> list[tuple[int, Any]]:
        status = self._status
        while found := MPI.COMM_WORLD.Improbe(MPI.ANY_SOURCE, _TAG, status):
            buffer = bytearray(status.Get_count())
            self._arriving.setdefault(status.source, []).append((found.Irecv(buffer), buffer))
        messages = []
        for rank, queue in list(self._arriving.items()):
            while queue and queue[0][0].Test():
                messages.append((rank, pickle.loads(queue.pop(0)[1])))
            if not queue:
                del self._arriving[rank]
        return messages


class Ranks:
    """Rank 0's end. Worker k is rank k + 1. `relaunch` is given if a supervisor can do that."""

    noun = "MPI rank"

    def __init__(self, relaunch: Callable[[], None] | None) -> None:
        self.size = MPI.COMM_WORLD.size - 1
        self._mailbox = Mailbox()
        self._relaunch = relaunch
        self._silence = 0.0
        self._busy: dict[int, tuple[int, float]] = {}
        """The number of each busy worker's task, and when it was sent."""
        self._heard: dict[int, float] = {}
        self._frozen: set[int] = set()
        # Counts only time spent listening: ranks are not to blame if this one was suspended.
        self._clock = self._checked = self._last_arrival = 0.0

    def configure(self, settings: ExecutionSettings) -> None:
        self._silence = settings.silence
        for worker in range(self.size):
            self._mailbox.send(worker + 1, (settings.threads, settings.silence))

    def send(self, worker: int, task: Task) -> None:
        self._busy[worker] = task.number, self._clock
        self._heard[worker] = self._clock
        self._mailbox.send(worker + 1, task)

    def receive(self, seconds: float) -> Arrivals:
        if self._frozen and self._relaunch and not self._has_long_runs():
            self._relaunch()
        start = time.monotonic()
        messages = self._mailbox.receive(seconds, self._clock - self._last_arrival)
        self._clock += min(time.monotonic() - start, 2 * seconds)
        arrivals = [(rank - 1, outcome) for rank, outcome in messages]
        for worker, outcome in arrivals:
            self._heard[worker] = self._last_arrival = self._clock
            self._frozen.discard(worker)
            if worker in self._busy and self._busy[worker][0] == outcome.number:
                del self._busy[worker]
        return arrivals + self._newly_frozen()

    def cancel(self, worker: int) -> None:
        self._busy.pop(worker, None)
        self._mailbox.send(worker + 1, "cancel")

    def close(self) -> None:
        """The ranks stay, for later calls."""
        for worker in list(self._busy):
            self.cancel(worker)

    def release(self, seconds: float) -> bool:
        """Tell all ranks to exit. False if any fails to answer, and so would hang the job."""
        silent = set(range(1, self.size + 1))
        for rank in silent:
            self._mailbox.send(rank, "exit")
        deadline = time.monotonic() + seconds
        while silent and time.monotonic() < deadline:
            silent -= {rank for rank, message in self._mailbox.receive(0.1) if message == "exit"}
        return not silent

    def _newly_frozen(self) -> Arrivals:
        if self._clock - self._checked < self._silence / _BEATS_PER_SILENCE:
            return []
        self._checked, arrivals = self._clock, []
        for worker, (number, _) in list(self._busy.items()):
            if self._clock - self._heard[worker] > self._silence:
                self.cancel(worker)
                self._frozen.add(worker)
                reason = f"silent for {self._silence:g} s (the rule execution.silence)"
                arrivals.append((worker, Outcome(number, "frozen", reason=reason)))
        return arrivals

    def _has_long_runs(self) -> bool:
        """A relaunch would throw these away, which costs more than doing without a rank."""
        return any(self._clock - sent > self._silence for _, sent in self._busy.values())


def serve() -> None:
    """Work for rank 0 until it says to exit."""
    mailbox, child = Mailbox(), Child(1)
    beat, last_sent = 1.0, time.monotonic()
    while True:
        if child.task is None:
            orders = mailbox.receive(1.0, time.monotonic() - last_sent)
        else:
            outcome = child.poll(1e-3 if mailbox.sending else min(_LOOK_SECONDS, beat))
            if outcome or time.monotonic() - last_sent > beat:
                mailbox.send(0, outcome or _ALIVE)
                last_sent = time.monotonic()
            orders = [] if outcome else mailbox.receive(0)
        for _, order in orders:
            match order:
                case Task():
                    child.send(order)
                    last_sent = time.monotonic()
                case "cancel":
                    if child.task is not None:
                        child.kill()
                    mailbox.send(0, _ALIVE)
                case "exit":
                    child.kill()
                    mailbox.send(0, "exit")
                    while mailbox.sending:
                        time.sleep(1e-3)
                    return
                case (threads, silence):
                    child.kill()
                    child, beat = Child(threads), silence / _BEATS_PER_SILENCE
