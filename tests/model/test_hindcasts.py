"""Ranges of starts and daily jobs: skipping, resuming, dated names and the age of the input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import runs
from tests.model import tiny
from tests.model.tiny import T2M, TIMES

WEATHER = tiny.weather()
ALL = {"start": TIMES[1], "end": TIMES[7]}


@pytest.fixture(scope="module")
def model():
    return tiny.model(noise=2)


@pytest.fixture(scope="module")
def whole(model):
    return model.forecast(WEATHER, "12h", members=2, **ALL)


def with_nan(*times):
    broken = WEATHER.copy(deep=True)
    broken[T2M][list(times), 3, 3] = np.nan
    return broken


def test_starts_that_the_data_cannot_give_are_skipped_and_listed(model, whole, command, tmp_path):
    with_nan(0, 7).drop_isel(time=3).to_netcdf(tmp_path / "weather.nc")
    model.save(tmp_path / "model.safetensors")
    status, printed = command(
        *("forecast", tmp_path / "weather.nc", "--model", tmp_path, "--precision=float32"),
        *("--lead=12h", "--members=2", "--start=2020-01-01T06", "--end=2020-01-02T18"),
        *("-o", tmp_path / "f.nc"),
    )
    assert status == 0
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "f.nc"), whole.sel(time=TIMES[[2, 5, 6]]))
    assert "Skipped 4 of 7 starts" in printed
    assert all(f"2020-01-{time}" in printed for time in ("01T06", "01T18", "02T00", "02T18"))


def test_no_usable_start_is_an_error(model, tmp_path):
    with pytest.raises(gl.GraphCastError, match="is NaN"):
        model.rollout(with_nan(0, 2, 4, 6), "6h", **ALL).write(tmp_path / "f.nc")
    assert not list(tmp_path.iterdir())


def test_an_input_that_cannot_be_read_stops_a_range(model, monkeypatch):
    def unreachable(*_):
        raise gl.GraphCastError("The server does not answer.")

    rollout = model.rollout(WEATHER, "6h", **ALL)
    monkeypatch.setattr(rollout.starts, "load", unreachable)
    with pytest.raises(gl.GraphCastError, match="server"):
        rollout.collect()
    assert not rollout.skipped


def interrupted(patch, after):
    """Make the forecast stop when it comes to a run after the first `after`. Lists the runs."""
    launch, launched = runs.Runs._launch, []

    def counted(self, start, member, *rest):
        if len(launched) == after:
            raise KeyboardInterrupt
        launched.append((start, member))
        return launch(self, start, member, *rest)

    patch.setattr(runs.Runs, "_launch", counted)
    patch.setattr(runs, "cores", lambda: 1)
    return launched


def test_resume_computes_what_is_left_and_refuses_another_job(model, whole, tmp_path):
    def write(model=model, **options):
        rollout = model.rollout(WEATHER, "12h", members=2, **ALL, **options)
        rollout.write(tmp_path / "f.nc", resume=True)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupted(patch, after=5)
        write()
    other = {**model.params["output"], "b1": model.params["output"]["b1"] + 1}
    with pytest.raises(gl.GraphCastError, match="model"):
        write(model.with_params({**model.params, "output": other}))
    with pytest.raises(gl.GraphCastError, match="seed"):
        write(seed=1)
    with pytest.MonkeyPatch.context() as patch:
        launched = interrupted(patch, after=None)
        write()
    assert len(launched) == 14 - 5
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "f.nc"), whole)


def test_a_dated_name_gives_each_date_its_file(model, whole, tmp_path):
    def write(**options):
        rollout = model.rollout(WEATHER, "12h", members=2, **ALL)
        return rollout.write(tmp_path / "{start:%Y}" / "run_{start:%m%d}.nc", **options)

    first, second = write()
    assert (first, second) == (tmp_path / "2020/run_0101.nc", tmp_path / "2020/run_0102.nc")
    xr.testing.assert_equal(xr.load_dataset(first), whole.sel(time=TIMES[1:4]))
    first.unlink()
    with pytest.raises(gl.GraphCastError, match=r"run_0102.nc exists"):
        write()
    assert write(resume=True) == [first]
    xr.testing.assert_equal(xr.load_dataset(second), whole.sel(time=TIMES[4:]))


def test_a_dated_name_for_a_skipped_start_is_not_written(model, tmp_path):
    rollout = model.rollout(with_nan(2), "6h", start=TIMES[1], end=TIMES[4])
    names = [path.name for path in rollout.write(tmp_path / "{start}.nc")]
    assert names == ["20200101T0600.nc", "20200102T0000.nc"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names


def test_a_misspelt_date_field_is_refused(model, tmp_path):
    with pytest.raises(gl.GraphCastError, match=r"\{date:%Y\}.*\{start:"):
        model.rollout(WEATHER, "6h").write(tmp_path / "{date:%Y}.nc")


def test_max_age(model):
    start = pd.Timestamp.now("UTC").tz_localize(None).floor("h") - pd.Timedelta("10h")
    recent = WEATHER.assign_coords(time=TIMES - TIMES[-1] + start.to_datetime64())
    assert len(model.rollout(recent, "6h", max_age="12h")) == 1
    with pytest.raises(gl.GraphCastError, match=f"{start:%Y-%m-%dT%H}.* older than"):
        model.rollout(recent, "6h", max_age="9h")


def test_only_the_points_around_the_sites_leave_the_device(model, whole):
    sites = pd.DataFrame({"name": ["a", "b"], "latitude": [30, 15], "longitude": [60, -15]})
    rollout = model.rollout(WEATHER, "12h", members=2, variables="t2m", sites=sites, **ALL)
    assert np.prod(rollout._shown.shape) <= 8
    at_sites, field = rollout.collect()[T2M], whole[T2M]
    np.testing.assert_allclose(at_sites[..., 0], field.sel(latitude=30, longitude=60), rtol=1e-6)
    corners = field.sel(latitude=[0, 30], longitude=[330, 0])
    np.testing.assert_allclose(at_sites[..., 1], corners.mean(["latitude", "longitude"]), rtol=1e-6)


def test_input_is_converted_to_the_models_units_or_refused(model, whole):
    kilograms = WEATHER.assign(dust=(WEATHER.dust / 1000).assign_attrs(units="kg m-2"))
    forecast = model.forecast(kilograms, "12h", members=2, **ALL)
    xr.testing.assert_allclose(forecast, whole, atol=1e-4)
    assert forecast.dust.units == "g m-2"
    with pytest.raises(gl.GraphCastError, match="dust"):
        model.forecast(WEATHER.assign(dust=WEATHER.dust.assign_attrs(units="K")), "6h")


def test_the_output_credits_weights_and_data(model):
    forecast = model.forecast(WEATHER.assign_attrs(license="ECMWF, CC BY 4.0"), "6h")
    assert forecast.attrs["license"] == "Weights: CC0. Data: ECMWF, CC BY 4.0."
