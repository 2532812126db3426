"""Ask and tell: the draws may depend on neither order, nor interruption, nor a corrupt result."""

import numpy as np
import pytest

from benchmarks.sampler_targets import STANDARD
from calibkit import ParameterSpace
from calibkit.saches.sampler import Sampler
from calibkit.saches.settings import SamplerSettings
from calibkit_surrogates.hdf5 import read_tree, write_tree
from tests.sampler.checks import assert_right, run

SPACE = ParameterSpace({"a": (-2, 3), "b": (-2, 3)})


def banana(x):
    # Not `** 2`, which rounds differently for a number and for an array.
    return -20 * np.square(x[..., 1] - np.square(x[..., 0])) - np.square(1 - x[..., 0])


CASES = {
    "auto": ({"target_ess": 200}, None),
    "short of budget": ({"max_evaluations": 1900}, None),
    "classic": ({"method": "classic", "warmup_steps": 60, "n_steps": 60}, None),
    "exact": ({"target_ess": 200}, lambda x: 0.9 * banana(x)),
}


def new_sampler(case, **arguments):
    options, cheap = CASES[case]
    return Sampler(SPACE, SamplerSettings(**options), 1, filter=cheap, **arguments)


def assert_same_as_serial(sampler, case, extra_evaluations=False):
    serial = new_sampler(case)
    serial.run(banana)
    assert np.array_equal(sampler.result().values, serial.result().values)
    assert extra_evaluations or sampler.result().n_evaluations == serial.result().n_evaluations


@pytest.mark.parametrize("case", CASES)
def test_results_may_come_in_any_order_and_twice(case):
    sampler, rng, out = new_sampler(case), np.random.default_rng(2), []
    while not sampler.done:
        while len(out) < 12 and (work := sampler.ask(rng.integers(1, 12))) is not None:
            out.append(work)
        if out:
            work = out.pop(rng.integers(len(out)))
            sampler.tell(work.ids, banana(work.points))
            sampler.tell(work.ids, np.zeros(len(work.ids)))
    assert_same_as_serial(sampler, case)


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_equals_an_uninterrupted_one(case, tmp_path):
    sampler, asked = new_sampler(case), 0
    while (work := sampler.ask(100)) is not None:
        asked += 1
        if asked % (40 if case == "classic" else 7):
            sampler.tell(work.ids, banana(work.points))
        else:
            sampler.tell(work.ids[:3], banana(work.points[:3]))
            write_tree(tmp_path / "checkpoint.h5", sampler.checkpoint())
            sampler = new_sampler(case, checkpoint=read_tree(tmp_path / "checkpoint.h5"))
    assert_same_as_serial(sampler, case)


@pytest.mark.parametrize("case", ["auto", "classic", "exact"])
@pytest.mark.parametrize("when", [0.02, 0.6, 0.95])
def test_one_absurd_result_is_undone(case, when):
    clean, sampler, told = new_sampler(case), new_sampler(case), 0
    clean.run(banana)
    struck = int(when * clean.result().n_evaluations)
    while (work := sampler.ask(100)) is not None:
        count = told + np.arange(len(work.ids))
        sampler.tell(work.ids, np.where(count == struck, 1e30, banana(work.points)))
        told += len(work.ids)
    assert len(sampler.result().faults) == 1
    assert np.array_equal(sampler.result().values, clean.result().values)


def test_a_stored_density_that_no_longer_matches_its_point_is_restored():
    sampler = new_sampler("auto")
    while sampler.state.phase != "production":
        work = sampler.ask(100)
        sampler.tell(work.ids, banana(work.points))
    tree = sampler.checkpoint()
    tree["state"]["walkers"]["log_likelihood"][5] += 1000
    sampler = new_sampler("auto", checkpoint=tree)
    sampler.run(banana)
    assert "was corrupt" in sampler.result().faults[0]
    assert_same_as_serial(sampler, "auto", extra_evaluations=True)


def continued(target, first, then, cheap=None):
    """The draws of a run and of its continuation, and the evaluations that the second made."""
    made, results, checkpoint = [], [], None
    for options in (first, then):
        settings = SamplerSettings(**options)
        sampler = Sampler(
            target.space, settings, 1, vectorized=True, filter=cheap, checkpoint=checkpoint
        )
        made.clear()
        sampler.run(lambda x: made.append(len(x)) or target.log_likelihood(x))
        results.append(sampler.result())
        checkpoint = sampler.checkpoint()
    return *results, sum(made)


@pytest.mark.parametrize(
    ("name", "first", "then", "filtered"),
    [
        ("rosen5", {"max_evaluations": 7000}, {}, False),
        ("rosen2", {"max_evaluations": 12_000, "target_ess": 10**4}, {"target_ess": 10**4}, False),
        ("rosen2", {"target_ess": 200}, {"target_ess": 5000}, False),
        ("gauss2", {"method": "classic", "max_evaluations": 3000}, {"method": "classic"}, False),
        ("rosen2", {"max_evaluations": 400}, {}, True),
        ("rosen2", {"target_ess": 300}, {"target_ess": 3000}, True),
    ],
)
def test_a_larger_budget_or_target_builds_on_the_evaluations_made(name, first, then, filtered):
    target = STANDARD[name]
    cheap = (lambda x: 0.9 * target.log_likelihood(x)) if filtered else None
    before, after, made = continued(target, first, then, cheap)
    assert before.converged == ("max_evaluations" not in first)
    assert after.n_evaluations == before.n_evaluations + made > before.n_evaluations
    assert_right(target, after, then.get("target_ess", 1000))


@pytest.mark.parametrize("then", [{}, {"target_ess": 300}, {"max_evaluations": 10**5}])
def test_a_run_that_has_enough_draws_takes_no_more(then):
    before, after, made = continued(STANDARD["rosen2"], {}, then)
    assert made == 0 and after.converged
    assert np.array_equal(before.values, after.values)


def test_a_search_that_was_starved_is_not_built_on():
    target = STANDARD["bimodal10"]
    _, after, _ = continued(target, {"max_evaluations": 600}, {})
    assert np.array_equal(after.values, run(target).values)
