"""A forecast is truth, training data or the default start only when the user says so."""

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import find_starts, open_weather
from tests.weather.made_weather import HOUR, message, needs, save, save_grib, times, weather

MSL, TOTAL = "mean_sea_level_pressure", "total_precipitation_6hr"
ANALYSES = weather("msl")
THEIRS = (ANALYSES.isel(time=[2]) + 50).expand_dims(step=6 * HOUR * np.arange(1, 5))
THEIRS[TOTAL] = THEIRS.msl * 0


@pytest.fixture
def folder(tmp_path):
    save(ANALYSES, tmp_path / "era5.nc")
    save(THEIRS, tmp_path / "theirs.nc")
    return tmp_path


def test_a_forecast_among_analyses_is_passed_over(folder):
    for inputs in (folder, open_weather(folder).load()):
        read = open_weather(inputs, analyses=True)
        xr.testing.assert_equal(read[MSL], ANALYSES.msl)
        assert TOTAL not in read or read[TOTAL].isnull().all()
    assert open_weather(folder, "kind=analysis", analyses=True).sizes["time"] == 7


def test_a_forecast_alone_is_refused_with_the_remedy():
    with pytest.raises(GraphCastError, match=r'only forecasts.*assume="kind=analysis"'):
        open_weather(THEIRS, analyses=True)
    assert "source_step" not in open_weather(THEIRS, "kind=analysis", analyses=True).coords


def test_the_default_start_is_the_last_analysis(folder):
    model = needs((), (MSL,))
    assert find_starts(folder, model).times == times(3)[-1]
    assert find_starts(folder, model, times(5)[-1]).source_steps(times(5)[-1:]) == 12 * HOUR
    assert find_starts(folder / "theirs.nc", model).times == times(7)[-1]


def test_the_first_totals_of_a_forecast_go_with_the_analyses(tmp_path):
    for hour in ("00", "06"):
        run = f"2022-01-01T{hour}"
        save_grib(tmp_path / f"{hour}.f000", message("msl", 1e5, run=run))
        later = message("msl", 9e4, run=run, step=6), message("tp", 0.002, run=run, step="0-6")
        save_grib(tmp_path / f"{hour}.f006", *later)
    read = open_weather(tmp_path, analyses=True)
    np.testing.assert_array_equal(read.time, times(2))
    np.testing.assert_allclose(read[TOTAL][:, 0, 0], [np.nan, 0.002], rtol=1e-5)
    assert read[MSL].min() > 99_000
