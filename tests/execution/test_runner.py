import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from calibkit.errors import InputError, PausedError
from calibkit.execution.offline import export_pending, import_results
from calibkit.execution.runner import Runner
from calibkit.execution.status import status
from calibkit.execution.workers import open_workers
from calibkit.parameters import ParameterSpace
from calibkit.simulators.python import FunctionSimulator
from tests.execution.processes import lines
from tests.simulators.models import SPACE, build, shell_model, values, write

OUT = Path("out")
X = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 1 / 3], [7.0, 8.0]])


def run(simulator, x=X, workers=None, **options):
    return Runner(simulator, workers, OUT, **options).run(x, "design")


def test_each_point_runs_once_in_a_folder_of_its_own():
    simulator = shell_model("mkdir mine || exit")
    with open_workers(2) as workers:
        first = run(simulator, X[[0, 1, 1, 2]], workers)
    assert [values(r.outputs) for r in first] == X[[0, 1, 1, 2]].tolist()
    runner = Runner(shell_model("mkdir mine || exit"), None, OUT)
    assert [values(r.outputs) for r in runner.run(X[::-1], "refinement")] == X[::-1].tolist()
    assert len(lines("calls.log")) == 4
    assert [r.purpose for r in runner.history()] == ["design"] * 3 + ["refinement"]
    np.testing.assert_array_equal([r.x for r in runner.history()], X)


def test_without_a_folder_nothing_is_written():
    runner = Runner(FunctionSimulator(lambda x: 2 * x, SPACE), None)
    assert values(runner.run(X, "design")[1].outputs) == [6, 8]
    assert not list(Path().iterdir())


def test_a_function_that_counts_its_calls_stays_the_same_model():
    calls, factor = [], [2]

    def model(x):
        calls.append(x)
        return factor[0] * x

    for _ in range(2):
        assert values(run(FunctionSimulator(model, SPACE))[0].outputs) == [2, 4]
    assert len(calls) == 4
    factor[0] = 3
    assert values(run(FunctionSimulator(model, SPACE))[0].outputs) == [3, 6]


def test_the_ledger_holds_the_value_as_written():
    write("study/narrow.tpl", "a={{a:F4.2}} b={{b:F4.2}} c={{b:F6.4}}")
    space = ParameterSpace({"a": (0, 9), "b": (0, 9)})
    result = run(shell_model(templates={"values": "narrow.tpl"}, space=space))[2]
    assert result.x.tolist() == values(result.outputs) == [5.0, 0.33]


def test_failures_are_kept_with_their_logs_and_retried_on_request():
    fail = f'test $a = 3.0 && test ! -e "{Path.cwd()}/mended" && echo dry soil >&2 && exit 9'
    simulator = shell_model(fail, keep="failed")
    failed = run(simulator)[1]
    assert failed.reason == "the command exited with status 9: dry soil"
    assert [path.parent.name for path in OUT.rglob("stderr.log")] == [failed.id]
    summary = status(OUT)
    assert (summary["succeeded"], summary["failed"], summary["failures"]) == (3, 1, [failed.reason])
    Path("mended").touch()
    assert run(simulator)[1].outputs is None
    assert values(run(simulator, retry_failed=True)[1].outputs) == [3, 4]
    assert len(lines("calls.log")) == 5


def test_a_model_that_never_worked_is_tried_again(monkeypatch):
    simulator = shell_model('test "$MODULE_LOADED" || exit 1')
    assert run(simulator, X[:1])[0].outputs is None
    monkeypatch.setenv("MODULE_LOADED", "1")
    assert run(simulator, X[:1])[0].outputs


def test_other_outputs_or_priors_need_no_new_runs():
    run(shell_model(output={"file": "out.csv", "column": "misspelt"}))
    assert values(run(shell_model(output={"file": "out.csv", "column": "z"}))[0].outputs) == [1, 2]
    run(shell_model(space=ParameterSpace({"a": (0, 99), "b": (0, 99)})))
    assert len(lines("calls.log")) == 4


def python_model():
    return build(python="model.py:f", inputs={"given": "given.txt"})


@pytest.fixture
def python_study():
    for name in ("given", "at_import", "in_call"):
        write(f"study/{name}.txt", "1")
    write("study/sibling.py", "VALUE = 1")
    write("study/program.sh", "#!/bin/sh\necho 1")
    write(
        "study/model.py",
        """
        import subprocess
        from pathlib import Path
        import sibling
        AT_IMPORT = int(Path("at_import.txt").read_text())
        def f(p, given):
            log = Path("calls.log")
            log.write_text((log.read_text() if log.exists() else "") + "call\\n")
            read = int(given.read_text()) + int(Path("in_call.txt").read_text())
            printed = int(subprocess.check_output("./program.sh"))
            return [read + printed + AT_IMPORT + sibling.VALUE + 1]
        """,
    )


@pytest.mark.parametrize(
    "name", ["model.py", "sibling.py", "given.txt", "at_import.txt", "in_call.txt", "program.sh"]
)
def test_a_changed_file_retires_runs_and_restoring_it_brings_them_back(python_study, name):
    first = Runner(python_model(), None, OUT)
    assert values(first.run(X[:2], "design")[0].outputs) == [6]
    original = Path("study", name).read_text()
    Path("study", name).write_text(original.replace("1", "2"))
    second = Runner(python_model(), None, OUT)
    assert values(second.run(X[:2], "design")[0].outputs) == [7]
    assert first.fingerprint != second.fingerprint
    Path("study", name).write_text(original)
    assert values(run(python_model(), X[:2])[0].outputs) == [6]
    assert len(lines("study/calls.log")) == 4


def test_a_study_can_move_with_its_runs(python_study, monkeypatch):
    run(python_model())
    for name in ("study", "out"):
        shutil.move(name, Path("elsewhere", name))
    monkeypatch.chdir("elsewhere")
    run(python_model())
    assert len(lines("study/calls.log")) == 4


@pytest.mark.parametrize("name", ["model.sh", "inner.sh", "forcing.txt", "extra.tpl"])
def test_files_that_scripts_and_namelists_name_count_too(name):
    def simulator():
        templates = {"values": "values.tpl", "extra": "extra.tpl"}
        output = {"file": "out.csv", "column": "y"}
        return build(command=["sh", "model.sh"], templates=templates, output=output)

    shell_model('. "$(dirname "$0")/inner.sh"')
    write("study/inner.sh", "true")
    write("study/extra.tpl", f"forcing = '{write('study/forcing.txt', '1').resolve()}'")
    run(simulator(), X[:1])
    run(simulator(), X[:1])
    with Path("study", name).open("a") as file:
        file.write("\n")
    run(simulator(), X[:1])
    assert len(lines("calls.log")) == 2


def test_a_log_that_the_command_names_is_no_input():
    log = write("study/mine.log", "earlier\n")
    for x in (X[:2], X):
        run(shell_model('echo more | tee -a "$1"', command=["./model.sh", "mine.log"]), x)
    assert len(lines(log)) == 5


def test_a_program_rebuilt_midway_stops_the_runs():
    runner = Runner(shell_model(), None, OUT)
    runner.run(X[:1], "design")
    shell_model("a=0")
    with pytest.raises(InputError, match=r"model\.sh changed while"):
        runner.run(X, "design")
    assert [values(r.outputs) for r in run(shell_model())] == X.tolist()


def offline_runner(simulator):
    runner = Runner(simulator, None, OUT, mode="offline")
    with pytest.raises(PausedError, match="4 runs"):
        runner.run(X, "design")
    return runner


def test_a_bundle_runs_elsewhere_and_comes_back_in_parts():
    write("study/forcing.txt", "1")
    simulator = shell_model(
        "cat forcing.txt || exit; test $a = 7.0 && exit 1", inputs=["forcing.txt"]
    )
    runner = offline_runner(simulator)
    assert len(export_pending(runner, Path("bundle"))) == status(OUT)["pending"] == 4
    far = Path("bundle").rename("it's far away")

    def work(*share):
        Path("study").rename("unreachable")
        subprocess.run(
            ["sh", far / "run_all.sh", *share], env={"PATH": "/usr/bin:/bin"}, check=True
        )
        Path("unreachable").rename("study")
        return import_results(Runner(simulator, None, OUT, mode="offline"), far)

    half = work("1", "2")
    assert (half["imported"] + half["failed"], half["unfinished"], half["pending"]) == (2, 2, 2)
    rest = work()
    assert (rest["known"] + rest["imported"], rest["failed"], rest["pending"]) == (3, 1, 0)
    results = run(simulator, mode="offline")
    assert [values(r.outputs) for r in results[:3]] == X[:3].tolist()
    assert "status 1" in results[3].reason
    assert len(lines("calls.log")) == 4


def test_a_bundle_of_another_model_is_refused():
    export_pending(offline_runner(shell_model()), Path("bundle"))
    with pytest.raises(InputError, match="holds other files"):
        export_pending(offline_runner(shell_model()), Path("study"))
    with pytest.raises(InputError, match="export again"):
        import_results(offline_runner(shell_model("a=0")), Path("bundle"))


@pytest.mark.skipif(not shutil.which("timeout"), reason="there is no timeout command")
def test_a_bundle_keeps_the_timeout():
    runner = offline_runner(shell_model("test $a = 1.0 && sleep 600", timeout="1s"))
    export_pending(runner, Path("bundle"))
    subprocess.run(["sh", "bundle/run_all.sh"], check=True)
    import_results(runner, Path("bundle"))
    assert "model.timeout" in runner.history()[0].reason


def test_a_python_model_can_be_exported(python_study):
    runner = offline_runner(python_model())
    first = export_pending(runner, Path("bundle"))[0]
    subprocess.run(["sh", f"bundle/runs/{first}/calibkit.sh"], check=True)
    assert import_results(runner, Path("bundle"))["imported"] == 1
    assert values(runner.history()[0].outputs) == [6]
