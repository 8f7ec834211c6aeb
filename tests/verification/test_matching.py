import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import graphcast_lite as gl
from graphcast_lite.weather.forecasts import LEAD
from tests.verification.cases import (
    MSL,
    NO_POLES,
    RAIN,
    STEP,
    U10,
    V10,
    curve,
    noisy,
    perfect,
    rain,
    shifted,
    weather,
    winds,
)


def split(data):
    """Each cell as four that average to it, and whose own values are far off."""
    fine = data.isel(latitude=np.arange(36) // 2, longitude=np.arange(72) // 2)
    fine = fine.assign_coords(latitude=np.arange(-87.5, 90, 5), longitude=np.arange(-2.5, 355, 5))
    return shifted(fine, xr.DataArray(np.tile([30, -30], 36), dims="longitude"))


def test_order_and_names_do_not_matter():
    truth = weather()
    forecast = noisy(truth)

    def shuffle(data):
        data = data.isel(latitude=slice(None, None, -1), level=[1, 0], time=slice(None, None, -1))
        data = data.assign_coords(longitude=(data.longitude + 180) % 360 - 180).sortby("longitude")
        return data.transpose("longitude", ...).rename({MSL: "msl"})

    expected = gl.evaluate(forecast, truth)
    for pair in ((forecast, shuffle(truth)), (shuffle(forecast), truth)):
        xr.testing.assert_allclose(gl.evaluate(*pair), expected, rtol=1e-6)


@pytest.mark.parametrize("degrees", [10, 12])
def test_finer_data_comes_to_a_grid_as_it_does_for_training(degrees, tmp_path):
    fine = weather(latitude=np.linspace(-90, 90, 37), columns=72)
    coarse = gl.open_weather(gl.prepare(fine, tmp_path / "coarse.zarr", resolution=degrees)).load()
    for forecast, truth in ((coarse, fine), (fine, coarse)):
        scores = gl.evaluate(perfect(forecast), truth)
        assert_array_equal(curve(scores), 0)
    assert "If the truth holds area means, set regrid=" in scores.attrs["notes"]


def test_the_finer_side_can_be_regridded_conservatively():
    truth = weather(latitude=NO_POLES)
    forecast = shifted(perfect(truth), 2)
    for role, pair in (("truth", (forecast, split(truth))), ("forecast", (split(forecast), truth))):
        scores = gl.evaluate(*pair, regrid="conservative")
        assert_allclose(curve(scores, name="temperature"), 2, rtol=1e-4)
        assert (
            f"Regridded the {role} conservatively to the grid: global, 18 x 36"
            in scores.attrs["notes"]
        )


def test_cells_that_a_regional_truth_half_covers_are_left_out():
    truth = weather(latitude=NO_POLES)
    regional = split(truth).sel(latitude=slice(15, 60), longitude=slice(100, 200))
    scores = gl.evaluate(shifted(perfect(truth), 2), regional, regrid="conservative")
    assert_allclose(curve(scores, name="temperature"), 2, rtol=1e-4)
    assert "latitude 25 to 55, longitude 110 to 190" in scores.attrs["notes"]


def test_valid_times_that_the_truth_lacks_are_left_out_and_reported():
    truth = weather()
    scores = gl.evaluate(shifted(perfect(truth), 2), truth.drop_isel(time=[8, 13]))
    assert_array_equal(curve(scores), 2)
    assert_array_equal(curve(scores, "starts"), [4, 4, 4])
    assert_array_equal(curve(scores, "starts", "persistence"), [3, 3, 3])
    assert "Left out 3 of 15 forecast steps" in scores.attrs["notes"]
    assert "Persistence lacks some times" in scores.attrs["notes"]


def test_variables_and_levels_that_the_truth_lacks_are_left_out_and_reported():
    truth = weather()
    scores = gl.evaluate(shifted(perfect(truth), 2), truth[["temperature"]].sel(level=[850]))
    assert list(scores) == ["temperature"]
    assert list(scores.level) == [850]
    assert_allclose(curve(scores, name="temperature"), 2, rtol=1e-6)
    assert f"{MSL} (not in the truth)" in scores.attrs["notes"]
    assert "1 of 2 levels" in scores.attrs["notes"]
    assert list(gl.evaluate(perfect(truth), truth.assign_coords(level=[100, 200]))) == [MSL]


def test_a_selection():
    truth = weather()
    whole = gl.evaluate(noisy(truth), truth)
    part = gl.evaluate(noisy(truth), truth, variables="t", levels=850)
    xr.testing.assert_allclose(part, whole[["temperature"]].sel(level=[850]))
    assert list(gl.evaluate(noisy(truth), truth, variables="msl", levels=850)) == [MSL]


def test_a_second_forecast_is_scored_on_the_cases_that_both_have():
    truth = weather()
    forecast, other = noisy(truth), noisy(truth, seed=5, starts=slice(8, 13), leads=2)
    scores = gl.evaluate(forecast, truth, baseline=other)
    shared = {"time": truth.time[8:11], LEAD: other[LEAD]}
    assert_allclose(curve(scores), curve(gl.evaluate(forecast.sel(shared), truth)))
    alone = gl.evaluate(other.sel(shared), truth)
    assert_allclose(curve(scores, source="baseline"), curve(alone))
    assert "Left out 2 of 5 starts" in scores.attrs["notes"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda truth: truth.assign_coords(time=truth.time + 100 * STEP), "none of the forecast's"),
        (lambda truth: truth.rename({MSL: "a", "temperature": "b"}), "No variable can be scored"),
        (lambda truth: truth.expand_dims(number=[0, 1]), "truth is an ensemble"),
        (lambda truth: truth.sel(latitude=slice(-90, -30)), "share no grid cell"),
    ],
)
def test_truth_that_cannot_serve(spoil, message):
    truth = weather()
    with pytest.raises(gl.GraphCastError, match=message):
        gl.evaluate(perfect(truth).sel(latitude=slice(10, 60)), spoil(truth))


def test_a_forecast_is_the_truth_only_when_asked_for():
    forecast = perfect(weather(), starts=[3])
    with pytest.raises(gl.GraphCastError, match="only forecasts"):
        gl.evaluate(forecast, forecast)
    scores = gl.evaluate(forecast, forecast, assume="kind=analysis")
    assert_array_equal(curve(scores), 0)


def test_a_mistyped_baseline():
    with pytest.raises(gl.GraphCastError, match="persistence, climatology or a forecast"):
        gl.evaluate(perfect(weather()), weather(), baseline="persistance")


def test_daily_means_are_no_truth_for_instants():
    truth = weather()
    forecast = perfect(truth)
    truth[MSL].attrs["cell_methods"] = "time: mean"
    scores = gl.evaluate(forecast, truth)
    assert list(scores) == ["temperature"]
    assert "a mean over time" in scores.attrs["notes"]


def test_nor_are_their_winds_for_a_speed():
    truth = winds()
    forecast = perfect(truth)
    for name in (U10, V10):
        truth[name].attrs["cell_methods"] = "time: mean"
    assert list(gl.evaluate(forecast, truth)) == [MSL]


def test_any_variable_is_converted_to_the_forecasts_units():
    truth = weather().rename({MSL: "ozone"})
    forecast = shifted(perfect(truth), 2)
    truth["ozone"] = (truth.ozone.astype(float) / 100).assign_attrs(units="hPa")
    scores = gl.evaluate(forecast, truth)
    assert_allclose(curve(scores, name="ozone"), 2, rtol=1e-3)
    assert scores.ozone.units == "Pa"
    truth.ozone.attrs = {}
    assert 'assume="ozone.units=Pa"' in gl.evaluate(forecast, truth).attrs["notes"]


def test_precipitation_over_an_unstated_period_is_never_scored():
    truth = rain()
    forecast = perfect(truth)
    unstated = [data.rename({RAIN: "tp"}) for data in (forecast, truth)]
    for pair in (unstated, (forecast, unstated[1]), (unstated[0], truth)):
        with pytest.raises(gl.GraphCastError, match=r"assume=.tp\.window=6h"):
            gl.evaluate(*pair)
        assert_array_equal(curve(gl.evaluate(*pair, assume="tp.window=6h"), name=RAIN), 0)


def test_unknown_units_are_never_mixed():
    truth = weather().rename({MSL: "ozone"})
    forecast = perfect(truth)
    truth.ozone.attrs["units"] = "ppb"
    assert "ozone (in Pa in the forecast, but ppb" in gl.evaluate(forecast, truth).attrs["notes"]


@pytest.mark.parametrize("role", ["forecast", "truth", "climatology"])
@pytest.mark.parametrize(("name", "scale", "offset"), [(MSL, 0.01, 0), ("temperature", 1, -273.15)])
def test_other_units_without_a_label_are_refused(role, name, scale, offset):
    truth = weather()
    data = {"forecast": noisy(truth), "truth": truth, "climatology": truth.mean("time")}
    data[role] = data[role].assign({name: (data[role][name] * scale + offset).drop_attrs()})
    with pytest.raises(gl.GraphCastError, match=f"not plausible:\n  - {name}"):
        gl.evaluate(**data)


def test_a_forecast_that_turns_implausible_is_scored():
    truth = weather()
    forecast = shifted(perfect(truth), xr.DataArray([0, 1e3, 1e5], dims=LEAD))
    assert_allclose(curve(gl.evaluate(forecast, truth)), [0, 1e3, 1e5], rtol=1e-6)
