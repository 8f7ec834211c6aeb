import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphcast_lite as gl
from graphcast_lite import plots
from graphcast_lite.products import extract
from tests.plots.test_maps import contours, words
from tests.plots.test_pictures import line
from tests.verification.cases import MSL, RAIN, noisy, perfect, rain, weather, winds

HERE = {"latitude": 50, "longitude": 10}


def test_perturbed_starts_get_no_bands_and_no_probabilities():
    forecast = noisy(weather(), members=4).assign_attrs(ensemble="perturbed starts")
    figure = plots.meteogram(forecast, (50, 10), variables="msl")
    assert (len(figure.axes[0].lines), len(figure.axes[0].collections)) == (4, 0)
    assert "4 perturbed starts" in words(figure)
    for options in ({"threshold": "msl>1010hPa"}, {"quantiles": 0.9}):
        with pytest.raises(gl.GraphCastError, match="perturbed starts"):
            plots.weather_map(forecast, **options)


def test_a_probability_in_a_meteogram_and_under_isobars():
    forecast = noisy(weather(), members=5)
    members = forecast[MSL].sel(HERE)[:, -1]
    event = f"msl>{float(members.median())}Pa"
    figure = plots.meteogram(forecast, (50, 10), threshold=event)
    expected = 100 * (members > members.median()).mean("number")
    assert_allclose(figure.axes[0].lines[0].get_ydata(), expected, rtol=1e-6)
    figure = plots.weather_map(forecast, threshold="t850<-13degC", variables="msl", lead="12h")
    assert "Share of 5 members with t850<-13degC (%)" in words(figure)
    assert [drawn.filled for drawn in contours(figure)] == [True, False]


def test_a_quantile_is_mapped_in_its_variables_units():
    forecast = noisy(weather(), members=5)
    figure = plots.weather_map(forecast, variables="t", quantiles=0.9)
    assert "Temperature at 850 hPa, 90% quantile (°C)" in words(figure)
    expected = forecast.temperature[:, -1, -1, 1].quantile(0.9, "number") - 273.15
    assert contours(figure)[0].zmax == pytest.approx(float(expected.max()), abs=1e-3)


def test_daily_values():
    truth = weather()
    forecast = perfect(truth, [4], 8)
    figure = plots.meteogram(forecast, (50, 10), variables="msl", daily=True)
    assert [axes.get_title("left").split()[-1] for axes in figure.axes] == [
        "mean",
        "minimum",
        "maximum",
    ]
    expected = truth[MSL].sel(HERE).values[5:13].reshape(2, 4).max(1) / 100
    assert_allclose(figure.axes[2].lines[0].get_ydata(), expected)
    figure = plots.weather_map(forecast, variables="msl_daily_min", daily=True, lead="1d")
    assert "2022-01-02 in UTC" in words(figure)
    assert "6-hourly values" in words(figure)
    assert contours(figure)[0].zmin == pytest.approx(float(truth[MSL][5:9].min()) / 100)


def test_files_of_daily_values_and_statistics_can_be_drawn(tmp_path):
    forecast = noisy(weather(), members=3, starts=[4], leads=8)
    extract(forecast, tmp_path / "daily.nc", variables="msl", daily=True, quantiles=0.9)
    text = words(plots.weather_map(tmp_path / "daily.nc", variables=f"{MSL}_daily_max_q90"))
    assert "Mean sea level pressure, daily maximum, 90% quantile (hPa)" in text
    assert "2022-01-03 in UTC" in text
    extract(forecast, tmp_path / "spread.nc", variables="t", summary=True)
    figure = plots.weather_map(tmp_path / "spread.nc", variables="temperature_spread")
    expected = forecast.temperature[:, 0, -1, 1].std("number", ddof=1).max()
    assert contours(figure)[0].zmax == pytest.approx(float(expected), rel=1e-3)


def test_precipitation_since_the_start_beside_the_truth():
    truth = rain()
    options = {"variables": "precipitation_since_start", "truth": truth}
    (axes,) = plots.meteogram(perfect(truth), (50, 10), **options).axes
    expected = 1000 * truth[RAIN].sel(HERE)[11:14].cumsum()
    for name in ("Forecast", "Truth"):
        assert_allclose(line(axes, name).get_ydata(), expected, rtol=1e-6)


def test_derived_variables_have_their_own_units():
    data = weather().assign(
        geopotential=lambda d: (d.temperature * 200).assign_attrs(units="m2 s-2")
    )
    data = data.sel(level=[500])
    heights = (contours(plots.weather_map(data, variables=name))[0].zmax for name in ("z", "gh"))
    assert next(heights) == pytest.approx(next(heights))
    figure = plots.weather_map(winds(), variables="10m_wind_direction")
    assert "10m wind direction (°)" in words(figure)
    assert not contours(figure)


def test_a_field_with_no_values_is_refused():
    data = weather()
    data.temperature[:, 0] = np.nan
    with pytest.raises(gl.GraphCastError, match="temperature at 500 hPa has no values"):
        plots.weather_map(data, variables="t", levels=500)
    with pytest.raises(gl.GraphCastError, match="has no values"):
        plots.meteogram(data, (0, 0), variables="t", levels=500)


def test_a_grid_finer_than_the_picture_is_thinned():
    data = weather(1, np.array([0.0, 0.01]), 36000)[[MSL]]
    figure = plots.weather_map(data.assign({MSL: data[MSL] * 0 + 1e5 + data.longitude}))
    assert sum(len(path.vertices) for path in contours(figure)[0].get_paths()) < 5000


def test_calibration_plots_show_the_scores():
    truth = weather()
    scores = gl.evaluate(noisy(truth, members=4), truth, threshold="msl>1012hPa")
    found = scores.sel(source="forecast").isel(prediction_timedelta=0)
    bars = plots.calibration_plots(scores[MSL]).axes[0].patches
    assert_allclose(
        [bar.get_height() for bar in bars], [found[MSL].sel(metric=f"rank_{k}") for k in range(5)]
    )
    name = f"{MSL}_above_1012hPa"
    points = line(plots.calibration_plots(scores[name]).axes[0], "Observed frequency").get_xydata()
    assert_allclose(points, [(k / 4, found[name].sel(metric=f"observed_{k}")) for k in range(5)])
