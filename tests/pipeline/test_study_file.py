import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import calibkit as ck
from calibkit.pipeline.study import load_study
from tests.pipeline.linear import STUDY, write_study

FIRST = 'a = { prior = "normal", mean = 0, sd = 1 }'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


def first_prior(folder, entry):
    return load_study(write_study(folder, STUDY.replace(FIRST, f"a = {entry}"))).space().priors[0]


@pytest.mark.parametrize(
    ("entry", "oracle"),
    [
        ("[1, 3]", stats.uniform(1, 2)),
        ('{ prior = "Log-Uniform", range = [1e-6, 1e-2] }', stats.loguniform(1e-6, 1e-2)),
        ('{ prior = "normal", mean = 0, sd = 2, range = [0, inf] }', stats.halfnorm(0, 2)),
        ('{ prior = "lognormal", median = 3, log_sd = 0.5 }', stats.lognorm(0.5, scale=3)),
        ('{ prior = "scipy.gamma", args = { a = 2, scale = 3 } }', stats.gamma(2, scale=3)),
        pytest.param(
            '{ prior = "chaospy.Beta", args = { alpha = 2, beta = 5 } }',
            stats.beta(2, 5),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_priors_mean_what_they_say(folder, entry, oracle):
    if "chaospy" in entry:
        pytest.importorskip("chaospy")
    levels = np.array([0.05, 0.5, 0.95])
    np.testing.assert_allclose(first_prior(folder, entry).quantile(levels), oracle.ppf(levels))


@given(low=st.floats(), high=st.floats())
def test_a_range_is_read_exactly_or_refused(folder, low, high):
    if np.isfinite([low, high]).all() and high / 2 > low / 2:
        prior = first_prior(folder, f"[{low!r}, {high!r}]")
        assert (prior.low, prior.high) == (low, high)
    else:
        with pytest.raises(ck.InputError, match=r"parameters\.a"):
            first_prior(folder, f"[{low!r}, {high!r}]")


VALUES = ['""', '"x"', "-1", "0", "1.5", "nan", "true", "[]", "[1]", "[[1, 2]]", "{}", "{ x = 1 }"]


@given(line=st.integers(0, STUDY.count("\n") - 1), value=st.sampled_from(VALUES))
def test_any_wrong_value_is_read_or_named_but_never_crashes(folder, line, value):
    lines = STUDY.splitlines()
    key, equals, _ = lines[line].partition(" = ")
    lines[line] = f"{key} = {value}" if equals else f"stray = {value}"
    try:
        space = load_study(write_study(folder, "\n".join(lines))).space()
    except ck.InputError as error:
        assert "study.toml" in str(error)
    else:
        assert len(space) + len(space.fixed) >= 4


def test_a_file_saved_on_windows_reads_the_same(folder):
    path = write_study(folder)
    clean = load_study(path)
    path.write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_study(path) == clean


def test_a_study_can_extend_another(folder):
    write_study(folder)
    (folder / "wider.toml").write_text('extends = "study.toml"\nparameters.b = [0, 9]')
    space = load_study(folder / "wider.toml").space()
    assert space.names == ("a", "b", "c")
    assert [prior.high for prior in space.priors] == [np.inf, 9, np.inf]
    (folder / "loop.toml").write_text('extends = "loop.toml"')
    with pytest.raises(ck.InputError, match="another study file"):
        load_study(folder / "loop.toml")
