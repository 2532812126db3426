import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from calibkit.errors import InputError
from calibkit.parameters import Parameter, ParameterSpace
from calibkit.simulators.durations import Duration
from calibkit.simulators.formats import FieldOverflowError, formatter, read_back
from calibkit.simulators.templates import Template
from tests.simulators.models import SPACE, write

finite = st.floats(-1e300, 1e300)
SPECS = [
    "F8.3",
    "F5.3",
    "F12.0",
    "E15.7",
    "E9.3",
    "D16.8",
    "D25.17",
    "ES12.4",
    "ES13.4E3",
    "E9.2E1",
]


@given(finite, st.sampled_from(["", "D", "D25.17", "ES25.16E3", ".16e"]))
def test_exact_formats_round_trip(value, spec):
    assert read_back(formatter(spec)(value)) == value


@given(finite, st.sampled_from([*SPECS, "I6", "10.2e"]))
def test_a_field_has_its_width_and_rounds_once(value, spec):
    write = formatter(spec)
    try:
        text = write(value)
    except FieldOverflowError:
        return
    assert len(text) == int(spec.lstrip("DEFIS").partition(".")[0])
    assert write(read_back(text)).lstrip(" -") == text.lstrip(" -")


@given(st.text(), st.text(), finite)
def test_text_around_placeholders_is_untouched(before, after, value):
    escaped = [text.replace("{{", "{{{{") for text in (before, after)]
    template = Template(" {{ a }} ".join(escaped), "tpl", SPACE)
    assert template.render({"a": value}) == f"{before} {value!r} {after}"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gfortran"), reason="gfortran is not installed")
def test_formats_match_gfortran():
    rng = np.random.default_rng(0)
    powers = np.r_[rng.integers(-4, 5, 300), rng.integers(-120, 120, 100)]
    numbers = [0.0, 0.99999999999, 1e99, 1e-100, *(rng.normal(size=400) * 10.0**powers).tolist()]
    writes = "\n".join(f'write (*, "({spec})") x' for spec in SPECS)
    write("f.f90", f"real(8) :: x\ndo\nread (*, *, end=9) x\n{writes}\nend do\n9 end\n")
    subprocess.run(["gfortran", "f.f90", "-o", "f"], check=True)
    given = "\n".join(map(formatter("D"), numbers))
    expected = iter(subprocess.check_output("./f", input=given + "\n", text=True).splitlines())
    for number in numbers:
        for spec in SPECS:
            if (line := next(expected)).startswith("*"):
                with pytest.raises(FieldOverflowError):
                    formatter(spec)(number)
            else:
                assert formatter(spec)(number) == line


def test_repeated_and_fixed_parameters():
    space = ParameterSpace(
        {"k": Parameter((0, 1), index=2), "s": Parameter((0, 1), index=["US-MOz"]), "n": 12}
    )
    template = Template("{{k:F4.1}}|{{k[1]}}|{{s[US-MOz]:D}}|{{n:I}}|${{{n:I}}}", "tpl", space)
    values = {"k[0]": 0.5, "k[1]": 0.75, "s[US-MOz]": 1e-5, "n": 12.0}
    assert template.render(values) == " 0.5,  0.8|0.75|1D-5|12|${12}"


@pytest.mark.parametrize(
    ("text", "words"),
    [("{{aa}}", "did you mean 'a'"), ("{{a:Q3}}", "not a format"), ("{{a}", "not closed")],
)
def test_bad_placeholders_name_the_line(text, words):
    with pytest.raises(InputError, match=f"in.tpl, line 3: .*{words}"):
        Template(f"{{{{b}}}}\n\n{text}", "in.tpl", SPACE)


def test_durations():
    read = TypeAdapter(Duration).validate_python
    spellings = [5400, "90m", "90 min", "1.5h", "1h 30m", "01:30:00", "0-01:30:00", "5400s"]
    assert {read(text) for text in spellings} == {5400}
    for ambiguous in ["90", "1:30", "3 hz", "0s", -1]:
        with pytest.raises(ValidationError):
            read(ambiguous)
