"""The whole network on the kernel's twin, and what it leaves to XLA."""

from dataclasses import replace
from functools import partial

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.h100 import h100_with, shapes_on
from graphcast_lite.geometry import build_graph
from graphcast_lite.network import Architecture, GraphCast, Schedule, reference
from graphcast_lite.network.aggregation import Mean
from graphcast_lite.network.execution.hopper import fused
from graphcast_lite.network.execution.hopper.tiling import tile_edges
from graphcast_lite.network.execution.hopper.uses import USES, Use
from tests.network.hopper.cardless import needs_cuda_compiler

TWIN = Schedule(gradient=False, kernel=True, cpu=True)
INPUTS, OUTPUTS = 186, 83
GRAPH = build_graph(np.linspace(-90, 90, 19), np.arange(36) * 10.0, 1)
X = np.random.default_rng(0).standard_normal((19 * 36, INPUTS), np.float32)
SHALLOW = Architecture(mesh_size=1, gnn_msg_steps=2)


def network(architecture, schedule=TWIN, dtype=jnp.bfloat16, kind=GraphCast):
    """Its function of the weights, and the shapes of those."""

    def forward():
        made, layout = kind(architecture, INPUTS, OUTPUTS, schedule), schedule.lay_out(GRAPH, dtype)
        layout = jax.tree.map(jnp.asarray, layout)
        return made(layout, made.embed(layout, dtype), jnp.asarray(X, dtype))

    build = hk.transform(lambda: kind(architecture, INPUTS, OUTPUTS, schedule) and None)
    shapes = jax.eval_shape(build.init, jax.random.key(0))
    return hk.without_apply_rng(hk.transform(forward)).apply, shapes


def random_weights(shapes):
    """Biases, scales and offsets are large enough that a wrong one would show."""
    random = np.random.default_rng(1)

    def draw(_, name, like):
        spread = len(like) ** -0.5 if like.ndim == 2 else 0.2
        return (name == "scale") + spread * random.standard_normal(like.shape, np.float32)

    return hk.data_structures.map(draw, shapes)


def rms(x):
    return np.sqrt(np.mean(np.float32(x) ** 2))


@pytest.fixture
def launches(monkeypatch):
    """Each use of the twin, as it is traced."""
    seen, twin = [], fused.plain_mlp

    def watched(weights, x, terms=(), residual=None, groups=None):
        assert residual is None or residual is x
        gathered = tuple(term.rows is not None for term in terms)
        outputs = len(weights.b1) if weights.scale is None else None
        slots = groups.slots if groups else 0
        seen.append(Use(x is not None, gathered, residual is not None, slots, outputs))
        return twin(weights, x, terms, residual, groups)

    monkeypatch.setattr(fused, "plain_mlp", watched)
    jax.clear_caches()
    return seen


@pytest.mark.parametrize("name", ["grid2mesh", "mesh", "mesh2grid"])
def test_tiles_hold_every_edge_once_in_its_receivers_group(name):
    edges, edge_set = getattr(GRAPH, name), getattr(TWIN.lay_out(GRAPH, np.float32), name)
    features, senders, receivers, groups = jax.tree.map(np.asarray, jax.jit(tile_edges)(edge_set))
    filled = groups.filled == 1
    found = np.column_stack([senders, receivers, edge_set.features[features]])[filled]
    listed = np.column_stack([edges.senders, edges.receivers, edges.features])
    assert sorted(found.tolist()) == sorted(listed.tolist())

    tile, place = np.divmod(np.flatnonzero(filled), 64)
    group = tile * (64 // groups.slots) + place // groups.slots
    owners = edge_set.links.receivers
    np.testing.assert_array_equal(receivers[filled], group if owners is None else owners.ids[group])
    assert len(filled) % 128 == 0
    assert not np.any([features[~filled], senders[~filled], receivers[~filled]])


def test_a_step_makes_the_uses_that_are_checked_and_no_others(launches):
    jax.eval_shape(*network(SHALLOW))
    assert set(launches) == set(USES.values())
    assert fused.suits(SHALLOW, "bfloat16", INPUTS, OUTPUTS)


@pytest.mark.parametrize(
    "change",
    [
        {"latent_size": 256},
        {"hidden_layers": 2},
        {"aggregation": "max"},
        {"global_node": True},
        {"registers": 2},
    ],
    ids=str,
)
def test_variants_of_the_processor_stay_with_xla(change, launches):
    architecture = SHALLOW.model_copy(update=change)
    assert not fused.suits(architecture, "bfloat16", INPUTS, OUTPUTS)
    assert jax.eval_shape(*network(architecture)).shape == (len(X), OUTPUTS)
    assert USES["mesh edges"] not in launches


@pytest.mark.parametrize(
    ("change", "dtype"),
    [({"gradient": True}, "bfloat16"), ({"chunk_rows": 256}, "bfloat16"), ({}, "float32")],
    ids=str,
)
def test_gradients_chunks_and_float32_stay_with_xla(change, dtype, launches):
    assert jax.eval_shape(*network(SHALLOW, replace(TWIN, **change), dtype)).dtype == dtype
    assert not launches


@pytest.mark.slow
def test_the_network_on_the_twin_is_the_reference_within_the_bfloat16_tolerance(launches):
    forward, shapes = network(Architecture(mesh_size=1))
    weights = random_weights(shapes)
    expected = jax.jit(partial(reference.graphcast, graph=GRAPH, inputs=X, layers=16))(weights)
    # An output's unit is the typical change over a step.
    assert rms(jax.jit(forward)(weights) - expected) < 0.015
    assert set(launches) == set(USES.values())


@pytest.mark.slow
def test_a_users_own_aggregation_is_honoured():
    class Averaging(GraphCast):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.encoder = replace(self.encoder, aggregation=Mean())
            self.processor[1] = replace(self.processor[1], aggregation=Mean())

    forward, shapes = network(SHALLOW, kind=Averaging)
    exact, _ = network(SHALLOW, Schedule(), jnp.float32, Averaging)
    weights = random_weights(shapes)
    assert rms(jax.jit(forward)(weights) - jax.jit(exact)(weights)) < 0.015


@pytest.mark.slow
@needs_cuda_compiler
def test_the_network_is_lowered_for_an_h100_with_one_kernel_for_all_layers():
    forward, shapes = network(SHALLOW, replace(TWIN, cpu=False))
    program = jax.jit(forward).lower(shapes_on(h100_with(), shapes)).as_text()
    # The receiving nodes come in two sizes: those of the mesh, and those of the grid.
    assert program.count("custom_call @mosaic_gpu") == len(USES) + 1
