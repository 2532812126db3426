import numpy as np
import pytest

import calibkit as ck
from tests.workflows.loading import WORKFLOWS, load

hymod = load("hymod/model.py")


def test_the_soil_store_equals_many_separate_buckets():
    cmax, bexp, count = 200.0, 0.7, 20_000
    capacity = cmax * (1 - (1 - (np.arange(count) + 0.5) / count) ** (1 / bexp))
    rain = np.random.default_rng(1).gamma(0.5, 20, 40)
    spilled = np.maximum(rain.cumsum()[:, None] - capacity, 0).mean(axis=1)
    excess = hymod.excess_rain([[amount, 0.0] for amount in rain], cmax, bexp)
    np.testing.assert_allclose(excess.cumsum(), spilled, atol=0.01)


def test_a_reservoir_gives_back_all_its_water():
    outflow = hymod.reservoir(np.r_[8.0, np.zeros(200)], 0.25)
    assert outflow[:2].tolist() == [2, 1.5]
    assert outflow.sum() == pytest.approx(8)


@pytest.mark.slow
def test_the_real_catchment_is_sampled_on_the_simulator_itself(external_data, tmp_path):
    external_data("hymod_spotpy")
    result = ck.run_study(WORKFLOWS / "hymod" / "study.toml", tmp_path)
    assert result.draws.converged and result.surrogate_check is None
    posterior, prior = result.predictive["posterior"], result.predictive["prior"]
    assert (posterior.n, posterior.held_out.n) == (1095, 366)
    assert posterior.held_out.crps < prior.held_out.crps
