"""Samples, statistics and defaults. With `updates=0` these runs compile no gradient."""

import numpy as np
import pytest
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import Task
from graphcast_lite.training.config.parsing import read_config
from graphcast_lite.training.data import survey as surveying
from graphcast_lite.training.data.archive import Archive, count_skipped, find_windows, read_ahead
from graphcast_lite.training.data.loader import draw_batch
from graphcast_lite.weather.grid import Grid
from tests.training.made import DIMS, ONE_STAGE, START, STEP, TINY, tracer

HOUR = np.timedelta64(1, "h")
UNTRAINED = TINY | {"validation": {"fraction": 0}, "stages": [{"updates": 0}]}


def test_ten_frames_make_seven_samples_and_three_make_none(tmp_path, notices):
    config = TINY | {"stages": [{"updates": 1, "steps": 2}]}
    gl.train(tracer(10), config, tmp_path / "ten")
    assert "Training:   7 samples of 4 frames" in notices.text
    with pytest.raises(gl.GraphCastError, match=r"4 whole frames.*2 in, 2 out.*has 3 times"):
        gl.train(tracer(3), config, tmp_path / "three")
    assert not (tmp_path / "three").exists()


def test_gaps_are_skipped_counted_and_kept_out_of_the_statistics(tmp_path, notices):
    whole = tracer(20)
    weather = whole.copy(deep=True)
    weather.tracer[12] = np.nan
    model = gl.train(
        weather.drop_isel(time=5), ONE_STAGE | {"validation": {"fraction": 0}}, tmp_path
    )
    assert "12 samples (6 skipped for gaps)" in notices.text
    values = whole.tracer.values.astype(float)
    kept, changes = (
        np.delete(values, [5, 12], 0),
        np.delete(np.diff(values, axis=0), [4, 5, 11, 12], 0),
    )
    expected = [kept.mean(), kept.std(), changes.std()]
    np.testing.assert_allclose(model.statistics.tracer, expected, rtol=1e-5, atol=1e-7)


def test_statistics_and_samples_leave_out_validation_and_later_frames(tmp_path, unbroken):
    weather = xr.concat([tracer(), tracer(50).isel(time=slice(40, None))], "time")
    weather.tracer[36:] += 100
    config = UNTRAINED | {"data": {"end": "2020-01-10T18"}, "validation": TINY["validation"]}
    model = gl.train(weather, config, tmp_path)
    xr.testing.assert_identical(model.statistics, unbroken[1].statistics)
    assert model.card.training_period == "2020-01-01T00:00/2020-01-10T18:00"


@pytest.mark.parametrize("parts", [1, 3, 40])
def test_survey_is_stable_in_any_blocks_and_shares(monkeypatch, parts):
    """Hourly frames for a 6 h step, far from zero, with a hole and one infinite value."""
    weather = tracer(30, step=HOUR) + np.float32(1e5)
    weather.tracer[:, 0, 0] = np.nan
    values = weather.tracer.values.astype(float)
    weather.tracer[7, 3, 3], values[7, 3, 3] = np.inf, np.nan
    task = Task(input_variables=["tracer"], target_variables=["tracer"])
    archive = Archive(weather, task, Grid.of(weather))
    monkeypatch.setattr(surveying, "BLOCK", 4 * archive.frame_bytes)
    seen, *others = (surveying.survey(archive, np.ones(30, bool), n, parts) for n in range(parts))
    for other in others:
        seen = surveying.merge(seen, other)
    for (count, mean, squares), x in (
        (seen.values, values),
        (seen.changes, values[6:] - values[:-6]),
    ):
        np.testing.assert_allclose(mean, np.nanmean(x), rtol=1e-12, atol=1e-12)
        np.testing.assert_allclose(squares / count, np.nanvar(x), rtol=1e-9)
    assert np.flatnonzero(~seen.usable).tolist() == [7]
    assert np.argwhere(seen.nan_mask).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_windows_against_brute_force(seed):
    random = np.random.default_rng(seed)
    hours = np.unique(np.r_[0, 3, 177, 180, 3 * random.choice(60, 50, replace=False)])
    usable = random.random(len(hours)) > 0.1
    good = set(hours[usable])
    expected = [[h, h + 6, h + 12] for h in hours if {h, h + 6, h + 12} <= good]
    times = START + hours * HOUR
    assert hours[find_windows(times, usable, STEP, 3)].tolist() == expected
    assert count_skipped(times, usable, np.ones(len(hours), bool), STEP, 3) == 57 - len(expected)


def test_each_epoch_has_every_window_once_in_an_order_of_its_own():
    windows = np.arange(10)[:, None]

    def order(seed):
        return np.concatenate([draw_batch(windows, seed, n, 4).frames[:, 0] for n in range(5)])

    first, second = order(0).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert order(0).tolist() == first + second != order(1).tolist()


def test_reading_ahead_is_ordered_and_bounded():
    asked = []
    results = read_ahead(lambda n: n * n, (asked.append(n) or n for n in range(100)), 2**40)
    assert [next(results), next(results)] == [0, 1]
    assert len(asked) == 4


def test_what_is_inferred_is_recorded_and_makes_the_same_run(tmp_path, notices):
    weather = tracer(300, step=HOUR).assign(lsm=(DIMS[1:], np.eye(7, 12, dtype="float32")))
    model = gl.train(weather, UNTRAINED, tmp_path / "a")
    assert (model.task.time_step, model.card.start_hours) == ("6h", tuple(range(24)))
    assert model.task.forcing_variables == ("day_progress_cos", "day_progress_sin")
    assert model.card.variable_attrs == {"tracer": {"units": "ppm"}}
    np.testing.assert_array_equal(model.static.land_sea_mask, np.eye(7, 12))
    gl.train(weather, tmp_path / "a/config.toml", tmp_path / "b")
    assert read_config(tmp_path / "a/config.toml") == read_config(tmp_path / "b/config.toml")


def test_daily_data_for_a_year_learn_the_season_but_not_the_hour(tmp_path):
    model = gl.train(tracer(400, step=24 * HOUR), UNTRAINED, tmp_path)
    assert model.task.forcing_variables == ("year_progress_cos", "year_progress_sin")
    assert (model.task.time_step, model.card.start_hours) == ("24h", (0,))


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        (lambda w: w.isel(latitude=slice(3)), None, "needs global data"),
        (lambda w: w.isel(time=[0]), None, "series of frames"),
        (
            lambda w: w.assign(t2m=w.tracer.assign_attrs(units="K")),
            None,
            "2m_temperature runs from",
        ),
        (lambda w: w.assign(dye=w.tracer * np.nan), None, "dye is all NaN.*data.drop=dye"),
        (lambda w: w.expand_dims(number=[0, 1]), None, "ensemble"),
        (lambda w: w, "data.variables=tracer,msl", "Missing: mean_sea_level_pressure"),
        (lambda w: w, "data.drop=tracre", "Did you mean tracer"),
        (lambda w: w, "data.drop=tracer", "nothing to predict"),
        (lambda w: w, "loss_weights.tracre=1", "Did you mean tracer"),
        (lambda w: w, "data.end=2019", "fewer than 2"),
        (lambda w: w, "data.time_step=5h", "5h"),
        (lambda w: w, "validation.start=2021", "validation period has no whole frame"),
        (lambda w: w, "validation.lead=9h", "multiple of the step"),
        (lambda w: w, "data.grid=5", "twice as coarse.*data.grid=data"),
        (lambda w: w, ["loss=crps", "model.noise=0"], "needs noise"),
        (lambda w: w, ["loss=mse", "model.noise=2"], "spread untrained"),
        (lambda w: w, "freeze=encoder", "needs from_="),
        (lambda w: w, "freeze=procesor", "Did you mean processor"),
        (lambda w: w, "data.forcings=co2", "no co2"),
        (lambda w: w, {"loss": lambda x, y, sphere: (x - y).mean()}, "number for each channel"),
        (lambda w: w, "augment.mirror=true", "sign of tracer"),
    ],
)
def test_refusals_leave_nothing_behind(tmp_path, change, overrides, message):
    with pytest.raises(gl.GraphCastError, match=message):
        gl.train(change(tracer()), UNTRAINED, tmp_path / "run", set=overrides)
    assert not (tmp_path / "run").exists()


def test_forecasts_are_training_data_only_when_asked_for(tmp_path, unbroken):
    unbroken[1].forecast(tracer(), "3d").to_netcdf(tmp_path / "forecast.nc")
    with pytest.raises(gl.GraphCastError, match="kind=analysis"):
        gl.train(tmp_path / "forecast.nc", UNTRAINED, tmp_path / "run")
    model = gl.train(tmp_path / "forecast.nc", UNTRAINED, tmp_path / "run", assume="kind=analysis")
    assert model.card.training_period == "2020-01-11T00:00/2020-01-13T18:00"


def test_too_little_memory_is_refused_up_front(tmp_path):
    with pytest.raises(gl.GraphCastError, match="memory"):
        gl.train(tracer(), TINY, tmp_path / "run", memory=1000)
    assert not (tmp_path / "run").exists()
