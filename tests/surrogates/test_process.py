from dataclasses import replace

import numpy as np
import pytest

from calibkit_surrogates.hyperparameters import (
    cold_kernel,
    fit_kernel,
    log_likelihood_and_gradients,
)
from calibkit_surrogates.kernels import Kernel, Warp
from calibkit_surrogates.process import Process

SHAPES = ["matern32", "matern52", "rbf"]


def example(shape, n=25):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.1, 1.1, (n, 3))
    y = np.column_stack([np.sin(2 * x[:, 0] + x[:, 1]), 5 + 3 * x[:, 2] ** 2])
    mixing = np.eye(3) + 0.2 * rng.standard_normal((3, 3))
    return Kernel(shape, np.array([0.8, 1.5, 2.0]), 1e-3, np.array([2.0, 0.1, -1.0]), mixing), x, y


@pytest.mark.parametrize("common_scale", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_gradients_match_finite_differences(shape, common_scale):
    kernel, x, y = example(shape)
    noise = np.linspace(0, 0.01, len(x))
    _, gradients = log_likelihood_and_gradients(kernel, x, y, common_scale, noise)
    for name, gradient in gradients.items():
        direction = np.random.default_rng(1).standard_normal(np.shape(gradient))
        value, ends = getattr(kernel, name), []
        for step in (1e-5 * direction, -1e-5 * direction):
            moved = value + step if name in ("warps", "mixing") else value * np.exp(step)
            process = Process(
                replace(kernel, **{name: moved}), x, y, common_scale=common_scale, noise=noise
            )
            ends.append(process.log_likelihood)
        assert (ends[0] - ends[1]) / 2e-5 == pytest.approx(np.sum(gradient * direction), rel=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_leave_one_out_equals_refitting(shape):
    kernel, x, y = example(shape)
    residuals, variances = Process(kernel, x, y).leave_one_out()
    for run in (0, 7):
        rest = Process(kernel, np.delete(x, run, 0), np.delete(y, run, 0))
        np.testing.assert_allclose(y[run] - rest.mean(x[[run]])[0], residuals[run], rtol=1e-7)
        assert rest.variance(x[[run]])[0] + kernel.nugget == pytest.approx(variances[run])


def test_covariance_gives_the_variance_left_after_one_more_run():
    kernel, x, y = example("matern52")
    before, after = Process(kernel, x[1:], y[1:]), Process(kernel, x, y)
    new, probes = x[:1], np.random.default_rng(2).uniform(-1, 1, (5, 3))
    gained = before.covariance(probes, new)[:, 0] ** 2 / (before.variance(new) + kernel.nugget)
    np.testing.assert_allclose(before.variance(probes) - gained, after.variance(probes))


def test_full_metric_finds_a_ridge_that_length_scales_cannot():
    x = np.random.default_rng(3).uniform(-1, 1, (560, 4))
    y = np.sin(x @ [[2.0], [-1.5], [1.0], [1.5]])
    errors = []
    for full_metric in (False, True):
        kernel = fit_kernel(cold_kernel(4, full_metric=full_metric), x[:60], y[:60])
        errors.append(np.std(Process(kernel, x[:60], y[:60]).mean(x[60:]) - y[60:]))
    assert errors[1] < errors[0] / 10


def test_warp_has_no_kink_at_the_ends():
    warp = Warp(np.array([-3.0, 3.0]))
    for end in (-1, 1):
        slopes = np.diff(warp(end + np.array([[-1e-6], [0], [1e-6]])), axis=0)
        np.testing.assert_allclose(slopes[0], slopes[1], rtol=1e-3)


def test_warp_is_increasing_and_keeps_the_ends():
    x = np.linspace(-2, 2, 41)[:, None]
    bent = Warp(np.array([-8.0, 0.0, 8.0]))(x)
    assert (np.diff(bent, axis=0) > 0).all()
    np.testing.assert_allclose(bent[[10, 30]], [[-1] * 3, [1] * 3], atol=1e-9)
    np.testing.assert_allclose(bent[:, 1], x[:, 0], atol=1e-6)
