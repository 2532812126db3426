import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from calibkit import sampling
from calibkit.errors import InputError, PausedError
from calibkit.execution.sampling import sample
from calibkit.execution.settings import ExecutionSettings
from calibkit.execution.workers import open_workers
from calibkit.parameters import ParameterSpace
from calibkit.simulators.base import RunError

# Workers then need not import this module, and all that it imports.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

SPACE = ParameterSpace({"a": (-5, 5), "b": (-5, 5)})
OPTIONS = {"seed": 3, "target_ess": 100}


def gaussian(x):
    return -0.5 * (x[..., 0] ** 2 + (x[..., 1] - 0.5 * x[..., 0]) ** 2)


def assert_same(draws, expected):
    np.testing.assert_array_equal(draws.values, expected.values)
    assert draws.n_evaluations == expected.n_evaluations


@pytest.fixture(scope="module")
def serial():
    return sampling.sample(gaussian, SPACE, **OPTIONS)


@pytest.mark.parametrize("method", ["auto", "classic"])
@pytest.mark.parametrize("vectorized", [False, True])
def test_draws_do_not_depend_on_the_workers(method, vectorized):
    options = OPTIONS | {"method": method, "vectorized": vectorized, "max_evaluations": 4000}
    expected = sampling.sample(gaussian, SPACE, **options)
    assert_same(sample(gaussian, SPACE, workers=3, **options), expected)
    with ThreadPoolExecutor(4) as pool:
        assert_same(sample(gaussian, SPACE, workers=pool, **options), expected)


def test_the_serial_path_loads_no_machinery():
    code = (
        "import sys; import calibkit.execution.sampling;"
        "assert not {'psutil', 'cloudpickle', 'h5py', 'mpi4py'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


class Costly:
    """Slow enough to be journalled, and interrupted as by Ctrl-C at chosen calls."""

    def __init__(self, stops=()):
        self.calls, self.stops = 0, stops

    def __call__(self, x):
        self.calls += 1
        if self.calls in self.stops:
            raise KeyboardInterrupt
        return gaussian(x)


def test_a_run_stopped_at_any_stage_gives_the_same_draws(serial):
    stops = np.linspace(5, serial.n_evaluations - 5, 6).astype(int).tolist()
    model, interruptions = Costly(stops), 0
    while True:
        try:
            with open_workers(None, ExecutionSettings(checkpoint_every="5ms")) as workers:
                draws = sample(model, SPACE, workers=workers, checkpoint="chains.h5", **OPTIONS)
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions == len(stops)
    assert_same(draws, serial)


def test_no_expensive_evaluation_is_lost():
    points = []

    def model(x):
        if len(points) in stops:
            stops.remove(len(points))
            raise KeyboardInterrupt
        time.sleep(0.1 * (len(points) >= 2))  # The quick ones lead to a large block.
        points.append(tuple(x))
        return gaussian(x)

    stops = [4, 6, 9]
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            sample(model, SPACE, checkpoint="chains.h5", identity="one", seed=1)
    assert len(set(points[2:])) == len(points[2:]) == 7


def test_the_wall_time_leaves_a_checkpoint_and_a_damaged_one_has_a_fallback(serial, caplog):
    def slow_at_first(x):
        time.sleep(0.01 * Path("slow").exists())
        return gaussian(x)

    Path("slow").touch()
    with (
        pytest.raises(PausedError),
        open_workers(None, ExecutionSettings(wall_time=0.5)) as workers,
    ):
        sample(slow_at_first, SPACE, workers=workers, checkpoint="chains.h5", **OPTIONS)
    Path("slow").unlink()
    os.truncate("chains.h5", 1000)
    assert_same(sample(slow_at_first, SPACE, checkpoint="chains.h5", target_ess=100), serial)
    assert "chains.h5 is damaged" in caplog.text


def test_a_checkpoint_serves_its_own_problem_only(serial):
    model = Costly()
    sample(model, SPACE, checkpoint="chains.h5", **OPTIONS)
    model = Costly()
    assert_same(sample(model, SPACE, checkpoint="chains.h5", **OPTIONS), serial)
    assert model.calls == 0
    for function, options in [(lambda x: 2 * gaussian(x), {}), (model, {"seed": 4})]:
        with pytest.raises(InputError, match="made with another"):
            sample(function, SPACE, checkpoint="chains.h5", **OPTIONS | options)
    Path("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        sample(model, SPACE, checkpoint="notes.txt")
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "timeout", "words"),
    [
        ("raise", None, "diverged"),
        ("exit", None, "status 7"),
        pytest.param("hang", 1.0, "model.timeout", marks=pytest.mark.slow),
    ],
)
def test_a_failing_point_is_rejected_like_nan_and_reported(fault, timeout, words):
    seen = []
    sampling.sample(lambda x: seen.append(x[0]) or gaussian(x), SPACE, **OPTIONS)
    bad = seen[40]

    def model(x):
        if x[0] == bad:
            if fault == "raise":
                raise RunError("diverged")
            os._exit(7) if fault == "exit" else time.sleep(600)
        return gaussian(x)

    expected = sampling.sample(lambda x: np.nan if x[0] == bad else gaussian(x), SPACE, **OPTIONS)
    draws = sample(model, SPACE, workers=2, timeout=timeout, **OPTIONS)
    assert_same(draws, expected)
    assert draws.n_nonfinite == 1
    assert words in draws.faults[0]


def test_one_absurd_result_from_a_worker_is_repaired(serial):
    def model(x):
        try:
            Path("corrupted").touch(exist_ok=False)
        except FileExistsError:
            return gaussian(x)
        return 1e30

    draws = sample(model, SPACE, workers=2, **OPTIONS)
    assert "corrupt" in draws.faults[0]
    np.testing.assert_allclose(draws.log_likelihood, gaussian(draws.values))
