import os
import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import engine, rollout

START = np.datetime64("2021-12-31T18", "ns")
HOUR = np.timedelta64(1, "h")
LEAD = "prediction_timedelta"
RAIN = "total_precipitation_6hr"


@pytest.fixture(scope="module")
def day(parity_model, parity_weather):
    return parity_model.forecast(parity_weather, lead="1d", start=START)


@pytest.fixture
def nothing_compiles(monkeypatch):
    monkeypatch.setattr(gl.Model, "engine", lambda *_: pytest.fail("got as far as the device"))


def with_output(model, **weights):
    """The same model, with other weights in its last layer."""
    return replace(model, params={**model.params, "output": {**model.params["output"], **weights}})


def test_layout(day):
    assert day.temperature.dims == ("time", LEAD, "level", "latitude", "longitude")
    assert day["2m_temperature"].dims == ("time", LEAD, "latitude", "longitude")
    assert day.temperature.dtype == np.float32
    assert day.temperature.attrs["units"] == "K"
    assert (day.attrs["model"], day.attrs["graphcast_lite_version"]) == ("era5", gl.__version__)
    assert "6h" in day[RAIN].attrs["cell_methods"]


def test_two_frames_give_sixty_steps(parity_model, parity_weather):
    forecast = parity_model.forecast(parity_weather.isel(time=[2, 3]), lead="15d")
    assert forecast.sizes[LEAD] == 60
    assert forecast.time.values == [np.datetime64("2022-01-01T06")]
    assert forecast[LEAD].values[0] == 6 * HOUR
    assert forecast.valid_time.values[0, 0] == np.datetime64("2022-01-01T12")


@pytest.mark.parametrize("frames", [3, 14])
def test_other_frames_change_no_bit(parity_model, parity_weather, day, frames):
    series = parity_weather.isel(time=np.arange(frames) % 6)
    series["time"] = START + 6 * HOUR * np.arange(-1, frames - 1)
    xr.testing.assert_equal(parity_model.forecast(series, lead="1d", start=START), day)


def test_hourly_data_gives_the_frames_six_hours_apart(parity_model, parity_weather, day):
    hourly = parity_weather.isel(time=[0, 2, 3, 4, 5, 2, 1, 3, 4])
    hourly["time"] = START + HOUR * np.arange(-6, 3)
    xr.testing.assert_equal(parity_model.forecast(hourly, lead="1d"), day)


def test_rollout_is_the_forecast_step_by_step(parity_model, parity_weather, day):
    steps = parity_model.rollout(parity_weather, lead="1d", start=START)
    assert len(steps) == 4
    xr.testing.assert_identical(xr.concat([next(steps), *steps], LEAD, data_vars="all"), day)


def test_each_start_and_member_equals_its_run_alone(parity_model, parity_weather):
    warmer = parity_weather.assign(temperature=parity_weather.temperature + 1)
    changing = [name for name in parity_weather if "time" in parity_weather[name].dims]
    both = xr.concat([parity_weather, warmer], "number", changing).assign_coords(number=[3, 7])
    together = parity_model.forecast(both, "12h", start=START, end=START + 12 * HOUR, every="12h")
    assert together.temperature.shape[:3] == (2, 2, 2)
    for number, weather in ((3, parity_weather), (7, warmer)):
        for start in together.time.values:
            alone = parity_model.forecast(weather, "12h", start=start)
            xr.testing.assert_equal(together.sel(number=number, time=[start], drop=True), alone)


def test_perturbed_members(parity_model, parity_weather, day):
    def ensemble(**options):
        return parity_model.forecast(parity_weather, "1d", start=START, perturb=0.5, **options)

    three = ensemble(members=3, seed=1)
    xr.testing.assert_equal(three.sel(number=0, drop=True), day)
    assert (three.attrs["ensemble"], three.attrs["perturbation"]) == ("perturbed starts", 0.5)
    assert (three.temperature.std("number") > 0).mean() > 0.99
    xr.testing.assert_equal(ensemble(members=2, seed=1), three.isel(number=[0, 1]))
    assert not ensemble(members=3, seed=2).equals(three)


def test_another_date_and_length_compile_nothing(parity_model, parity_weather, day, caplog):
    with jax.log_compiles():
        later = parity_model.forecast(parity_weather, lead="42h", start="2022-01-01T12")
        jax.jit(lambda x: x + 1)(1)  # shows that a compilation would be heard
    assert later.sizes[LEAD] == 7
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


def test_selection_equals_cutting_afterwards(parity_model, parity_weather, day):
    options = {"variables": "t2m,z", "levels": "850,500", "region": "30,60,-30,15"}
    cut = parity_model.forecast(parity_weather, "1d", start=START, **options)
    expected = day[["2m_temperature", "geopotential"]].sel(
        level=[500, 850], latitude=[30, 45, 60], longitude=[330, 345, 0, 15]
    )
    xr.testing.assert_equal(cut, expected.assign_coords(longitude=[-30, -15, 0, 15]))


def test_negative_rain_is_clipped_for_the_user_only(parity_model, parity_weather, day):
    raw = parity_model.forecast(parity_weather, "1d", start=START, clip=False)
    assert raw[RAIN].min() < 0
    xr.testing.assert_equal(day[RAIN], raw[RAIN].clip(min=0))
    xr.testing.assert_equal(day.temperature, raw.temperature)


def test_the_input_is_left_alone(parity_model, parity_weather):
    before = parity_weather.copy(deep=True)
    parity_model.forecast(parity_weather, "1d", members=2, perturb=0.5)
    xr.testing.assert_identical(parity_weather, before)


def test_an_input_from_a_generator_is_not_overwritten(parity_model, parity, tmp_path):
    weather = shutil.copy(parity / "input.nc", tmp_path)
    with pytest.raises(gl.GraphCastError, match="would change the input"):
        parity_model.rollout(tmp_path.glob("*.nc")).write(weather, overwrite=True)


def test_more_than_the_host_can_hold(parity_model, parity_weather, monkeypatch, nothing_compiles):
    monkeypatch.setattr(rollout, "host_memory", lambda: 2**20)
    with pytest.raises(gl.GraphCastError, match=r"4\.0 MiB.*rollout.*variables="):
        parity_model.forecast(parity_weather, lead="10d")


def test_blowing_up_names_the_step_and_keeps_the_earlier_ones(
    parity_model, parity_weather, tmp_path
):
    # Sea-level pressure then grows by 1e38 a step, and float32 ends at 3.4e38.
    pressure = parity_model.task.slices["mean_sea_level_pressure"]
    statistics = parity_model.statistics.copy(deep=True)
    statistics["mean_sea_level_pressure"][1:] = 1e38
    bias = parity_model.params["output"]["b1"].copy()
    bias[pressure] = 1
    model = with_output(parity_model, w1=0 * parity_model.params["output"]["w1"], b1=bias)
    with pytest.raises(gl.GraphCastError, match=r"infinite at step 4 \(\+24h\)"):
        replace(model, statistics=statistics).rollout(parity_weather, "2d").write(tmp_path / "f.nc")
    assert not (tmp_path / "f.nc").exists()
    kept = xr.load_dataset(tmp_path / "f.nc.unfinished", engine="netcdf4")
    assert np.isfinite(kept.temperature).all(["level", "latitude", "longitude"]).sum() == 3


def with_nan(weather, time):
    broken = weather.copy(deep=True)
    broken.temperature[time, 3, 4, 5] = np.nan
    return broken


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda w: w.drop_vars("vertical_velocity"), {}, "vertical_velocity"),
        (lambda w: w.drop_sel(level=850), {}, "850"),
        (lambda w: w.isel(time=[1]), {}, "2021-12-31T12"),
        (lambda w: w.isel(time=[0, 2]), {"start": "2022-01-01T00"}, "2021-12-31T18"),
        (lambda w: with_nan(w, 0), {"start": START}, "temperature is NaN"),
        (lambda w: w.sel(latitude=slice(0, 60)), {}, "global"),
        (lambda w: w, {"lead": "7h"}, "steps of 6h"),
        (lambda w: w, {"lead": "10"}, "like 10d"),
        (lambda w: w, {"variables": "snow"}, "no variable 'snow'"),
        (lambda w: w, {"members": 0}, "members= is a whole number"),
        (lambda w: w, {"perturb": 0.5}, "Give members= too"),
        (lambda w: w, {"members": 2, "perturb": float("nan")}, "perturb= is a positive"),
        (lambda w: w, {"members": 2, "seed": -1}, "seed="),
        (lambda w: w, {"lead": "100000d"}, "2262"),
        (lambda w: w, {"memory": "10MB"}, r"needs \d+\.\d MiB"),
        (lambda w: w, {"memory": "lots"}, "like 8GB"),
    ],
)
def test_mistakes_are_named_before_anything_compiles(
    parity_model, parity_weather, tmp_path, nothing_compiles, spoil, options, message
):
    with pytest.raises(gl.GraphCastError, match=message):
        parity_model.rollout(spoil(parity_weather), **options).write(tmp_path / "f.nc")
    assert not list(tmp_path.iterdir())


def test_a_model_for_any_grid_takes_the_inputs(parity_model, parity_weather, day):
    anywhere = replace(parity_model, static=xr.Dataset())
    xr.testing.assert_equal(anywhere.forecast(parity_weather, "1d", start=START), day)
    coarse = anywhere.forecast(parity_weather.thin(latitude=2, longitude=2), "6h")
    assert coarse.temperature.shape == (1, 1, 13, 7, 12)


def test_a_models_own_static_fields_win(parity_model, parity_weather, day):
    static = parity_weather[list(parity_model.task.static_variables)]
    flat = parity_weather.assign(geopotential_at_surface=0 * static.geopotential_at_surface)
    model = replace(parity_model, static=static)
    for weather in (flat, parity_weather.drop_vars(static)):
        xr.testing.assert_equal(model.forecast(weather, "1d", start=START), day)


def test_masked_points_stay_nan_and_their_input_is_ignored(parity_model, parity_weather):
    land = parity_weather.land_sea_mask > 0.5
    model = replace(parity_model, nan_mask=xr.Dataset({"2m_temperature": land}))
    at_sea = parity_weather.assign(
        {"2m_temperature": parity_weather["2m_temperature"].where(~land)}
    )
    forecast = model.forecast(at_sea, "12h")
    assert (forecast["2m_temperature"].isnull() == land).all()
    assert forecast.temperature.notnull().all()
    xr.testing.assert_equal(model.forecast(parity_weather, "12h"), forecast)


def test_page_locked_memory_delivers_the_same_values():
    """The way that a GPU's results reach the host."""
    array = jax.numpy.arange(6.0)
    np.testing.assert_array_equal(engine.to_page_locked(array), np.arange(6.0))


def in_a_process(parity, code, **environment):
    prelude = (
        "import sys, jax, resource, graphcast_lite as gl\n"
        "folder = sys.argv[1]\n"
        "model = gl.load_model(folder + '/era5.npz', folder + '/stats', 'float32')\n"
        "weather = folder + '/input.nc'\n"
    )
    run = [sys.executable, "-c", prelude + code, str(parity)]
    return subprocess.check_output(run, text=True, env={**os.environ, **environment})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f.nc", "f.zarr"])
def test_memory_does_not_grow_with_the_lead(parity, tmp_path, name):
    code = (
        "for lead in ('1d', '500d'):\n"
        f"    model.rollout(weather, lead).write({str(tmp_path / name)!r}, overwrite=True)\n"
        "    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    short, long = map(int, in_a_process(parity, code).split())
    assert long - short < 100_000  # kB; the forecast has 207 MB


@pytest.mark.slow
def test_memory_does_not_grow_with_the_members(parity, tmp_path):
    code = (
        "for members in (10, 500):\n"
        "    rollout = model.rollout(weather, '1d', members=members, perturb=0.5)\n"
        f"    rollout.write({str(tmp_path / 'f.nc')!r}, overwrite=True)\n"
        "    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    few, many = map(int, in_a_process(parity, code).split())
    assert many - few < 100_000  # kB; the forecast has 207 MB


@pytest.mark.slow
def test_three_devices_and_a_second_process_give_the_same_bits(
    parity, parity_model, parity_weather, tmp_path
):
    options = {"start": "2021-12-31T18", "end": "2022-01-01T00", "members": 2, "perturb": 0.5}
    code = (
        f"model.rollout(weather, '1d', **{options}).write({str(tmp_path / 'f.nc')!r})\n"
        "print(len(model._engines))"
    )
    assert in_a_process(parity, code, JAX_NUM_CPU_DEVICES="3").split() == ["3"]
    expected = parity_model.forecast(parity_weather, "1d", **options)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "f.nc"), expected)


@pytest.mark.slow
def test_a_second_process_reuses_the_compiled_step_and_the_graph(parity, tmp_path):
    code = (
        "events = []\n"
        "jax.monitoring.register_event_listener(lambda event, **_: events.append(event))\n"
        "model.forecast(weather, '6h')\n"
        "print(events.count('/jax/compilation_cache/cache_hits'), 'trimesh' in sys.modules)"
    )
    first, second = (in_a_process(parity, code, GRAPHCAST_LITE_CACHE=str(tmp_path)) for _ in "12")
    assert first.split() == ["0", "True"]
    assert int(second.split()[0]) >= 2  # the embedding and the step
    assert second.split()[1] == "False"  # the graph was not built again
    assert len(list(tmp_path.glob("compiled/*advance*cache"))) == 1
