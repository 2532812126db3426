import numpy as np
import pytest
from scipy.spatial.distance import cdist

pytest.importorskip("numba")

from benchmarks.travel_times import MEDIA, by_strips, first_arrivals, rms_error
from workflows.gpr_soil_moisture.permittivity import Kriging, SequentialSimulation, soil_moisture

PILOTS, NODES = np.split(np.random.default_rng(0).uniform(0, 3, (11, 2)), [8])
VALUES = np.random.default_rng(1).uniform(4, 18, 8)


def spherical(first, second, reach):
    lag = cdist(first, second) / reach
    return np.where(lag < 1, 1 - 1.5 * lag + 0.5 * lag**3, 0)


# The studies' least noise is 0.5 ns. A sharp interface is smeared over one node spacing.
@pytest.mark.parametrize(
    ("name", "limit"), [("uniform", 0.02), ("gradient", 0.02), ("layered", 0.2)]
)
def test_travel_times_match_theory_and_converge(name, limit):
    medium = MEDIA[name]
    coarse, fine = (rms_error(by_strips(medium, *grid)(), medium) for grid in [(), (1 / 32, 0.25)])
    assert coarse < limit
    assert fine < coarse / 2


@pytest.mark.parametrize("depth", [-0.5, 0.3, 5.0])
def test_an_antenna_off_the_grid_is_refused(depth):
    with pytest.raises(ValueError, match="antennas"):
        first_arrivals(np.ones((4, 9)), 2, 0.5, np.array([1.0]), np.array([depth]))


def test_kriging_solves_the_ordinary_kriging_system():
    system = np.ones((9, 9))
    system[:8, :8], system[8, 8] = spherical(PILOTS, PILOTS, 2), 0
    weights = np.linalg.solve(system, np.vstack([spherical(PILOTS, NODES, 2), np.ones(3)]))
    np.testing.assert_allclose(Kriging(PILOTS, NODES)(VALUES, 2.0), VALUES @ weights[:8])
    np.testing.assert_allclose(Kriging(PILOTS, PILOTS)(VALUES, 2.0), VALUES)


def test_simulations_have_the_conditional_mean_and_covariance():
    n, nodes = 3000, np.array([[1.0, 1.0], [1.3, 1.1], [1.1, 1.6]])
    # With two pilot points out of range, eight neighbours are all that matter.
    pilots = np.vstack([PILOTS[:6], PILOTS[6:] + 10])
    fields = np.array([SequentialSimulation(pilots, nodes, 2, s)(VALUES, 2.0) for s in range(n)])
    cross = spherical(pilots, nodes, 2)
    explained = cross.T @ np.linalg.solve(spherical(pilots, pilots, 2), cross)
    covariance = 4 * (spherical(nodes, nodes, 2) - explained)
    variance = covariance.diagonal()
    mean_error = fields.mean(axis=0) - Kriging(pilots, nodes)(VALUES, 2.0)
    assert (np.abs(mean_error) < 4 * np.sqrt(variance / n)).all()
    standard_error = np.sqrt((np.outer(variance, variance) + covariance**2) / n)
    assert (np.abs(np.cov(fields.T) - covariance) < 4 * standard_error).all()


def test_topp_relation():
    moisture = soil_moisture(np.array([4.0, 10, 20]))
    np.testing.assert_allclose(moisture, [0.0553, 0.1883, 0.3454], atol=5e-5)


def test_the_stored_surveys_are_the_truth_plus_their_noise(workflow_module, repository):
    synthetic = workflow_module("gpr_soil_moisture", "synthetic")
    for name, (_, noise_sd, seed) in synthetic.SURVEYS.items():
        path = repository / "workflows" / "gpr_soil_moisture" / "data" / f"{name}.csv"
        times = np.loadtxt(path, delimiter=",", skiprows=1)[:, 2]
        z = (times - synthetic.simulate(synthetic.TRUTH, path, simulation_seed=seed)) / noise_sd
        assert abs(np.mean(z**2) - 1) < 4 * np.sqrt(2 / len(z))
