import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import find_starts, open_weather
from graphcast_lite.weather import prepare as module
from graphcast_lite.weather.prepare import prepare
from graphcast_lite.weather.sources.feeds import USUAL
from graphcast_lite.weather.writing import prepared_store
from tests import standins
from tests.weather.made_forecasts import made_forecast
from tests.weather.made_weather import times, uniform


@pytest.fixture(scope="module")
def weather():
    return standins.parity_weather().sortby("latitude")


def model_with(needs, forcings=()):
    return SimpleNamespace(needs=needs, task=SimpleNamespace(given_forcings=forcings))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def interrupt(monkeypatch):
    """Run `prepare` a time at a time, with Ctrl-C after the second."""
    monkeypatch.setattr(module, "BLOCK_BYTES", 1)

    def run(*arguments, **options):
        def update(bar, _):
            bar.updates = getattr(bar, "updates", 0) + 1
            if bar.updates == 2:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("tqdm.tqdm.update", update)
            prepare(*arguments, **options)

    return run


@pytest.mark.filterwarnings("error", "ignore:numpy.ndarray size changed")
def test_the_command_cuts_regrids_and_prints_the_size_first(command, parity, weather, out):
    options = "--start 2021-12-31T18 --every 12h --variables t2m,z,lsm --levels 500"
    options += " --region -30,60,-60,30 --resolution 30"
    status, printed = command("prepare", parity / "input.nc", "-o", out, *options.split())
    assert status == 0, printed
    assert "Preparing 448 B: 2m_temperature, geopotential, land_sea_mask" in printed
    expected = weather[["2m_temperature", "geopotential", "land_sea_mask"]].isel(time=[1, 3, 5])
    expected = expected.sel(level=[500], latitude=[-30, 0, 30, 60], longitude=[300, 330, 0, 30])
    saved = xr.open_zarr(out)
    xr.testing.assert_equal(saved, expected.assign_coords(longitude=[-60, -30, 0, 30]))
    assert set(saved.attrs) == {"source", "graphcast_lite_version", "graphcast_lite_format"}


def test_regional_data_stays_regional(weather, out):
    box = weather[["temperature"]].sel(latitude=[15, 30, 45, 60], longitude=[0, 15, 30, 330, 345])
    expected = box.sel(latitude=[30, 60], longitude=[0, 30, 330])
    xr.testing.assert_equal(xr.open_zarr(prepare(box, out, resolution=30)), expected)


def test_nothing_is_lost_on_the_way_through(weather, out):
    steps = np.timedelta64(6, "h") * np.arange(6)
    ensemble = xr.concat(
        [weather, weather.assign(temperature=weather.temperature + 1)],
        "number",
        data_vars=["temperature"],
    )
    original = open_weather(ensemble.assign_coords(source_step=("time", steps)))
    xr.testing.assert_equal(open_weather(prepare(original, out)), original)


@pytest.mark.parametrize("source", ["era5", "gfs"])
def test_a_model_starts_the_same_from_a_source_and_from_its_prepared_copy(
    weather, out, tmp_path, source
):
    grid = {"latitude": np.arange(-80.0, 81, 20), "longitude": np.arange(0.0, 360, 20)}
    needs, start = replace(USUAL, levels=(500, 850), **grid), "2022-01-01T00"
    few = standins.parity_weather().isel(time=[0, 1, 2]).sel(level=[300, 500, 850])
    getattr(standins, f"publish_{source}")(tmp_path, few)
    with standins.stand_in(tmp_path):
        prepare(source, out, model=model_with(needs), start=start, end=start)
        direct = find_starts(source, needs, start).load(start)
    assert xr.open_zarr(out).sizes == {"time": 2, "level": 2, "latitude": 9, "longitude": 18}
    xr.testing.assert_equal(find_starts(out, needs).load(start), direct)


def test_a_download_resumes_where_it_stopped(weather, out, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_BYTES", 1)
    standins.retry_at_once(monkeypatch, 0)
    standins.publish_era5(tmp_path, weather)
    options = {"start": "2021-12-31T12", "end": "2022-01-01T18", "variables": "t,lsm"}
    with standins.stand_in(tmp_path) as server:
        server.faults["/temperature/4."] = [503]
        with pytest.raises(GraphCastError, match="503"):
            prepare("era5", out, **options)
        assert not out.exists()
        server.log.clear()
        prepare("era5", out, **options)
    assert len([path for path, _ in server.log if "/temperature/" in path]) == 2
    xr.testing.assert_equal(xr.open_zarr(out), weather[["temperature", "land_sea_mask"]])


def test_a_store_is_never_a_mix_of_two_requests(weather, out, tmp_path, interrupt, monkeypatch):
    notes, path = [], tmp_path / "in.nc"
    monkeypatch.setattr(prepared_store.log, "info", notes.append)
    weather[["temperature"]].to_netcdf(path)
    interrupt(path, out)
    with pytest.raises(GraphCastError, match="other inputs or options"):
        prepare(path, out, levels=500)
    warmer = weather[["temperature"]] + 1
    path.unlink()
    warmer.to_netcdf(path)
    with pytest.raises(GraphCastError, match="other inputs or options"):
        prepare(path, out)
    interrupt(path, out, overwrite=True)
    xr.testing.assert_equal(xr.open_zarr(prepare(path, out)), warmer)
    assert notes[-1] == "Resuming after 2 of 6 times."


def test_an_unfinished_store_is_not_taken_for_input(weather, out, tmp_path, interrupt):
    weather[["temperature"]].to_netcdf(tmp_path / "in.nc")
    interrupt(tmp_path, out)
    with pytest.raises(GraphCastError, match="unfinished"):
        open_weather(tmp_path / "out.zarr.unfinished")
    xr.testing.assert_equal(xr.open_zarr(prepare(tmp_path, out)), weather[["temperature"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2030-01-01"}, "2021-12-31T12:00 to 2022-01-01T18:00"),
        ({"resolution": 7}, "divide 180"),
        ({"resolution": 0}, "divide 180"),
        ({"resolution": 1}, "allow_coarse=True"),
        ({"variables": "snow"}, "no variable"),
    ],
)
def test_mistakes_leave_nothing(weather, out, options, message):
    with pytest.raises(GraphCastError, match=message):
        prepare(weather, out, **options)
    assert not list(out.parent.iterdir())


def test_six_hourly_precipitation_is_the_total_and_not_only_a_sample(tmp_path):
    hourly = uniform("tp", np.arange(1, 13) / 1000, times(12, "1h", "2022-01-01T01"), units="m")
    store = prepare(hourly, tmp_path / "a.zarr", variables="tp", every="6h", resolution="30")
    totals = open_weather(store).total_precipitation_6hr.values[:, 0, 0]
    np.testing.assert_allclose(totals, [0.021, 0.057], rtol=1e-6)


def test_a_models_name_is_no_model(tmp_path, weather):
    with pytest.raises(GraphCastError, match="load_model"):
        prepare(weather, tmp_path / "a.zarr", model="demo")


def test_a_store_of_format_1_opens(parity, out):
    shutil.unpack_archive(parity.parent / "format_1/prepared.zarr.zip", out)
    weather, numbers = open_weather(out), np.arange(48, dtype="f4").reshape(2, 2, 3, 4)
    np.testing.assert_array_equal(weather.time, times(2, "6h", "2022-01-01T00"))
    np.testing.assert_array_equal(weather.temperature.sel(level=[500, 850]), 230 + numbers)
    np.testing.assert_array_equal(weather.total_precipitation_6hr, numbers[:, 0] / 1000)
    np.testing.assert_array_equal(weather.land_sea_mask, numbers[0, 0] % 2)


def test_a_second_run_leaves_the_first_alone(weather, out, monkeypatch):
    def second_run(*_):
        with pytest.raises(GraphCastError, match="Another run is writing"):
            prepare(weather, out, overwrite=True)

    monkeypatch.setattr("tqdm.tqdm.update", second_run)
    xr.testing.assert_equal(xr.open_zarr(prepare(weather, out)).temperature, weather.temperature)


def test_a_models_forcings_and_the_credit_come_along(weather, out):
    model = model_with(replace(USUAL, upper_air=(), surface=("2m_temperature",)), ("ice", "co2"))
    data = weather.assign(ice=weather["2m_temperature"] * 0).assign_attrs(license="CC BY 4.0")
    saved = open_weather(prepare(data, out, model=model))
    assert "ice" in saved
    assert "temperature" not in saved
    assert saved.license == "CC BY 4.0"


def test_a_prepared_forecast_is_no_analysis_unless_that_is_assumed(out):
    forecast = made_forecast(1, 2, upper_air={})
    with pytest.raises(GraphCastError, match="only forecasts"):
        open_weather(prepare(forecast, out), analyses=True)
    prepare(forecast, out, assume="kind=analysis", overwrite=True)
    assert open_weather(out, analyses=True).sizes["time"] == 2
