import json
import shutil

import haiku as hk
import numpy as np
import pytest
import xarray as xr
from safetensors.numpy import load_file

import graphcast_lite as gl
from graphcast_lite.model import Task
from graphcast_lite.network import GraphCast
from graphcast_lite.training.initial_weights import inherit_weights
from tests.training.made import FORMAT_1, ONE_STAGE, TINY, table, tracer, weights_of

UNTRAINED = {"updates": 0, "validation": {"fraction": 0}, "precision": "float32"}


def forecast(run, weather):
    return gl.load_model(run, precision="float32").forecast(weather, "12h", clip=False)


def test_new_variables_and_layers_leave_the_forecast_alone(tmp_path, unbroken, notices):
    run, parent = unbroken
    weather = 3 * tracer(seed=1)
    weather["dye"], weather["hills"] = tracer(seed=2).tracer, weather.tracer[0].drop_vars("time")
    changes = {"data.add": "dye,hills", "data.frames": 3, "model.gnn_msg_steps": 2}
    model = gl.train(weather, UNTRAINED, tmp_path, from_=run, set=changes)
    assert "frames 2 becomes 3; new: dye, hills; new layers: processor_1" in notices.text
    xr.testing.assert_equal(model.statistics.tracer, parent.statistics.tracer)
    ours = forecast(tmp_path, weather)
    np.testing.assert_allclose(ours.tracer, forecast(run, weather).tracer, atol=1e-5)
    assert (ours.dye.values == weather.dye.values[-1]).all()


def test_weights_follow_their_variable_and_level(parity_model):
    old = parity_model.task
    lists = {
        key: tuple(name for name in getattr(old, key) if name != "geopotential")
        for key in ("input_variables", "target_variables", "upper_air_variables")
    }
    task = Task(**old.model_dump() | lists | {"levels": (500, 525, 850)})
    params = inherit_weights(parity_model, task, parity_model.architecture, 0)
    for side, ours, theirs in (
        ("inputs", *(p["embed_grid_nodes"]["w0"] for p in (params, parity_model.params))),
        ("outputs", *(p["output"]["w1"].T for p in (params, parity_model.params))),
    ):
        for row, channel in zip(ours, getattr(task, side), strict=False):
            expected = 0 if channel.level == 525 else theirs[getattr(old, side).index(channel)]
            np.testing.assert_array_equal(row, expected)


def test_the_grid_and_mesh_can_change_but_not_the_width(tmp_path, unbroken):
    def tuned(name, weather, *changes):
        return gl.train(weather, UNTRAINED, tmp_path / name, from_=unbroken[0], set=changes)

    assert tuned("kept", tracer(rows=13)).static.sizes["latitude"] == 7
    assert tuned("coarser", tracer(rows=5)).static.sizes["latitude"] == 5
    assert tuned("degrees", tracer(rows=13), "data.grid=22.5").static.sizes["latitude"] == 9
    model = tuned("finer", tracer(rows=13), "data.grid=data", "model.mesh_size=1")
    assert (model.static.sizes["latitude"], model.architecture.mesh_size) == (13, 1)
    np.testing.assert_array_equal(weights_of(model), weights_of(unbroken[1]))
    with pytest.raises(gl.GraphCastError, match="latent_size must stay 8"):
        tuned("wider", tracer(), "model.latent_size=16")


def test_fine_tuning_reports_the_parents_score_and_period(tmp_path, unbroken):
    run, _ = unbroken
    later = tracer().assign_coords(time=tracer().time + np.timedelta64(366, "D"))
    model = gl.train(later, TINY, tmp_path, from_=run)
    first = table(tmp_path, "validation").iloc[0]
    assert (first["update"], first["loss"]) == (0, table(run, "validation")["loss"].min())
    assert model.card.training_period == (
        "2020-01-01T00:00/2020-01-10T18:00, 2021-01-01T00:00/2021-01-10T18:00"
    )


def test_the_parents_data_end_holds_until_it_is_lifted(tmp_path):
    def period(name, weather, parent, *changes):
        config = TINY | UNTRAINED
        model = gl.train(weather, config, tmp_path / name, from_=parent, set=changes)
        return model.card.training_period

    period("parent", tracer(), None, "data.end=2020-01-05")
    alone = shutil.copy(tmp_path / "parent/model.safetensors", tmp_path)
    assert period("child", tracer(), alone) == "2020-01-01T00:00/2020-01-05T00:00"
    assert period("next", tracer(), tmp_path / "child") == "2020-01-01T00:00/2020-01-05T00:00"
    assert period("lifted", tracer(), alone, "data.end=none").endswith("/2020-01-10T18:00")
    with pytest.raises(gl.GraphCastError, match=r"is the parent's.*data\.end=none"):
        period("later", tracer().isel(time=slice(20, None)), alone)
    assert period("old", tracer(), FORMAT_1 / "run").endswith("/2020-01-05T12:00")


def test_a_run_that_never_beats_its_parent_keeps_the_parent(tmp_path, unbroken, notices):
    run, parent = unbroken
    model = gl.train(tracer(), ONE_STAGE, tmp_path, from_=run, set="stages.0.learning_rate=3")
    assert table(tmp_path, "validation")["loss"].idxmin() == 0
    np.testing.assert_array_equal(weights_of(model), weights_of(parent))
    assert "never beat run in validation" in notices.text
    assert "has seen the validation period" in notices.text


def test_data_are_converted_to_the_parents_units_and_their_facts_recorded(tmp_path, unbroken):
    weather = tracer()
    weather["tracer"] = (1000 * weather.tracer).assign_attrs(units="ppb")
    weather["rain"] = abs(tracer().tracer).assign_attrs(units="mm", cell_methods="time: sum")
    changes = {"updates": 0, "data.add": "rain", "loss_weights.rain": 0}
    options = {"from_": unbroken[0], "set": changes, "assume": "rain.window=3h"}
    model = gl.train(weather, TINY, tmp_path / "run", **options)
    expected = table(unbroken[0], "validation")["rmse/tracer"].min()
    assert table(tmp_path / "run", "validation")["rmse/tracer"][0] == pytest.approx(expected, 1e-5)
    assert model.card.variable_attrs == {
        "tracer": {"units": "ppm"},
        "rain": {"units": "mm", "cell_methods": "time: sum", "time_window": "3h"},
    }
    weather.tracer.attrs["units"] = "m"
    with pytest.raises(gl.GraphCastError, match=r"tracer.*ppm"):
        gl.train(weather, TINY, tmp_path / "other", **options)


def test_a_subclass_of_the_network_trains_and_resumes(tmp_path, unbroken):
    class Variant(GraphCast):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.spare = hk.Embed(2, 2, name="spare").embeddings

    parent = unbroken[1].with_network(Variant)
    for _ in range(2):
        model = gl.train(tracer(), UNTRAINED, tmp_path, from_=parent, resume=True)
        assert model.network is Variant
        np.testing.assert_array_equal(weights_of(model), weights_of(parent))


def test_frozen_parts_keep_their_weights_and_have_no_state(tmp_path, unbroken):
    run, parent = unbroken
    config = ONE_STAGE | {"validation": {"fraction": 0}, "freeze": "encoder,processor_0"}
    model = gl.train(tracer(), config, tmp_path / "run", from_=run)
    changed = {
        module
        for module, weights in model.params.items()
        if any((w != parent.params[module][name]).any() for name, w in weights.items())
    }
    decoder = {"embed_mesh2grid_edges", "decoder_edges", "decoder_nodes", "output"}
    assert changed == {*decoder, "embed_mesh_edges"}
    state = load_file(tmp_path / "run/checkpoints/2.safetensors")
    assert {name.split("/")[-2] for name in state if not name.endswith("count")} == changed
    with pytest.raises(gl.GraphCastError, match="embed_grid_nodes, which has to learn"):
        gl.train(tracer(), config, tmp_path / "more", from_=run, set="data.frames=3")


@pytest.mark.slow
def test_deepminds_checkpoint_in_and_out(tmp_path, parity):
    source = {"from_": parity / "era5.npz", "stats": parity / "stats"}
    config = {"stages": [{"updates": 4, "learning_rate": 0}], "batch_size": 1}
    weather = gl.open_weather(parity / "input.nc").load()
    three = weather.isel(time=slice(3))
    shuffled = three[sorted(three, reverse=True)].isel(level=np.roll(np.arange(13), 5))
    gl.train(three, config, tmp_path / "plain", **source)
    gl.train(shuffled, config, tmp_path / "shuffled", **source)
    assert table(tmp_path / "plain").equals(table(tmp_path / "shuffled"))
    expected = json.loads((parity / "losses.json").read_text())["era5"]["loss_1_steps"]
    np.testing.assert_allclose(table(tmp_path / "plain")["loss"], expected, rtol=1e-4)

    gl.train(weather, None, tmp_path / "tuned", set="updates=3", **source).export(tmp_path / "out")
    assert gl.load_model(tmp_path / "tuned").card.training_period.startswith("unknown, 2021-12-31")
    ours, theirs = np.load(tmp_path / "out/checkpoint.npz"), np.load(parity / "era5.npz")
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}
    key = "params:mesh_gnn/~_networks_builder/processor_edges_0_mesh_mlp/~/linear_0:w"
    assert 0 < np.abs(ours[key] - theirs[key]).max() < 1e-3
