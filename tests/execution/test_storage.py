import os
import subprocess
import sys
import time

import numpy as np
import pytest

from calibkit.errors import InputError
from calibkit.series import Output
from calibkit.storage import journal
from calibkit.storage.journal import Journal
from calibkit.storage.ledger import Ledger
from calibkit.storage.lock import lock_folder, lock_holder


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more(tmp_path):
    path = tmp_path / "journal"
    ends = []
    for n in range(3):
        Journal(path).append([{"n": n, "text": "é\n", "array": np.arange(2.0)}], 0)
        ends.append(path.stat().st_size)
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        Journal(path).append([{"n": "later"}], 0)
        whole = [n for n, end in enumerate(ends) if end <= length]
        assert [record["n"] for record in Journal(path)] == [*whole, "later"]


def test_a_flipped_bit_loses_one_record(tmp_path):
    path = tmp_path / "journal"
    Journal(path).append({"n": n} for n in (11111111111, 22222222222, 33333333333))
    path.write_bytes(path.read_bytes().replace(b"22222222222", b"22222222223"))
    assert [record["n"] for record in Journal(path)] == [11111111111, 33333333333]


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "FORMAT_VERSION", 99)
        Journal(tmp_path / "journal").append([{}])
    with pytest.raises(InputError, match="newer calibkit"):
        list(Journal(tmp_path / "journal"))


def test_the_ledger_keeps_outputs_whole_and_their_axis_once(tmp_path):
    path, time = tmp_path / "ledger", np.arange(1000.0)
    ledger = Ledger(path)
    ledger.ask({str(n): np.array([n / 3]) for n in range(10)}, "design")
    for n in range(9):
        values = np.r_[np.nan, np.full(999, n / 7)]
        output = Output(values, time, np.c_[time, time + 1], "noleap", ("a", "b"), "W/m²")
        ledger.finish(str(n), {"site/LE": output}, "", 1.5)
    again = Ledger(path)
    run = again.finished["8"]
    np.testing.assert_equal(vars(run.outputs["site/LE"]), vars(output))
    assert (run.x[0], run.purpose, run.seconds) == (8 / 3, "design", 1.5)
    assert [run.id for run in again.pending] == ["9"]
    assert path.stat().st_size < 1.5 * 8000 * (9 + 3)


def test_a_live_holder_is_refused_and_a_killed_one_is_not(tmp_path):
    code = (
        "import time, pathlib; from calibkit.storage.lock import lock_folder\n"
        "with lock_folder(pathlib.Path('out')): print(flush=True); time.sleep(600)"
    )
    holder = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
    try:
        # A claim shows before it is won, and of two that start together either may give way.
        holder.stdout.readline()
        assert f"process {holder.pid} " in lock_holder(tmp_path / "out")
        with pytest.raises(InputError, match="in use by process"), lock_folder(tmp_path / "out"):
            pass
    finally:
        holder.kill()
    with lock_folder(tmp_path / "out"):
        assert f"process {os.getpid()} " in lock_holder(tmp_path / "out")
    assert lock_holder(tmp_path / "out") is None
    holder.communicate()


def test_the_lock_needs_no_file_locks_and_outlasts_a_dead_node(tmp_path, monkeypatch):
    for name in ("flock", "lockf"):
        monkeypatch.delattr(f"fcntl.{name}")
    claim = tmp_path / ".lock" / "1@0@0@another-node"
    claim.parent.mkdir()
    claim.touch()
    assert lock_holder(tmp_path) == "process 1 on another-node"
    os.utime(claim, (0, time.time() - 59.8))
    with lock_folder(tmp_path):
        assert not claim.exists()
