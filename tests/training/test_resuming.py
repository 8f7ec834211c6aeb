"""What --resume refuses, and run folders of format 1."""

import shutil

import numpy as np
import pytest

import graphcast_lite as gl
from graphcast_lite.training.data import loader
from graphcast_lite.training.run import migration, resume
from tests.training.made import DIMS, FORMAT_1, TINY, table, tracer, weights_of

UNTRAINED = TINY | {"validation": {"fraction": 0}, "stages": [{"updates": 0}], "seed": 3}


def with_hills():
    return tracer().assign(hills=(DIMS[1:], np.eye(7, 12, dtype="float32")))


def one_bit_changed(weather, frame=13):
    values = weather.tracer.values
    values[frame, 3, 3] = np.nextafter(values[frame, 3, 3], np.float32(9))
    return weather


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    run = tmp_path_factory.mktemp("begun")
    gl.train(with_hills(), UNTRAINED, run)
    return run


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (one_bit_changed, "values differ at 2020-01-04T06:00"),
        (lambda w: w.drop_isel(time=7), "these have 39 times"),
        (lambda w: w.assign(hills=2 * w.hills), "hills changed"),
        (lambda w: w.assign(tracer=w.tracer.assign_attrs(units="ppb")), "differ|changed"),
    ],
)
def test_other_data_are_refused(begun, change, message):
    with pytest.raises(gl.GraphCastError, match=f"not the data.*({message})"):
        gl.train(change(with_hills()), out=begun, resume=True)


def test_the_same_data_may_come_in_another_form(begun):
    weather = with_hills().isel(latitude=slice(None, None, -1)).assign(unused=tracer().tracer)
    model = gl.train(weather, UNTRAINED, begun, resume=True, set="checkpoint_every=7")
    assert model.task.target_variables == ("tracer",)


def test_a_large_archive_is_checked_as_it_is_read(tmp_path, unbroken, monkeypatch):
    run = shutil.copytree(unbroken[0], tmp_path / "run")
    shutil.rmtree(run / "checkpoints")
    monkeypatch.setattr(resume, "CHECKED_FIRST", 1)
    monkeypatch.setattr(loader, "KEPT_IN_MEMORY", 0)
    with pytest.raises(gl.GraphCastError, match="values differ at 2020-01-10T12:00"):
        gl.train(one_bit_changed(tracer(), 38), out=run, resume=True)


def test_streaming_gives_the_run_that_memory_gives(tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(loader, "KEPT_IN_MEMORY", 0)
    model = gl.train(tracer(), TINY, tmp_path)
    np.testing.assert_array_equal(weights_of(model), weights_of(unbroken[1]))


def test_other_arguments_are_refused(tmp_path, begun, unbroken):
    without_seed = {key: value for key, value in UNTRAINED.items() if key != "seed"}
    with pytest.raises(gl.GraphCastError, match="seed is 3 in the run, and is not given now"):
        gl.train(with_hills(), without_seed, begun, resume=True)
    with pytest.raises(gl.GraphCastError, match="began without from_="):
        gl.train(with_hills(), out=begun, from_=unbroken[0], resume=True)
    for _ in range(2):
        gl.train(tracer(), UNTRAINED, tmp_path, from_=unbroken[0], resume=True)
    namesake = gl.load_model(unbroken[0] / "initial.safetensors")
    with pytest.raises(gl.GraphCastError, match="from_= is not the model"):
        gl.train(tracer(), UNTRAINED, tmp_path, from_=namesake, resume=True)


def test_a_run_of_format_1_ends_as_it_would_have(tmp_path, monkeypatch):
    run, data = shutil.copytree(FORMAT_1 / "run", tmp_path / "run"), FORMAT_1 / "data.nc"
    other = gl.open_weather(data).load().copy(deep=True)
    other.tracer[2] += 0.1  # a frame that format 1's own checksum does not cover
    with pytest.raises(gl.GraphCastError, match="statistics differ"):
        gl.train(other, out=run, resume=True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migration.RunFolder, "write_record", lambda *_: 1 / 0)
        gl.train(data, out=run, resume=True)

    model = gl.train(data, run / "config.toml", run, resume=True)
    expected = gl.load_model(FORMAT_1 / "finished")
    np.testing.assert_allclose(weights_of(model), weights_of(expected), atol=1e-5)
    for name in ("training", "validation"):
        np.testing.assert_allclose(table(run, name), table(FORMAT_1 / "finished", name), rtol=1e-4)
    assert sorted(p.name for p in run.glob("checkpoints/*")) == ["3.safetensors", "6.safetensors"]
    with pytest.raises(gl.GraphCastError, match="values differ"):
        gl.train(other, out=run, resume=True)
