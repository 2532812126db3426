"""Runs as Slurm job arrays.

All state is in files and in Slurm's queue, so this process may go at any moment. The list of an
array's runs is written before it is submitted, under the name that the job will have: a later
process finds the job by that name, and submits only what no living job covers.
"""

import logging
import re
import shlex
import subprocess
import time
from collections import Counter
from contextlib import suppress

from calibkit.errors import InputError, PausedError
from calibkit.execution.batch import prepare_run, record_run
from calibkit.execution.dispatch import MAX_LOSSES
from calibkit.execution.run_store import RunStore
from calibkit.execution.workers import Workers
from calibkit.progress import report_progress
from calibkit.simulators import folders
from calibkit.simulators.base import RunError, RunKilledError, describe_exit
from calibkit.simulators.processes import child_environment
from calibkit_surrogates.hdf5 import write_atomically

logger = logging.getLogger(__name__)

_JOB = """\
#!/bin/bash
{setup}
run=$(sed -n "$((SLURM_ARRAY_TASK_ID + 1))p" {runs})
exec sh {home}/"$run"/{script}
"""
_OVER_LIMIT = re.compile(r"(?i)MaxSubmit|submit limit|temporarily un|job array specification")
_MAX_QUEUE_FAILURES = 20
# A shared file system may show a run's files some time after its job has left the queue.
_LOOKS_BEFORE_LOST = 3


class SlurmBatch:
    """The pending runs of a store, from submission to record."""

    def __init__(self, store: RunStore, workers: Workers) -> None:
        assert store.home is not None
        self._store, self._workers, self._home = store, workers, store.home
        self._settings = workers.settings.slurm
        self._jobs = store.home / "slurm"
        self._jobs.mkdir(exist_ok=True)
        self._array_size = self._settings.max_array or _site_array_size()
        self._submitted: dict[str, tuple[str, int]] = {}
        """Each run's job name and index in the array."""
        for listing in sorted(self._jobs.glob("*.runs")):
            self._note(listing.stem, listing.read_text().split())
        self._missed, self._losses, self._failures = Counter[str](), Counter[str](), Counter[str]()
        self._queue_failures = 0

    def run(self, purpose: str) -> None:
        ledger, pause = self._store.ledger, 0.5
        total = len(ledger.pending)
        while ledger.pending:
            self._workers.check_stop()
            report_progress(f"runs: {purpose}", total - len(ledger.pending), total)
            # The queue comes first: a run that is not in it has written all that it will.
            if (queued := self._queued()) is not None:
                for run in ledger.pending:
                    if self._submitted.get(run.id) not in queued:
                        self._settle(run.id)
                self._submit_more(sum(place in queued for place in self._submitted.values()))
            if ledger.pending:
                time.sleep(pause := min(1.3 * pause, self._settings.poll))
        report_progress(f"runs: {purpose}", total, total)

    def _settle(self, run_id: str) -> None:
        """Record a run that is not in the queue, or leave it to be submitted."""
        folder = self._home / run_id
        ending = folders.read_ending(folder)
        if run_id not in self._submitted and (ending is None or ending.status):
            return
        if ending is None:
            self._missed[run_id] += 1
            if self._missed[run_id] < _LOOKS_BEFORE_LOST:
                return
        del self._missed[run_id]
        log = self._take_log(run_id)
        try:
            if (ending is None or ending.status) and "DUE TO TIME LIMIT" in log:
                raise RunError("killed at Slurm's time limit (--time in execution.slurm.options)")
            if ending is None:
                raise RunKilledError(f"the Slurm job ended before the run did. {log}".strip())
            record_run(self._store, run_id, folder, ending)
        except RunError as error:
            lost = isinstance(error, RunKilledError)
            tries = self._losses if lost else self._failures
            tries[run_id] += 1
            if tries[run_id] >= (MAX_LOSSES if lost else self._workers.settings.retries + 1):
                if not (folder / folders.STDOUT).exists():
                    raise InputError(
                        f"Slurm's jobs keep ending before their runs start ({log or 'no log'}); "
                        "check execution.slurm, and that the nodes share the output folder"
                    ) from None
                self._store.finish(run_id, None, str(error), ending.seconds if ending else 0.0)
                return
            (folder / folders.ENDING).unlink(missing_ok=True)
            if lost:
                self._workers.log.add("a Slurm job was lost; its run was submitted again")

    def _take_log(self, run_id: str) -> str:
        """Move the log of a run's job to the run's folder, and return its last lines."""
        if (place := self._submitted.pop(run_id, None)) is None:
            return ""
        log = self._jobs / "{}_{}.log".format(*place)
        words = folders.last_words(log)
        with suppress(FileNotFoundError):
            log.replace(self._home / run_id / "slurm.log")
        return words

    def _submit_more(self, n_queued: int) -> None:
        waiting = [run for run in self._store.ledger.pending if run.id not in self._submitted]
        if self._settings.max_queued:
            waiting = waiting[: max(0, self._settings.max_queued - n_queued)]
        while waiting:
            self._workers.check_stop()
            runs = waiting[: self._array_size]
            ids = [run.id for run in runs if prepare_run(self._store, run, self._home / run.id)]
            if not ids or not (refusal := self._submit(ids)):
                n_queued += len(ids)
                del waiting[: len(runs)]
            elif _OVER_LIMIT.search(refusal) and n_queued:
                return  # There will be room when some have ended.
            elif _OVER_LIMIT.search(refusal) and len(ids) > 1:
                self._array_size = len(ids) // 2
                waiting = [run for run in waiting if run.id not in self._store.ledger.finished]
            else:
                raise InputError(
                    f"Slurm refused the job: {refusal}; correct execution.slurm.options and repeat "
                    "the command"
                )

    def _submit(self, run_ids: list[str]) -> str:
        """Submit one array. Returns Slurm's complaint, if it has one."""
        name = f"calibkit-{time.time_ns():x}"
        listing, script = self._jobs / f"{name}.runs", self._jobs / f"{name}.sh"
        text = _JOB.format(
            setup="\n".join(self._settings.setup),
            runs=shlex.quote(str(listing)),
            home=shlex.quote(str(self._home)),
            script=folders.SCRIPT,
        )
        script.write_text(text, "utf-8")
        write_atomically(listing, "\n".join(run_ids).encode())
        logs = f"{str(self._jobs).replace('%', '%%')}/{name}_%a.log"
        answer = _slurm(
            "sbatch",
            *self._settings.options,
            f"--job-name={name}",
            f"--array=0-{len(run_ids) - 1}",
            f"--chdir={self._jobs}",
            f"--output={logs}",
            f"--error={logs}",
            str(script),
        )
        if answer.returncode == 0:
            logger.info("%s (%d runs). It is safe to leave.", answer.stdout.strip(), len(run_ids))
            self._note(name, run_ids)
            return ""
        # After another error, such as a time-out, the job may exist, and so the list stays.
        if _OVER_LIMIT.search(answer.stderr):
            listing.unlink()
            script.unlink()
        return " ".join(answer.stderr.split()) or f"sbatch {describe_exit(answer.returncode)}"

    def _queued(self) -> set[tuple[str, int]] | None:
        """The name and index of each of the user's array tasks; None if Slurm does not answer."""
        answer = _slurm("squeue", "--me", "--all", "--array", "--noheader", "--format=%j %K")
        if answer.returncode == 0:
            self._queue_failures = 0
            return {(n, int(k)) for n, k in re.findall(r"(calibkit-\w+) (\d+)", answer.stdout)}
        self._queue_failures += 1
        if self._queue_failures == _MAX_QUEUE_FAILURES:
            raise PausedError(f"squeue keeps failing ({answer.stderr.strip()}); repeat the command")
        return None

    def _note(self, name: str, run_ids: list[str]) -> None:
        self._submitted |= {run_id: (name, index) for index, run_id in enumerate(run_ids)}


def _site_array_size() -> int:
    limit = re.search(r"MaxArraySize\s*=\s*(\d+)", _slurm("scontrol", "show", "config").stdout)
    return max(1, int(limit[1])) if limit else 1000


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    # A user's defaults for squeue could hide jobs, which would then be submitted twice.
    environment = {k: v for k, v in child_environment().items() if not k.startswith("SQUEUE_")}
    try:
        return subprocess.run(command, capture_output=True, text=True, env=environment)
    except FileNotFoundError:
        raise InputError(f"{command[0]} was not found; --slurm needs Slurm's commands") from None
