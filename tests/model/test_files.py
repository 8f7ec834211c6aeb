"""Model files: ours and DeepMind's, whole and damaged."""

import json
import pickle
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
import safetensors.numpy
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.model import Card, is_model
from graphcast_lite.model.formats import native
from graphcast_lite.model.formats.official import OFFICIAL


@pytest.fixture
def saved(parity_model, tmp_path):
    parity_model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def edited_checkpoint(parity, path, **changes):
    arrays = {**np.load(parity / "era5.npz"), **changes}
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})
    return path


def test_one_file_holds_everything(parity_model, parity_weather, tmp_path):
    static = parity_weather[["land_sea_mask", "geopotential_at_surface"]]
    mask = xr.Dataset({"temperature": parity_weather.temperature.isel(time=0, drop=True) > 280})
    card = Card(name="ünï", training_period="2001-01-01T00:00/2002-01-01T00:00", start_hours=(0,))
    model = replace(parity_model, static=static, nan_mask=mask, card=card)
    model.save(tmp_path / "mine.safetensors")
    loaded = gl.load_model(tmp_path / "mine.safetensors")
    assert (loaded.task, loaded.architecture, loaded.card) == (model.task, model.architecture, card)
    jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)
    xr.testing.assert_equal(loaded.statistics, model.statistics)
    xr.testing.assert_equal(loaded.static, static)
    np.testing.assert_array_equal(loaded.nan_mask.temperature, mask.temperature)


def test_a_folder_with_a_model_gives_the_same_forecast(parity_model, parity_weather, saved):
    loaded = gl.load_model(saved.parent, precision="float32")
    xr.testing.assert_identical(*(m.forecast(parity_weather, "6h") for m in (loaded, parity_model)))
    assert is_model(saved.parent)


def test_format_1_stays_readable(parity):
    """These two files were written by release 0.1.0. Never write them again."""
    folder = parity.parent / "format_1"
    model = gl.load_model(folder / "model.safetensors", precision="float32")
    expected = xr.load_dataset(folder / "forecast.nc")
    xr.testing.assert_allclose(model.forecast(parity / "input.nc", "12h"), expected, rtol=1e-5)


def test_saving_overwrites_nothing(parity_model, saved):
    with pytest.raises(gl.GraphCastError, match="exists"):
        parity_model.save(saved)


def flip_a_bit(content):
    return content[:-999] + bytes([content[-999] ^ 1]) + content[-998:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (flip_a_bit, "checksum"),
        (lambda content: content.replace(b'\\"6h\\"', b'\\"1h\\"'), "checksum"),
        (lambda content: pickle.dumps({"weights": 1}), "not a model"),
        (lambda content: safetensors.numpy.save({"w": np.ones(3)}), "another program"),
        (
            lambda content: safetensors.numpy.save(
                {}, {native.HEADER: json.dumps({"format_version": 3, "written_by": "9.0"})}
            ),
            "needs graphcast-lite 9.0",
        ),
    ],
)
def test_a_damaged_file_is_named(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(gl.GraphCastError, match=f"model.safetensors.*{message}"):
        gl.load_model(saved)


WEIGHT = "params:mesh_gnn/~_networks_builder/processor_edges_1_mesh_mlp/~/linear_1:b"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({WEIGHT: None}, "lacks.*processor_edges_1_mesh"),
        ({WEIGHT: np.zeros(31)}, r"shape \(31,\), not \(32,\)"),
        ({WEIGHT: np.full(32, np.nan)}, "not finite"),
        ({WEIGHT: np.array([{"a": 1}])}, "damaged or not a model"),
        ({"model_config:mesh_size": 40}, "mesh_size"),
        ({"model_config:mesh_size": None}, "lacks.*mesh_size"),
        ({"model_config:gnn_msg_steps": 2}, "more layers"),
        ({"model_config:resolution": 1e-4}, "resolution"),
        ({"task_config:pressure_levels:0": 51}, "lack level 51"),
    ],
)
def test_a_damaged_checkpoint_is_named(parity, tmp_path, changes, message):
    path = edited_checkpoint(parity, tmp_path / "odd.npz", **changes)
    with pytest.raises(gl.GraphCastError, match=f"odd.npz.*{message}"):
        gl.load_model(path, stats=parity / "stats")


@pytest.mark.parametrize("damage", [lambda content: content[:200_000], flip_a_bit])
def test_a_checkpoint_cut_short_or_corrupted(parity, tmp_path, damage):
    content = (parity / "era5.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(damage(content[:100_000]) + content[100_000:200_000])
    with pytest.raises(gl.GraphCastError, match="download it again"):
        gl.load_model(tmp_path / "cut.npz", stats=parity / "stats")


def test_the_config_wins_over_the_description(parity, tmp_path):
    path = edited_checkpoint(parity, tmp_path / "m.npz", description="0.25 degrees, 37 levels")
    model = gl.load_model(path, stats=parity / "stats")
    assert (len(model.task.levels), len(model.needs.latitude)) == (13, 13)


def test_missing_statistics_are_named(parity, tmp_path):
    with pytest.raises(gl.GraphCastError, match=r"mean_by_level.nc.*stats="):
        gl.load_model(parity / "era5.npz")
    stats = shutil.copytree(parity / "stats", tmp_path / "stats")
    spread = xr.load_dataset(stats / "stddev_by_level.nc")
    spread.drop_vars(["land_sea_mask", "temperature"]).to_netcdf(stats / "stddev_by_level.nc")
    with pytest.raises(gl.GraphCastError, match="lack land_sea_mask, temperature"):
        gl.load_model(parity / "era5.npz", stats=stats)


@pytest.mark.slow
def test_another_models_statistics_are_refused(parity, real_weather):
    with pytest.raises(gl.GraphCastError, match=r"lack .*total_precipitation_6hr"):
        gl.load_model(parity / "era5.npz", stats=real_weather / "files" / "gencast_stats")


def test_an_unknown_model_lists_the_names():
    with pytest.raises(gl.GraphCastError, match="graphcast-small"):
        gl.load_model("graphcast-smal")


@pytest.mark.parametrize("name", ["era5", "operational"])
def test_export_has_deepminds_keys_and_shapes(parity, command, tmp_path, name):
    source = parity / f"{name}.npz"
    assert command("export", source, "--stats", parity / "stats", "-o", tmp_path)[0] == 0
    ours, theirs = np.load(tmp_path / "checkpoint.npz"), np.load(source)
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}
    original, exported = gl.load_model(source, parity / "stats"), gl.load_model(tmp_path)
    assert (exported.task, exported.architecture) == (original.task, original.architecture)
    jax.tree.map(np.testing.assert_array_equal, exported.params, original.params)
    xr.testing.assert_equal(exported.statistics, original.statistics)
    xr.testing.assert_equal(exported.static, original.static)
    assert command("export", source, "--stats", parity / "stats", "-o", tmp_path)[0] == 1
    assert "input" in command("export", tmp_path, "-o", tmp_path, "--overwrite")[1]


def test_an_export_keeps_its_grid_and_static_fields(parity_model, parity_weather, tmp_path):
    static = parity_weather[["land_sea_mask", "geopotential_at_surface"]].isel(
        latitude=slice(1, -1)
    )
    replace(parity_model, static=static).export(tmp_path)
    xr.testing.assert_equal(gl.load_model(tmp_path).static, static)
    parity_model.export(tmp_path, overwrite=True)
    xr.testing.assert_equal(gl.load_model(tmp_path).static, parity_model.static)


def test_an_export_keeps_its_card(parity_model, tmp_path):
    card = Card(name="mine", license="CC0", training_period="2001-01-01T00:00/2002-01-01T00:00")
    replace(parity_model, card=card).export(tmp_path)
    assert gl.load_model(tmp_path).card == card


def test_an_official_file_under_its_own_name_has_its_training_period(parity, tmp_path):
    path = shutil.copy(parity / "era5.npz", tmp_path / OFFICIAL["graphcast-small"])
    assert gl.load_model(path, parity / "stats").card.training_period.endswith("2015-12-31T18:00")


def test_what_deepminds_format_cannot_say_is_refused(parity_model, tmp_path):
    hourly = replace(parity_model, task=parity_model.task.model_copy(update={"time_step": "1h"}))
    with pytest.raises(gl.GraphCastError, match="time step of 1h"):
        hourly.export(tmp_path)
    assert not list(tmp_path.iterdir())
