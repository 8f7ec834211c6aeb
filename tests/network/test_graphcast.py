"""However the edges are laid out and scheduled, the network is the one that the paper states."""

from functools import cache

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from graphcast_lite.geometry import build_graph
from graphcast_lite.geometry.layout import lay_out_plainly
from graphcast_lite.network import Architecture, GraphCast, Schedule, reference
from tests.network.plain import assert_close, random_weights

ARCHITECTURE = Architecture(mesh_size=2, latent_size=8, gnn_msg_steps=3)
INPUTS, OUTPUTS = 70, 3  # 70 channels get padded
GRAPH = build_graph(np.linspace(-90, 90, 19), np.arange(0, 360, 10), ARCHITECTURE.mesh_size)


def stated_graphcast(params, inputs):
    return reference.graphcast(params, GRAPH, inputs, ARCHITECTURE.gnn_msg_steps)


def ours(schedule, layout=None, dtype="float32"):
    layout = layout or schedule.lay_out(GRAPH, dtype)

    def forward(inputs):
        network = GraphCast(ARCHITECTURE, INPUTS, OUTPUTS, schedule)
        return network(layout, network.embed(layout, inputs.dtype), inputs)

    return hk.without_apply_rng(hk.transform(forward))


@cache
def arguments():
    inputs = np.random.default_rng(0).standard_normal((len(GRAPH.grid_nodes), INPUTS), np.float32)
    return random_weights(ours(Schedule()), inputs), inputs


@cache
def value_and_gradient(function):
    def run(*arguments):
        value, pullback = jax.vjp(function, *arguments)
        return value, pullback(jnp.cos(value))

    return jax.jit(run)(*arguments())


CHUNKED = Schedule(chunk_rows=250, mesh_rows=400, keep_link_terms=False, recompute_layers=True)
ON_A_CPU = Schedule(250, 400, keep_hidden=True, cpu=True)


@pytest.mark.parametrize(
    ("schedule", "layout"),
    [
        pytest.param(Schedule(), lay_out_plainly(GRAPH), id="jraph"),
        pytest.param(Schedule(), None, id="slots"),
        pytest.param(CHUNKED, None, id="chunks", marks=pytest.mark.slow),
        pytest.param(ON_A_CPU, None, id="cpu"),
    ],
)
def test_equals_the_plain_statement_in_value_and_gradient(schedule, layout):
    found = value_and_gradient(ours(schedule, layout).apply)
    assert_close(found, value_and_gradient(stated_graphcast))


@pytest.mark.slow
@pytest.mark.parametrize("schedule", [Schedule(), ON_A_CPU], ids=["whole", "cpu"])
def test_the_gradient_in_bfloat16(schedule):
    network = ours(schedule, dtype="bfloat16")

    def rounded(params, inputs):
        return network.apply(params, inputs.astype(jnp.bfloat16)).astype(jnp.float32)

    found, expected = (
        [value, ravel_pytree(for_params)[0], for_inputs]
        for value, (for_params, for_inputs) in map(value_and_gradient, (rounded, stated_graphcast))
    )
    assert_close(found, expected, 0.05)


@pytest.mark.parametrize("keep", [True, False])
def test_forward_only_chunks_in_bfloat16(keep):
    params, inputs = arguments()
    network = ours(Schedule(250, 400, keep, gradient=False, cpu=keep), dtype="bfloat16")
    found = jax.jit(network.apply)(params, inputs.astype(jnp.bfloat16))
    expected, _ = value_and_gradient(stated_graphcast)
    assert found.dtype == jnp.bfloat16
    assert_close(found, expected, 0.02)


def test_slots_never_add_to_one_place_twice():
    """That is what makes a GPU's sums, and so its forecasts and gradients, repeat exactly."""
    network = ours(CHUNKED)
    gradient = jax.jit(jax.grad(lambda *a: network.apply(*a).sum(), argnums=(0, 1)))
    lines = gradient.lower(*arguments()).as_text().splitlines()
    scatters = [line for line in lines if "stablehlo.scatter" in line]
    assert scatters
    assert all("unique_indices = true" in line for line in scatters)
