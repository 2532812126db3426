from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.simulators.base import RunError
from tests.simulators.models import build, shell_model, values, write

X = np.array([0.1 + 0.2, 1 / 3])


def test_numbers_make_the_round_trip_in_a_folder_with_an_awkward_name():
    assert values(shell_model(folder="my study; $(x) é")(X)) == X.tolist()


def test_words_of_the_command_stay_words(tmp_path):
    words = ["./model.sh", "two words; $HOME *", "--a={{a:F0.2}}"]
    shell_model('printf "%s\\n" "$@"', command=words).run_in(X, tmp_path / "run")
    assert Path("run/stdout.log").read_text() == "two words; $HOME *\n--a=0.30\n"


def test_a_template_keeps_its_bytes(tmp_path):
    write("study/other.tpl", "").write_bytes(b"\xef\xbb\xbf! 5 \xb0C\r\na = {{a:D}}\r\n")
    simulator = shell_model(templates={"values": "values.tpl", "in/put": "other.tpl"})
    simulator.run_in(np.array([1e-3, 1]), tmp_path / "run")
    assert Path("run/in/put").read_bytes() == b"! 5 \xb0C\r\na = 0.001D0\r\n"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("echo 'solver diverged' >&2; exit 3", "exited with status 3: solver diverged"),
        ("kill -s SEGV $$", "Segmentation fault"),
        ("exit 0", "out.csv"),
        ("set -f; b='********'", "asterisks|\\*{3}"),
        ("sleep 600 & setsid sleep 600 & wait", "after 1 s by the rule model.timeout"),
    ],
)
def test_failures_have_reasons(lines, reason):
    with pytest.raises(RunError, match=reason):
        shell_model(lines, timeout="1s" if "sleep" in lines else None)(X)


def test_fortran_exponents_are_read():
    assert values(shell_model("a=1.0D-3 b=0.1+100")(X)) == [1e-3, 1e99]


def test_a_background_process_ends_with_its_run():
    assert values(shell_model("sleep 600 &")(X)) == X.tolist()


def test_the_launcher_is_hidden_from_the_model_but_the_users_settings_are_not(
    monkeypatch, tmp_path
):
    hidden = {"PMI_FD", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_MCA_ess", "HYDI_CONTROL_FD"}
    for name in [*hidden, "OMPI_MCA_btl"]:
        monkeypatch.setenv(name, "1")
    simulator = shell_model("env | grep -E '^(PMI|OMP|HYDI)' > seen", threads=4)
    simulator.run_in(X, tmp_path / "run")
    seen = dict(line.split("=", 1) for line in Path("run/seen").read_text().splitlines())
    assert not hidden & seen.keys()
    assert (seen["OMPI_MCA_btl"], seen["OMP_NUM_THREADS"]) == ("1", "4")


@pytest.mark.parametrize(
    ("template", "prior", "words"),
    [
        ("no placeholder", (0, 1), "never reaches the model"),
        ("{{a:F4.2}}", (0, 100), "does not fit the format F4.2"),
        ("{{a:F8.4}}", stats.loguniform(1e-6, 1e-2), "too few digits"),
    ],
)
def test_unfit_templates_are_refused_before_any_run(template, prior, words):
    write("study/in.tpl", template)
    table = {"command": ["true"], "output": {"file": "out.csv", "column": "y"}}
    with pytest.raises(InputError, match=words):
        build(ParameterSpace({"a": prior}), templates={"in": "in.tpl"}, **table)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"command": "./model.sh x"}, "give a list"),
        ({"templates": {"../in": "values.tpl"}}, "within the run's folder"),
        ({"templates": {"data/in": "values.tpl"}, "inputs": {"data": "."}}, "all runs share"),
        ({"inputs": {"values": "values.tpl"}}, "used twice"),
        ({"options": {"site": "a"}}, "no meaning beside command"),
        ({"python": "model.sh:f"}, "exactly one"),
        ({"output": []}, "needs its output"),
    ],
)
def test_bad_settings(table, words):
    with pytest.raises(ValidationError, match=words):
        shell_model(**table)


def test_a_program_that_cannot_start_is_bad_input():
    simulator = shell_model()
    Path("study/model.sh").unlink()
    with pytest.raises(InputError, match=r"cannot start '\./model\.sh'"):
        simulator(X)
