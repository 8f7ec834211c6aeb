"""The executor that runs a forecast step on the kernel.

XLA keeps what the kernel cannot do: gradients, chunks, float32, other widths, more hidden layers,
other aggregations, globals, and updates that are not MLPs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike
from jaxtyping import Array, BFloat16, PyTree

from graphcast_lite.geometry.layout import EdgeSet, Links, Segments
from graphcast_lite.network.aggregation import Aggregation, Sum
from graphcast_lite.network.architecture import Architecture
from graphcast_lite.network.execution.chunks import Deferred, Gathered
from graphcast_lite.network.execution.executor import Edges, Executor, Rows
from graphcast_lite.network.execution.hopper.lowered import remembered_mlp
from graphcast_lite.network.execution.hopper.operands import (
    ROW_MULTIPLE,
    THREAD_ORDER,
    WIDTH,
    FusedMLP,
    Term,
)
from graphcast_lite.network.execution.hopper.tiling import Tiling, tile_edges
from graphcast_lite.network.execution.hopper.twin import plain_mlp
from graphcast_lite.network.execution.hopper.weights import PreparedMLP, as_term, fits, prepare
from graphcast_lite.network.execution.segments import segment_sum
from graphcast_lite.network.mlp import MLP, Projected, Update

NARROW = 8  # an input up to this width, such as a position, is not worth padding to 512


class MeshEdges(NamedTuple):
    """What `embed_edges` makes once per model, and `expand_edges` in each step."""

    values: BFloat16[Array, "rows 512"]  # at first of the distinct edges, then of all, in tiles
    tiling: Tiling
    blocks: Sequence[PyTree] = ()  # the processor's, with prepared MLPs


class LinkEdges(NamedTuple):
    """What `embed_links` makes once per model."""

    table: BFloat16[Array, "distinct 512"]  # each distinct edge's term
    tiling: Tiling
    update: PreparedMLP
    rows: Segments  # of the table, in the layout's own order

    def for_xla(self) -> Projected:
        return Projected(Gathered(2 * self.table[:, THREAD_ORDER], self.rows))  # type: ignore[arg-type]


def suits(architecture: Architecture, precision: str, inputs: int, outputs: int) -> bool:
    """Whether the kernel can do all of a forecast step with these channels in and out."""
    has_globals = architecture.global_node or architecture.registers
    plain = architecture.aggregation == "sum" and not has_globals and precision == "bfloat16"
    sizes = architecture.latent_size, architecture.hidden_layers
    return plain and sizes == (WIDTH, 1) and max(inputs, outputs) <= WIDTH


@dataclass(frozen=True)
class FusedExecutor(Executor):
    """One launch of the kernel for each MLP. With a CPU's schedule, the twin takes its place."""

    @property
    def mlp(self) -> FusedMLP:
        """The kernel, or its twin."""
        return plain_mlp if self.schedule.cpu else remembered_mlp

    def update_rows(self, update: Update, *inputs: PyTree, residual: bool = False) -> Rows:
        x, *others = inputs
        if isinstance(update, PreparedMLP):
            prepared, outputs = update, WIDTH
        elif isinstance(update, MLP) and self._takes(update, *inputs):
            prepared, outputs = prepare(update), len(update.b[1])
        else:
            return super().update_rows(update, *inputs, residual=residual)
        pairs = zip(prepared.projections, others, strict=False)  # a block's context is None
        terms = tuple(Term(project(other)) for project, other in pairs)
        if x.shape[1] < WIDTH:
            x = _pad_channels(x)
        rows = self.mlp(prepared.weights, x, terms, x if residual else None).rows
        return cast(Array, rows)[:, :outputs]

    def update_edges(
        self,
        update: Update | None,
        aggregation: Aggregation,
        links: Links,
        edges: Edges,
        senders: Rows,
        receivers: Rows,
        context: Rows | None,
        residual: bool,
    ) -> tuple[Edges, Rows | Deferred]:
        terms: tuple[Term, ...]
        if isinstance(edges, LinkEdges) and type(aggregation) is not Sum:
            edges = edges.for_xla()
        if isinstance(edges, LinkEdges):
            prepared, x, terms = edges.update, None, (Term(edges.table, edges.tiling.features),)
        elif isinstance(edges, MeshEdges):
            prepared = update if isinstance(update, PreparedMLP) else prepare(cast(MLP, update))
            x, terms = edges.values, ()
        else:
            operands = links, edges, senders, receivers, context, residual
            return super().update_edges(update, aggregation, *operands)
        (send, receive), tiling = prepared.projections, edges.tiling
        terms += Term(send(senders), tiling.senders), Term(receive(receivers), tiling.receivers)
        values, sums = self.mlp(prepared.weights, x, terms, x, tiling.groups)
        received = segment_sum(cast(Array, sums), links.receivers, len(receivers))
        return None if values is None else MeshEdges(values, tiling), received

    def embed_edges(
        self, embed: MLP, blocks: Sequence[PyTree], edges: EdgeSet, dtype: DTypeLike
    ) -> PyTree:
        embedded = super().embed_edges(embed, blocks, edges, dtype)
        if not (self._applies(dtype) and all(map(_is_plain, blocks))):
            return embedded
        prepared = [
            replace(b, update_edge=prepare(b.update_edge), update_node=prepare(b.update_node))
            for b in blocks
        ]
        return MeshEdges(embedded.table, tile_edges(edges), prepared)

    def expand_edges(self, embedded: PyTree) -> Edges:
        if not isinstance(embedded, MeshEdges):
            return super().expand_edges(embedded)
        return embedded._replace(values=embedded.values[embedded.tiling.features])

    def embed_links(
        self, embed: MLP, update: Update | None, edges: EdgeSet, dtype: DTypeLike
    ) -> Edges:
        if not (self._applies(dtype) and isinstance(update, MLP) and _is_plain_mlp(update, 3)):
            return super().embed_links(embed, update, edges, dtype)
        table = embed(jnp.asarray(edges.features, dtype)) @ as_term(update.shares[0])
        weights, projections = prepare(update)
        prepared = PreparedMLP(weights._replace(w0=None), projections)
        return LinkEdges(table, tile_edges(edges), prepared, edges.feature_rows)

    def run_layers(
        self, layer: Callable[..., PyTree], blocks: Sequence[PyTree], graph: PyTree, state: PyTree
    ) -> PyTree:
        edges, *others = state
        if not isinstance(edges, MeshEdges):
            return super().run_layers(layer, blocks, graph, state)
        # A loop in the program would copy each layer's weights out of a stack, in every step.
        traced_once, state = jax.jit(layer), (edges._replace(blocks=()), *others)
        for block in edges.blocks:
            state = traced_once(block, graph, state)
        return state

    def _applies(self, dtype: DTypeLike) -> bool:
        schedule = self.schedule
        whole = schedule.chunk_rows is None and schedule.mesh_rows is None
        return whole and not schedule.gradient and jnp.dtype(dtype) == jnp.bfloat16

    def _takes(self, mlp: MLP, *inputs: PyTree) -> bool:
        given = [x for x in inputs if x is not None]
        if not all(isinstance(x, jax.Array) and self._applies(x.dtype) for x in given):
            return False
        agree = [x.shape[1] for x in given] == [len(share) for share in mlp.shares]
        rows, width = given[0].shape
        return fits(mlp) and agree and width > NARROW and rows % ROW_MULTIPLE == 0


def _pad_channels(inputs: Rows) -> Rows:
    """The inputs are joined channel by channel. Pad them that way too, and transpose only once."""
    channels = jnp.pad(inputs.T, ((0, WIDTH - inputs.shape[1]), (0, 0)))
    return jax.lax.optimization_barrier(with_layout_constraint(channels, Layout((0, 1)))).T


def _is_plain(block: PyTree) -> bool:
    """Whether this is the paper's block. One of a user's own may hold any function."""
    mlps = _is_plain_mlp(block.update_edge, 3) and _is_plain_mlp(block.update_node, 2)
    simple = type(block.aggregation) is Sum and block.update_global is None and block.residual
    return mlps and simple and block.schedule.kernel


def _is_plain_mlp(mlp: MLP, inputs: int) -> bool:
    return fits(mlp) and mlp.scale is not None and len(mlp.shares) == inputs
