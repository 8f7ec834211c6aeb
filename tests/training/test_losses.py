"""The losses against formulas and other libraries, and runs that choose them."""

import jax
import numpy as np
import pytest
import scores
import xarray as xr
from scipy.special import huber as scipy_huber
from scipy.special import sph_harm_y

import graphcast_lite as gl
from graphcast_lite.training import LOSSES, Sphere
from graphcast_lite.training.harmonics import legendre_table
from graphcast_lite.training.validation import fair_crps
from graphcast_lite.weather.grid import Grid, area_weights
from tests.training.made import ONE_STAGE, TINY, table, tracer, weights_of

GRID = Grid.from_resolution(5)
GAUSSIAN = Grid(np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(36)[0])), GRID.longitude)


def sphere_of(grid):
    return Sphere(area_weights(grid.latitude) / len(grid.latitude), legendre_table(grid))


def harmonic(grid, degree, order):
    """A real spherical harmonic with a mean square of 1."""
    colatitude, longitude = np.deg2rad(90 - grid.latitude)[:, None], np.deg2rad(grid.longitude)
    size = np.sqrt(4 * np.pi * (2 if order else 1))
    return size * sph_harm_y(degree, order, colatitude, longitude).real


def noise(*shape):
    return np.random.default_rng(0).normal(size=(*shape, *GRID.shape)).astype("float32")


def test_pointwise_losses():
    forecast, truth = noise(2, 3)
    area = area_weights(GRID.latitude)[:, None]
    error = forecast - truth
    for name, values in {
        "mse": error**2,
        "mae": abs(error),
        "huber": scipy_huber(1, error),
    }.items():
        loss = LOSSES[name](forecast[None], truth, sphere_of(GRID))
        np.testing.assert_allclose(loss, (area * values).mean((1, 2)), rtol=1e-5)


@pytest.mark.parametrize("members", [2, 5])
def test_crps_against_the_scores_library(members):
    fields, sphere = xr.DataArray(noise(members + 1, 1)), sphere_of(GRID)
    forecast, truth = fields[1:], fields[0]
    area = xr.DataArray(area_weights(GRID.latitude), dims="dim_2")
    fair, plain = (
        scores.probability.crps_for_ensemble(forecast, truth, "dim_0", method=m, weights=area)
        for m in ("fair", "ecdf")
    )
    arrays = forecast.values, truth.values, sphere
    np.testing.assert_allclose(fair_crps(*arrays), fair, rtol=1e-5)
    np.testing.assert_allclose(LOSSES["crps"](*arrays), 0.95 * fair + 0.05 * plain, rtol=1e-5)


@pytest.mark.parametrize("grid", [GRID, GAUSSIAN], ids=["poles", "gaussian"])
def test_a_harmonic_has_its_power_at_its_degree(grid):
    pairs = [(0, 0), (1, 1), (6, 0), (7, 3), (20, 19), (24, 6)]
    fields = np.array([harmonic(grid, *pair) for pair in pairs])
    power = np.square(sphere_of(grid).harmonics(fields)).sum(-1)
    np.testing.assert_allclose(power, np.eye(power.shape[1])[[d for d, _ in pairs]], atol=0.01)


def test_the_table_is_orthonormal_on_a_fine_grid():
    grid = Grid.from_resolution(1)
    table, area = legendre_table(grid).astype(float), sphere_of(grid).area
    for order in (0, 1, 60, 120, 179):
        rows = table[order, order:] / np.sqrt(area * (2 if order else 1))
        np.testing.assert_allclose(rows @ rows.T, np.eye(len(rows)), atol=1e-5)


def test_the_spectral_loss_is_least_at_full_amplitude_where_mse_prefers_blur():
    """At coherence C and amplitude a, the formula is (a - 1)^2 + 2 max(a^2, 1) (1 - C)."""
    truth, other, sphere = harmonic(GRID, 9, 2), harmonic(GRID, 9, 5), sphere_of(GRID)
    amplitude = np.array([0.3, 0.6, 1.0, 1.5])
    forecast = amplitude[:, None, None] * (0.6 * truth + 0.8 * other)
    arrays = forecast[None], np.broadcast_to(truth, forecast.shape), sphere
    expected = (amplitude - 1) ** 2 + 2 * np.maximum(amplitude**2, 1) * 0.4
    np.testing.assert_allclose(LOSSES["spectral"](*arrays), expected, rtol=5e-3)
    assert [amplitude[LOSSES[n](*arrays).argmin()] for n in ("mse", "spectral")] == [0.6, 1.0]


def test_the_spectral_loss_is_mse_for_equal_spectra_and_has_a_gradient_at_zero():
    truth, sphere, loss = noise(1), sphere_of(GRID), LOSSES["spectral"]
    arrays = np.roll(truth, 1, -1)[None], truth, sphere
    np.testing.assert_allclose(loss(*arrays), LOSSES["mse"](*arrays), rtol=1e-5)
    slope = jax.jit(jax.grad(lambda x: loss(x, 0 * truth, sphere).sum()))(0 * truth[None])
    assert not slope.any()


def test_each_stage_has_its_loss_and_rmse_stays_rmse(tmp_path, unbroken):
    """With no learning, every forecast is persistence."""
    stages = [{"updates": 1, "learning_rate": 0}, {"updates": 1, "learning_rate": 0, "loss": "mae"}]
    weather = tracer()
    model = gl.train(weather, TINY | {"stages": stages}, tmp_path)
    changes = np.diff(weather.tracer.values, axis=0) / model.statistics.tracer.values[2]
    area = area_weights(weather.latitude)[:, None]
    squared, absolute = ((area * abs(changes) ** power).mean((1, 2)) for power in (2, 1))
    for loss, possible in zip(table(tmp_path)["loss"], (squared, absolute), strict=True):
        assert np.isclose(loss, possible, rtol=1e-5).any()
    row, usual = (table(run, "validation").iloc[0] for run in (tmp_path, unbroken[0]))
    assert row["loss"] == pytest.approx(absolute[-2:].mean(), rel=1e-5)
    assert row["rmse/tracer"] == pytest.approx(usual["persistence_rmse/tracer"], rel=1e-6)


def test_a_python_loss_trains_and_must_be_the_same_on_resuming(tmp_path):
    def squares(factor):
        return lambda forecast, truth, sphere: sphere.mean(factor * (forecast - truth) ** 2)

    config, run = ONE_STAGE | {"validation": {"fraction": 0}}, tmp_path / "own"
    model = gl.train(tracer(), config, run, set={"loss": squares(1)})
    usual = gl.train(tracer(), config, tmp_path / "usual")
    np.testing.assert_allclose(weights_of(model), weights_of(usual), atol=1e-6)
    gl.train(tracer(), out=run, set={"loss": squares(1)}, resume=True)
    with pytest.raises(gl.GraphCastError, match="stores no code"):
        gl.train(tracer(), out=run, resume=True)
    with pytest.raises(gl.GraphCastError, match="gives other values"):
        gl.train(tracer(), out=run, set={"loss": squares(2)}, resume=True)
