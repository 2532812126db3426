import numpy as np
import pytest
from scipy.spatial import Voronoi
from scipy.spatial.distance import cdist

from calibkit.vgopt.cells import ConstantCells, fit_splines
from calibkit.vgopt.integration import fit_kernels
from calibkit.vgopt.vertices import promising, spoke_darts


@pytest.mark.parametrize("d", [2, 3, 5])
def test_darts_end_at_the_vertices_that_qhull_finds(d):
    rng = np.random.default_rng(d)
    seeds = rng.random((60, d))
    darts = spoke_darts(seeds, rng.integers(60, size=400), rng)
    n_faces = (np.abs(darts.points - 0.5) > 0.5 - 1e-9).sum(axis=1)
    inside = n_faces == 0
    assert inside.sum() > 20
    assert cdist(darts.points[inside], Voronoi(seeds).vertices).min(axis=1).max() < 1e-8

    distances = cdist(darts.points, seeds)
    np.testing.assert_allclose(distances.min(axis=1), darts.radius)
    np.testing.assert_allclose(np.take_along_axis(distances, darts.seeds, 1).T / darts.radius, 1)
    assert [len(set(row)) for row in darts.seeds] == list(d + 1 - n_faces)


def test_hull_holds_the_best_point_for_every_slope():
    rng = np.random.default_rng(0)
    radius = rng.random(200)
    value = -(radius**2) + 0.02 * rng.standard_normal(200)
    bounds = value + np.geomspace(1e-4, 1e4, 20_000)[:, None] * radius
    assert set(promising(radius, value, -np.inf)) == set(bounds.argmax(axis=1))
    reaching = bounds.max(axis=1) >= 0.3
    assert set(promising(radius, value, 0.3)) == set(bounds[reaching].argmax(axis=1))


def test_splines_are_exact_for_a_gaussian():
    rng = np.random.default_rng(1)
    mix = 30 * rng.standard_normal((3, 3))

    def log_density(x):
        return -(((x - 0.4) @ mix) ** 2).sum(axis=1)

    seeds, points = rng.random((2, 80, 3))
    cells = fit_splines(seeds, log_density(seeds), np.eye(3))
    predicted = cells.predict(points, cells.locate(points))
    np.testing.assert_allclose(predicted, log_density(points), atol=1e-5)


def test_volumes_of_tiny_cells_are_measured():
    """A 5 x 5 grid of pitch 1e-4 has nine inner cells of area 1e-8."""
    rng = np.random.default_rng(2)
    steps = np.stack(np.meshgrid(np.arange(-2, 3), np.arange(-2, 3)), axis=-1).reshape(-1, 2)
    inner = np.abs(steps).max(axis=1) < 2
    cells = ConstantCells(0.3 + 1e-4 * steps, np.where(inner, 0, -np.inf), np.eye(2))
    cloud = fit_kernels(cells, rng).cloud(cells, 50_000, rng)
    volumes = np.bincount(cloud.cells, np.exp(cloud.log_volume))[inner]
    standard_errors = np.sqrt(np.bincount(cloud.cells, np.exp(2 * cloud.log_volume)))[inner]
    assert (np.abs(volumes - 1e-8) < 4 * standard_errors).all()
    assert (standard_errors < 3e-10).all()
