import numpy as np
import pytest

from workflows.gas_reservoir import rock_physics as rock
from workflows.gas_reservoir import seismic


def solve_boundary_conditions(upper, lower, p):
    """Zoeppritz's four equations for the amplitudes, solved as a linear system."""
    (a1, b1, r1), (a2, b2, r2) = upper, lower
    i1, j1, i2, j2 = np.arcsin(p * np.array([a1, b1, a2, b2]))
    sin, cos = np.sin, np.cos
    system = np.array(
        [
            [-sin(i1), -cos(j1), sin(i2), cos(j2)],
            [cos(i1), -sin(j1), cos(i2), -sin(j2)],
            [
                r1 * b1**2 / a1 * sin(2 * i1),
                r1 * b1 * cos(2 * j1),
                r2 * b2**2 / a2 * sin(2 * i2),
                r2 * b2 * cos(2 * j2),
            ],
            [
                -r1 * a1 * cos(2 * j1),
                r1 * b1 * sin(2 * j1),
                r2 * a2 * cos(2 * j2),
                -r2 * b2 * sin(2 * j2),
            ],
        ]
    )
    return np.linalg.solve(system, system[:, 0] * [-1, 1, 1, -1])[0]


def test_reflection_coefficients_satisfy_the_boundary_conditions():
    rng = np.random.default_rng(0)
    for upper, lower in rng.uniform([2000, 900, 1900], [4500, 1400, 2600], (50, 2, 3)):
        p = rng.uniform(0, 0.99) / max(upper[0], lower[0])
        expected = solve_boundary_conditions(upper, lower, p)
        assert seismic.zoeppritz(upper, lower, p) == pytest.approx(expected, abs=1e-10)


def test_a_weak_contrast_follows_the_aki_richards_approximation():
    upper, lower = np.array([3000.0, 1500, 2300]), np.array([2970.0, 1520, 2280])
    (_, vs, _), (d_vp, d_vs, d_density) = (upper + lower) / 2, 2 * (lower - upper) / (upper + lower)
    angle = np.radians(np.arange(0, 31, 10))
    p = np.sin(angle) / upper[0]
    shear = 4 * (p * vs) ** 2
    linear = (1 - shear) * d_density / 2 + d_vp / (2 * np.cos(angle) ** 2) - shear * d_vs
    np.testing.assert_allclose(seismic.zoeppritz(upper, lower, p), linear, atol=2e-4)


def test_a_thick_layer_shows_its_impedance_contrast_at_the_right_times():
    trace = seismic.gather(np.array([[2500.0], [1500], [2100]]), thickness=125)[0]
    contrast = (2500 * 2100 - 3000 * 2350) / (2500 * 2100 + 3000 * 2350)
    np.testing.assert_allclose(np.interp([0, 0.1], seismic.TIMES, trace), [contrast, -contrast])


def test_rock_physics_at_its_limits():
    np.testing.assert_allclose(rock.dry_frame(0.0), [rock.GRAIN_BULK, rock.GRAIN_SHEAR])
    # With no frame, Gassmann's equation is Wood's average; with mineral in the pores, the mineral.
    wood = 1 / (0.3 / rock.BRINE_BULK + 0.7 / rock.GRAIN_BULK)
    assert rock.gassmann(0.0, rock.BRINE_BULK, 0.3) == pytest.approx(wood)
    assert rock.gassmann(5e9, rock.GRAIN_BULK, 0.3) == pytest.approx(rock.GRAIN_BULK)
    assert rock.resistivity(1.0, 0.5) == pytest.approx(4 * rock.BRINE_RESISTIVITY)
    wet, fizz, full = rock.elastic_properties(np.full(3, 0.25), np.array([0, 0.1, 0.9]))[0]
    assert abs(full - fizz) < (wet - fizz) / 4


@pytest.mark.slow  # empymod compiles its kernels on first use
def test_the_quick_csem_field_equals_empymod_dipole(workflow_module):
    csem = workflow_module("gas_reservoir", "csem")
    rng, background = np.random.default_rng(0), csem.direct_field(np.empty(0), 0)
    for porosity, gas in rng.uniform([[0.05], [0]], [[0.35], [0.95]], (30, 2, 5)):
        layers = rock.resistivity(porosity, gas)
        expected = csem.direct_field(layers, 25) / background
        np.testing.assert_allclose(csem.field_ratio(layers, 25), expected, rtol=5e-4)
