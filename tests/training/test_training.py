import json
import os
import shutil
import signal
import time
from unittest.mock import Mock

import jax
import numpy as np
import pytest
import xarray as xr
from filelock import FileLock

import graphcast_lite as gl
from graphcast_lite.training import allocator, entry, trainer
from graphcast_lite.training.config.parsing import read_config
from graphcast_lite.training.run import stopping
from graphcast_lite.training.validation import Scores
from graphcast_lite.weather import area_weights
from tests.training.made import ONE_STAGE, TINY, table, tracer, weights_of


def at_update(monkeypatch, number, action):
    """Replace what the optimiser is given for the update after `number` earlier ones."""
    apply = trainer.apply

    def meddle(settings, state, total, votes, rate, update):
        total = (action(total) or total) if update == number else total
        return apply(settings, state, total, votes, rate, update)

    monkeypatch.setattr(trainer, "apply", meddle)


def crash(_):
    raise MemoryError


def assert_same_run(run, other):
    ours, theirs = gl.load_model(run), gl.load_model(other)
    np.testing.assert_array_equal(weights_of(ours), weights_of(theirs))
    for name in ("training", "validation"):
        assert table(run, name).equals(table(other, name))


def test_the_run_folder(unbroken):
    run, model = unbroken
    rows = table(run)
    assert rows["steps"].tolist() == [1, 1, 1, 1, 2, 2]
    assert rows["learning_rate"].tolist() == [5e-3, 1e-2, 1e-2, 5e-3, 1e-3, 5e-4]
    assert rows["loss/tracer"].equals(rows["loss"])
    record = json.loads((run / "run.json").read_text())
    assert (record["format_version"], record["versions"]["jax"]) == (2, jax.__version__)
    assert (run / "loss.png").read_bytes().startswith(b"\x89PNG")
    (events,) = (run / "tensorboard").iterdir()
    assert b"validation_6h/rmse/tracer" in events.read_bytes()
    assert (model.card.name, model.card.start_hours) == ("run", (0, 6, 12, 18))


def test_validation_agrees_with_a_forecast_scored_by_hand(unbroken):
    run, _ = unbroken
    weather, best = tracer(), table(run, "validation").sort_values("loss").iloc[0]
    starts = {"start": weather.time.values[37], "end": weather.time.values[38]}
    forecast = gl.load_model(run, precision="float32").forecast(weather, "6h", **starts)
    values, area = weather.tracer.values, area_weights(weather.latitude)[:, None]
    for key, guess in (("rmse", forecast.tracer.values[:, 0]), ("persistence_rmse", values[37:39])):
        expected = np.sqrt(np.mean(area * (guess - values[38:40]) ** 2))
        assert best[f"{key}/tracer"] == pytest.approx(expected, rel=1e-5)


def test_training_sets_out_from_persistence(tmp_path):
    gl.train(tracer(), TINY, tmp_path, set="updates=0")
    row = table(tmp_path, "validation").iloc[0]
    assert row["loss"] == row["persistence_loss"] > 0


def test_the_best_model_is_kept_not_the_last(tmp_path, monkeypatch):
    losses, seen = [2.0, 1.0, np.nan], []

    def validate(loader, batch, stepper, params, *_):
        seen.append(jax.tree.map(np.array, params))
        return Scores(
            np.full(1, losses[len(seen) - 1]), np.ones(1), {"persistence_rmse": np.ones((1, 1))}
        )

    monkeypatch.setattr(trainer, "validate", validate)
    kept = gl.train(tracer(), TINY, tmp_path).params["output"]["w1"]
    assert [np.array_equal(kept, p["output"]["w1"]) for p in seen] == [False, True, False]


@pytest.mark.parametrize("every", [3, 2, 100])
def test_a_crash_and_a_resume_change_nothing(tmp_path, monkeypatch, unbroken, every):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        at_update(patch, 3, crash)
        gl.train(tracer(), TINY, tmp_path, set={"checkpoint_every": every})
    gl.train(tracer(), out=tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken[0])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(tmp_path, monkeypatch, unbroken, number):
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_update(patch, 1, lambda _: os.kill(os.getpid(), number))
        gl.train(tracer(), TINY, tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["3.safetensors"]
    assert signal.getsignal(number) == handler
    gl.train(tracer(), TINY, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken[0])


def test_ctrl_c_does_not_wait_for_a_long_update(tmp_path, monkeypatch):
    def stall(_):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
        pytest.fail("the update was not interrupted")

    monkeypatch.setattr(stopping, "PATIENCE", 0.01)
    at_update(monkeypatch, 1, stall)
    with pytest.raises(KeyboardInterrupt):
        gl.train(tracer(), TINY, tmp_path)


@pytest.mark.parametrize(
    ("platforms", "plugins", "calls"),
    [(None, [], 1), (None, ["xla_cuda13"], 0), ("cpu", ["xla_cuda13"], 1), ("cuda,cpu", [], 0)],
)
def test_the_allocator_is_changed_on_a_cpu_only(tmp_path, monkeypatch, platforms, plugins, calls):
    called = []
    monkeypatch.setattr(entry, "reuse_freed_memory", lambda: called.append(1))
    monkeypatch.setattr(allocator, "jax", Mock(config=Mock(jax_platforms=platforms)))
    monkeypatch.setattr(allocator, "entry_points", lambda group: plugins)
    gl.train(tracer(), TINY, tmp_path, set=["updates=0", "validation.fraction=0"])
    assert len(called) == calls


def test_the_allocator_is_left_alone_under_a_memory_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(entry, "reuse_freed_memory", lambda: pytest.fail("it may double memory"))
    model = gl.train(
        tracer(), TINY, tmp_path, set=["updates=0", "validation.fraction=0"], memory="2GB"
    )
    assert model.task.target_variables == ("tracer",)


def test_the_paper_trains_on_all_its_years_from_plain_weights(tmp_path):
    paper = read_config("paper")
    assert (paper.data.start[:4], paper.data.end[:10]) == ("1979", "2017-12-31")
    changes = {"updates": 0, "initial_weights": paper.initial_weights}
    model = gl.train(tracer(), TINY | {"validation": paper.validation}, tmp_path, set=changes)
    assert not (tmp_path / "validation.csv").exists()
    drawn = model.stepper().init(jax.random.key(0))
    assert jax.tree.all(jax.tree.map(np.array_equal, model.params, drawn))


def test_a_nan_stops_the_run_and_spares_the_last_checkpoint(tmp_path, monkeypatch, unbroken):
    message = "NaN or infinite at update 4. The checkpoint of update 3 is kept"
    with monkeypatch.context() as patch, pytest.raises(gl.GraphCastError, match=message):
        at_update(patch, 3, lambda total: jax.tree.map(lambda x: x * np.nan, total))
        gl.train(tracer(), TINY, tmp_path, set="checkpoint_every=1")
    assert np.isfinite(weights_of(gl.load_model(tmp_path))).all()
    gl.train(tracer(), TINY, tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken[0])


def test_a_wild_learning_rate_is_reported(tmp_path):
    with pytest.raises(gl.GraphCastError, match="lower learning rate"):
        gl.train(tracer(), TINY, tmp_path, set="stages.0.learning_rate=1e30")


def test_a_run_is_never_overwritten_shared_or_changed(tmp_path, unbroken):
    run = shutil.copytree(unbroken[0], tmp_path / "run")
    with pytest.raises(gl.GraphCastError, match="already holds a run"):
        gl.train(tracer(), TINY, run)
    with FileLock(run / ".lock"), pytest.raises(gl.GraphCastError, match="Another trainer"):
        gl.train(tracer(), TINY, run, resume=True)
    with pytest.raises(gl.GraphCastError, match="seed is 0 in the run, not 1"):
        gl.train(tracer(), TINY, run, resume=True, set="seed=1")
    with pytest.raises(gl.GraphCastError, match="stages"):
        gl.train(tracer(), TINY | {"stages": TINY["stages"][:1]}, run, resume=True)
    with pytest.raises(gl.GraphCastError, match="not the data"):
        gl.train(tracer(seed=1), TINY, run, resume=True)
    with pytest.raises(gl.GraphCastError, match="is not a run"):
        gl.train(tracer(), TINY, tmp_path, resume=True)
    gl.train(tracer(), run / "config.toml", run, resume=True)  # finished, so nothing to do
    assert_same_run(run, unbroken[0])


def test_damaged_and_newer_runs_are_named(tmp_path, unbroken):
    run = shutil.copytree(unbroken[0], tmp_path / "run")
    file = run / "checkpoints/6.safetensors"
    whole = file.read_bytes()
    assert b'"optimizer/1/0/mu/output/w1"' in whole
    for content in (whole[:-100], whole[:-1] + bytes([whole[-1] ^ 1])):
        file.write_bytes(content)
        with pytest.raises(gl.GraphCastError, match=r"6\.safetensors is damaged"):
            gl.train(tracer(), out=run, resume=True)
    (run / "run.json").write_text('{"format_version": 3}')
    with pytest.raises(gl.GraphCastError, match="newer"):
        gl.train(tracer(), out=run, resume=True)


def test_nan_masks_constants_and_absent_levels(tmp_path):
    base = tracer().tracer.drop_attrs()
    land = base[0].values > 0.5
    parts = [
        (290 + base).where(~land).rename("sst"),
        xr.full_like(base, 0.3).rename("steady"),
        (55000 + 100 * base).expand_dims(level=[500], axis=1).rename("geopotential"),
        (280 + base).expand_dims(level=[850], axis=1).rename("temperature"),
    ]
    model = gl.train(parts, ONE_STAGE, tmp_path)
    assert np.isfinite(table(tmp_path).values).all()
    assert np.isfinite(table(tmp_path, "validation").values).all()
    forecast = model.forecast(parts, "12h").squeeze()
    assert (forecast.sea_surface_temperature.isnull() == land).all()
    assert (forecast.steady == np.float32(0.3)).all()
    present = forecast[["geopotential", "temperature"]].notnull().mean(["latitude", "longitude"])
    assert present.to_dataarray().values.tolist() == [[[1, 0]] * 2, [[0, 1]] * 2]


def test_accumulating_equals_taking_samples_together(tmp_path):
    config = ONE_STAGE | {"batch_size": 4, "validation": {"fraction": 0}}
    apart, together = (
        gl.train(tracer(), config, tmp_path / str(n), set={"microbatch": n}) for n in (1, 2)
    )
    np.testing.assert_allclose(table(tmp_path / "1"), table(tmp_path / "2"), rtol=1e-5)
    np.testing.assert_allclose(weights_of(apart), weights_of(together), atol=1e-5)


def test_the_command(tmp_path, command, unbroken):
    tracer().to_netcdf(tmp_path / "data.nc")
    run, config = tmp_path / "run", unbroken[0] / "config.toml"
    status, printed = command("train", tmp_path / "data.nc", "-o", run, "--config", config)
    assert status == 0
    assert "Validation: 2 samples" in printed
    assert_same_run(run, unbroken[0])
    status, printed = command("train", tmp_path / "data.nc", "-o", run, "--set", "sed=1")
    assert (status, "Did you mean seed?" in printed) == (1, True)
