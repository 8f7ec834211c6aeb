"""Each processor option, in the fast layout, is the function that its description states."""

from functools import cache

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pydantic
import pytest

import graphcast_lite as gl
from graphcast_lite.geometry import build_graph
from graphcast_lite.network import Architecture, GraphCast, Schedule
from graphcast_lite.network.reference import mlp as stated_mlp
from tests.network.plain import assert_close, random_weights

WIDTH, HEADS, NODES = 8, 2, 42
OPTIONS = {
    "mean, global node, shared": {
        "aggregation": "mean",
        "global_node": True,
        "shared_processor": True,
    },
    "max, nodes without edges": {"aggregation": "max", "mesh_levels": [0]},
    "min, finest mesh": {"aggregation": "min", "mesh_levels": [1]},
    "attention, registers": {"aggregation": "attention", "registers": 3},
}
MESH = np.random.default_rng(0).standard_normal((NODES, WIDTH), np.float32)


@cache
def setting(name):
    sizes = {"mesh_size": 1, "latent_size": WIDTH, "gnn_msg_steps": 2, "attention_heads": HEADS}
    architecture = Architecture(**sizes, **OPTIONS[name])
    grid = np.linspace(-90, 90, 7), np.arange(0, 360, 30)
    graph = build_graph(*grid, 1, mesh_levels=architecture.mesh_levels)
    network = hk.transform(lambda: GraphCast(architecture, 1, 1, Schedule()) and None)
    return architecture, graph, random_weights(network)


def stated_attention(params, name, receivers, messages, allowed):
    def heads(x):
        return x.reshape(len(x), HEADS, -1)

    q, k = (params[f"{name}_{part}"] for part in ("query", "key"))
    q, k = heads(receivers @ q["w0"] + q["b0"]), heads(messages @ k["w0"] + k["b0"])
    heard = jax.nn.dot_product_attention(q, k, heads(messages), mask=allowed)
    return heard.reshape(len(receivers), -1)


def stated_processor(name, params, h):
    architecture, graph, _ = setting(name)
    senders, receivers, features = graph.mesh
    into = receivers == np.arange(NODES)[:, None]  # [node, edge]
    e = stated_mlp(params["embed_mesh_edges"], features)
    u = params.get("embed_globals", {}).get("embeddings")
    for i in range(architecture.gnn_msg_steps):
        layer = "processor_shared" if architecture.shared_processor else f"processor_{i}"
        seen = [jnp.tile(u, (NODES, 1))] if architecture.global_node else []
        if architecture.registers:
            seen = [stated_attention(params, f"{layer}_read", h, u, None)]
        ends = h[senders], h[receivers], *(x[receivers] for x in seen)
        m = stated_mlp(params[f"{layer}_edges"], e, *ends)
        if architecture.aggregation == "attention":
            received = stated_attention(params, f"{layer}_attention", h, m, into)
        else:
            start = {"mean": {}, "max": {"initial": -99}, "min": {"initial": 99}}
            reduce, everyone = architecture.aggregation, jnp.tile(m, (NODES, 1, 1))
            received = getattr(jnp, reduce)(everyone, 1, where=into[..., None], **start[reduce])
            received *= into.any(axis=1, keepdims=True)
        e, h = e + m, h + stated_mlp(params[f"{layer}_nodes"], h, received, *seen)
        if architecture.global_node:
            u += stated_mlp(params[f"{layer}_globals"], u, h.mean(0)[None], e.mean(0)[None])
        if architecture.registers:
            heard = stated_attention(params, f"{layer}_write", u, h, None)
            u += stated_mlp(params[f"{layer}_globals"], u, heard)
    return h


def our_processor(name, schedule):
    architecture, graph, _ = setting(name)
    layout = schedule.lay_out(graph, "float32")

    def process(mesh):
        network = GraphCast(architecture, 1, 1, schedule)
        embedded = network.run.load(network.embed(layout, mesh.dtype))
        padded = jnp.pad(mesh, ((0, layout.mesh_rows - NODES), (0, 0)), constant_values=9)
        return network.process(layout, embedded, padded)[:NODES]

    return hk.without_apply_rng(hk.transform(process)).apply


def with_gradient(function):
    def run(params, mesh):
        value, pullback = jax.vjp(function, params, mesh)
        for_params, for_mesh = pullback(jnp.cos(value))
        return value, for_mesh, jnp.concatenate([w.ravel() for w in jax.tree.leaves(for_params)])

    return jax.jit(run)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIONS)
def test_gradients_in_chunks_are_right_and_never_add_to_one_place_twice(name):
    arguments = setting(name)[2], MESH
    ours = with_gradient(our_processor(name, Schedule(mesh_rows=50, recompute_layers=True)))
    lowered = ours.lower(*arguments)
    scatters = [line for line in lowered.as_text().splitlines() if "stablehlo.scatter" in line]
    assert all("unique_indices = true" in line for line in scatters)
    expected = with_gradient(lambda *a: stated_processor(name, *a))(*arguments)
    assert_close(lowered.compile()(*arguments), expected)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if "attention" in n else pytest.mark.slow) for n in OPTIONS]
)
def test_forward_only_chunks_in_bfloat16(name):
    params = setting(name)[2]
    ours = jax.jit(our_processor(name, Schedule(mesh_rows=50, gradient=False, cpu=True)))
    found = ours(params, MESH.astype(jnp.bfloat16))
    assert found.dtype == jnp.bfloat16
    assert_close(found, jax.jit(lambda *a: stated_processor(name, *a))(params, MESH), 0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"aggregation": "attention", "attention_heads": 2, "registers": 2, "mesh_levels": (1,)},
        {"aggregation": "max", "global_node": True, "shared_processor": True},
    ],
    ids=["registers", "global node"],
)
def test_options_train_in_bfloat16_and_survive_the_model_file(options, parity_weather, tmp_path):
    sizes = {"mesh_size": 1, "latent_size": WIDTH, "gnn_msg_steps": 2}
    config = {
        "precision": "bfloat16",
        "batch_size": 1,
        "data": {"variables": ["t2m"]},
        "validation": {"fraction": 0},
        "model": sizes | options,
        "stages": [{"updates": 4, "learning_rate": 0.01}],
    }
    gl.train(parity_weather, config, tmp_path / "run")
    model = gl.load_model(tmp_path / "run")
    assert model.architecture == Architecture(**sizes, **options)
    edges = model.static_inputs(Schedule()).graph.mesh.links.filled.sum()
    assert edges == (240 if "mesh_levels" in options else 300)
    forecast = model.forecast(parity_weather, "6h")["2m_temperature"].squeeze()
    assert 0 < abs(forecast.values - parity_weather["2m_temperature"][-1].values).max() < 50
    with pytest.raises(gl.GraphCastError, match="cannot hold the option aggregation"):
        model.export(tmp_path / "deepmind")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregation": "median"}, "'sum', 'mean', 'max', 'min' or 'attention'"),
        ({"aggregation": "attention", "attention_heads": 3}, "must divide latent_size"),
        ({"registers": 2, "attention_heads": 3}, "must divide latent_size"),
        ({"registers": 2, "global_node": True}, "either global_node or registers"),
        ({"mesh_levels": [7]}, "from 0 to the mesh_size, 6"),
        ({"mesh_levels": [-1]}, "from 0 to the mesh_size, 6"),
        ({"mesh_levels": []}, "one or more levels"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        Architecture(**options)


def test_mesh_levels_have_one_spelling():
    assert Architecture(mesh_levels=[6, 2, 6]).mesh_levels == (2, 6)
    assert Architecture(mesh_levels=range(7)) == Architecture()
