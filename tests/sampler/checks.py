import numpy as np

from benchmarks.sampler_targets import PROBABILITIES
from calibkit.sampling import sample


def run(target, **options):
    return sample(target.log_likelihood, target.space, **{"vectorized": True, "seed": 1, **options})


def largest_error(target, points, ess):
    """The largest error of a marginal CDF at the true quantiles, in standard errors at `ess`."""
    exact = target.draw(100_000, np.random.default_rng(0))
    below = (points <= np.quantile(exact, PROBABILITIES, axis=0)[:, None]).mean(axis=1).T
    return (
        np.abs(below - PROBABILITIES) / np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / ess)
    ).max()


def assert_right(target, draws, ess=1000):
    assert draws.converged, draws.reasons
    assert largest_error(target, draws.pooled, ess) < 4.5
