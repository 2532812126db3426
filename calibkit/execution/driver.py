"""Driving the sampler with workers: nobody waits for a generation, and nothing is done twice."""

import math
import pickle
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.errors import InputError, PausedError
from calibkit.execution.dispatch import Dispatch
from calibkit.execution.evaluation import TASK_SECONDS, evaluate_pieces
from calibkit.execution.tasks import Outcome, Parcel
from calibkit.execution.workers import Workers
from calibkit.parameters import ParameterSpace
from calibkit.records import fingerprint
from calibkit.saches.sampler import Sampler, Work
from calibkit.saches.settings import STOPPING
from calibkit.sampling import read_options
from calibkit.seeds import resolve_seed
from calibkit.simulators.pickling import hash_callable
from calibkit.storage.checkpoints import Checkpoints
from calibkit.storage.faults import summarise

_JOURNAL_SECONDS = 1e-4
"""Cheaper evaluations are quicker to repeat than to record."""
_MAX_REASONS = 200


def drive(
    log_likelihood: Callable[[Floats], Any],
    space: ParameterSpace,
    workers: Workers,
    checkpoint: str | PathLike[str] | None,
    timeout: float | None,
    identity: str | None,
    *,
    vectorized: bool = False,
    start: ArrayLike | None = None,
    filter: Callable[[Floats], Floats] | None = None,
    seed: int | None = None,
    **options: Any,
) -> Draws:
    """See `sample`."""
    settings = read_options(options)
    if timeout is not None and not 0 < timeout < 1e8:
        raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}")
    function = partial(evaluate_pieces, log_likelihood, vectorized)
    files = None if checkpoint is None else Checkpoints(Path(checkpoint))
    saved = files.load() if files else None
    seed = saved["seed"] if saved and seed is None else resolve_seed(seed)
    header: dict[str, Any] = {"seed": seed}
    if files:
        # Rounded, since a start that was computed may differ in its last digit on another node.
        starts = start if start is None else [f"{v:.9g}" for v in space.as_points(start).flat]
        fixed = settings.model_dump(exclude=STOPPING)
        inputs = (repr(space), space.bounds, fixed, seed, vectorized, starts)
        header["inputs"] = fingerprint(*inputs, filter is None)
        header["likelihood"] = identity or _hash_if_possible(log_likelihood)
    build = partial(Sampler, space, settings, seed, vectorized=vectorized, start=start)
    if files and saved:
        _check_belongs(saved, header, function if identity is None else None, files.path)
    sampler = build(filter=filter, checkpoint=saved and saved["sampler"])
    driver = _Driver(sampler, vectorized, files, header, saved or {})
    with Dispatch(workers, Parcel(function), timeout) as dispatch:
        # The time limit is for one call, so with one a task holds no more.
        driver.run(dispatch, workers.settings.checkpoint_every, blocks=timeout is None)
    failures = [f"Rejected a proposal whose run failed: {s}" for s in summarise(driver.failures)]
    try:
        draws = sampler.result()
    except InputError as error:
        raise InputError(". ".join([str(error), *failures[:1]])) from None
    return replace(draws, faults=(*draws.faults, *failures, *workers.faults))


class _Driver:
    def __init__(
        self,
        sampler: Sampler,
        vectorized: bool,
        files: Checkpoints | None,
        header: dict[str, Any],
        saved: dict[str, Any],
    ) -> None:
        self.failures = Counter[str](dict(saved.get("failures", ())))
        self._sampler, self._vectorized = sampler, vectorized
        self._files, self._header = files, header
        self._probe = saved.get("probe")
        self._seconds_per_point = math.inf
        self._saved_at = -math.inf

    def run(self, dispatch: Dispatch, interval: float, blocks: bool) -> None:
        if self._sampler.done:
            return
        try:
            while not self._sampler.done:
                if time.monotonic() - self._saved_at > interval:
                    self._save()
                self._feed(dispatch, blocks)
                for pieces, outcome in dispatch.wait() if dispatch else ():
                    self._take(dispatch, pieces, outcome)
        except PausedError:
            self._save()
            raise
        self._save()

    def _feed(self, dispatch: Dispatch, blocks: bool) -> None:
        """Share what can be evaluated now evenly among the idle workers."""
        if not (room := dispatch.room):
            return
        limit = max(1, int(blocks * TASK_SECONDS / self._seconds_per_point))
        pieces, wanted = list[Work](), room * limit
        while wanted > 0 or (self._vectorized and len(pieces) < room):
            if (work := self._sampler.ask(wanted)) is None:
                break
            if (work := self._without_recalled(work)).ids.size:
                pieces.append(work)
                wanted -= work.ids.size
            if not blocks and len(pieces) == room:
                break
        if self._vectorized:
            shares = [pieces[k::room] for k in range(min(room, len(pieces)))]
        else:
            shares = [[part] for part in _split(_joined(pieces), room)] if pieces else []
        for share in shares:
            dispatch.submit(share, [piece.points for piece in share])

    def _take(self, dispatch: Dispatch, pieces: Sequence[Work], outcome: Outcome) -> None:
        work = _joined(pieces)
        if outcome.kind == "done":
            values, reasons = outcome.value
            self._seconds_per_point = max(outcome.seconds / len(values), 1e-7)
        elif work.ids.size == 1:
            values, reasons = np.array([np.nan]), [outcome.reason]
        else:
            _submit_singly(dispatch, _split(work, work.ids.size))  # to find the point to blame
            return
        if (n := len(values)) < work.ids.size:
            units = pieces if self._vectorized else _split(work, work.ids.size)
            _submit_singly(dispatch, [unit for unit in units if unit.ids[0] in work.ids[n:]])
            work = Work(work.ids[:n], work.points[:n])
        if self._files and outcome.seconds > _JOURNAL_SECONDS * n:
            self._files.record(work.ids, work.points, values, reasons, outcome.seconds)
        self._tell(work, values, reasons)

    def _without_recalled(self, work: Work) -> Work:
        if not self._files or not (known := self._files.recall(work.ids, work.points)):
            return work
        rows = list(known)
        _, values, reasons = zip(*known.values(), strict=True)
        self._tell(Work(work.ids[rows], work.points[rows]), np.array(values), reasons)
        return Work(np.delete(work.ids, rows), np.delete(work.points, rows, axis=0))

    def _tell(self, work: Work, values: Floats, reasons: Sequence[str]) -> None:
        self._sampler.tell(work.ids, values)
        for reason in filter(None, reasons):
            room = reason in self.failures or len(self.failures) < _MAX_REASONS
            self.failures[reason if room else "for other reasons"] += 1
        if self._probe is None and np.isfinite(values[0]):
            self._probe = {"point": work.points[:1], "value": float(values[0])}
            self._saved_at = -math.inf

    def _save(self) -> None:
        if self._files:
            state = {"failures": list(self.failures.items()), "probe": self._probe}
            self._files.save(self._header | state | {"sampler": self._sampler.checkpoint()})
        self._saved_at = time.monotonic()


def _submit_singly(dispatch: Dispatch, pieces: Sequence[Work]) -> None:
    for piece in pieces:
        dispatch.submit([piece], [piece.points])


def _joined(pieces: Sequence[Work]) -> Work:
    if len(pieces) == 1:
        return pieces[0]
    return Work(np.concatenate([p.ids for p in pieces]), np.concatenate([p.points for p in pieces]))


def _split(work: Work, parts: int) -> list[Work]:
    size = math.ceil(work.ids.size / parts)
    starts = range(0, work.ids.size, size)
    return [Work(work.ids[k : k + size], work.points[k : k + size]) for k in starts]


def _hash_if_possible(function: Callable[[Floats], Any]) -> str:
    try:
        return hash_callable(function)
    except (TypeError, ValueError, pickle.PicklingError):
        return ""


def _check_belongs(
    saved: dict[str, Any], header: dict[str, Any], function: Callable[..., Any] | None, path: Path
) -> None:
    """Refuse to go on from another problem's checkpoint."""
    same = bool(header["likelihood"]) and saved["likelihood"] == header["likelihood"]
    if not same and function is not None:
        # A hash also changes with what does not matter, such as a counter of calls.
        probe = saved["probe"]
        same = not probe or np.isclose(function([probe["point"]])[0][0], probe["value"], 1e-12, 0)
    if not same or saved["inputs"] != header["inputs"]:
        raise InputError(
            f"{path} was made with another likelihood, parameters, seed or options; restore "
            "those to go on, or choose another checkpoint file"
        )
