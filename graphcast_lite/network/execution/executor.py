"""Carrying out a block's updates with XLA, in the chunks of a schedule.

This class separates what a network computes from how. The fused kernel subclasses it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PyTree

from graphcast_lite.geometry.layout import EdgeSet, Links, chunking
from graphcast_lite.network.aggregation import Aggregation
from graphcast_lite.network.execution.bits import from_bits, to_bits
from graphcast_lite.network.execution.chunks import Deferred, Gathered, map_chunks, sources_of
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.execution.segments import gather
from graphcast_lite.network.mlp import MLP, Projected, Update, project
from graphcast_lite.network.updates import merge

Rows = Float[Array, "rows width"]
Edges: TypeAlias = PyTree  # an array with a row for each edge, None, or what `embed_links` gives


class ReceiverTerms(NamedTuple):
    """All that an edge needs from its receiving end."""

    receiver: Array | Projected | None
    context: Array | Projected | None
    queries: Array | None


class GridInputs(NamedTuple):
    """Stands for `stack(fields)`, which has a row for each of the fields' points."""

    stack: Callable[[PyTree], Rows]  # treats each point by itself
    fields: PyTree[Float[Array, "... points"]]


@dataclass(frozen=True)
class Executor:
    """The operations that `Block` and `GraphCast` are written in."""

    schedule: Schedule

    def update_rows(self, update: Update, *inputs: PyTree, residual: bool = False) -> Rows:
        """`update(*inputs)`, added to the first input if `residual`."""

        def apply(old: Rows | None, *others: Rows | None) -> Rows:
            rows = len(jax.tree.leaves((old, others))[0])
            return merge(old if residual else None, update(old, *others), rows)

        return self._map_rows(apply, *inputs)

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
        """The new edges, and the aggregate of the messages into each receiver.

        Edges that come from `embed_links` only carry a message, and None is returned for them.
        """
        kept = not isinstance(edges, Projected | Deferred)

        def receiver_terms(receivers: Rows, context: Rows | None) -> ReceiverTerms:
            terms = (
                project(update, 2, receivers, with_bias=self.schedule.gradient),
                project(update, 3, context),
            )
            return ReceiverTerms(*terms, aggregation.queries(receivers))

        def chunk(filled: Array, edges: Edges, senders: PyTree, ends: ReceiverTerms) -> PyTree:
            filled, messages = filled[0], edges
            if update:
                each = jax.tree.map(lambda x: jnp.tile(x, (len(filled), 1)), ends)  # for each slot
                messages = update(edges, senders, each.receiver, each.context)
                edges = merge(edges if kept and residual else None, messages, filled.size)
            slots = messages.reshape(*filled.shape, messages.shape[-1])
            return edges if kept else None, aggregation.over_slots(
                slots, filled[..., None], ends.queries
            )

        # Nodes are fewer than edges, so an MLP multiplies first and gathers afterwards.
        # For the grid's nodes that takes as much memory again.
        sent: PyTree = senders
        if self.schedule.keep_link_terms or len(senders) <= len(receivers):
            sent = self._map_rows(partial(project, update, 1), senders)
        sent = jax.tree.map(lambda table: Gathered(table, links.senders), sent)

        ends: PyTree = Deferred(receiver_terms, (receivers, context))
        if links.receivers is not None:
            ends = jax.tree.map(
                partial(gather, segments=links.receivers), self._map_rows(_same, ends)
            )
        inputs = links.filled, edges, sent, ends
        if links.receivers is None and not kept:  # the node update can go in the same loop
            return None, Deferred(
                lambda *inputs: aggregation.over_groups(chunk(*inputs)[1], None, 0), inputs
            )
        edges, summary = map_chunks(self.schedule, chunk, len(links.filled), *inputs)
        return edges, aggregation.over_groups(summary, links.receivers, len(receivers))

    def pad_inputs(self, inputs: Rows | GridInputs, rows: int) -> tuple[Rows | Deferred, int]:
        """The inputs padded to `rows`, and how many there were. A forecast stacks them by chunk."""
        if not isinstance(inputs, GridInputs):
            return pad_rows(inputs, rows), len(inputs)
        points = jax.tree.leaves(inputs.fields)[0].shape[-1]
        if self.schedule.gradient or chunking(rows, self.schedule.chunk_rows)[0] == 1:
            return pad_rows(inputs.stack(inputs.fields), rows), points

        def stack(index: Array) -> Rows:
            first = jnp.minimum(index[0], points - len(index))  # the last chunk has padding
            cut = partial(
                jax.lax.dynamic_slice_in_dim, start_index=first, slice_size=len(index), axis=-1
            )
            return inputs.stack(jax.tree.map(cut, inputs.fields)).take(
                index - first, 0, mode="clip"
            )

        return Deferred(stack, (jnp.arange(rows),)), points

    def embed_edges(
        self, embed: MLP, blocks: Sequence[PyTree], edges: EdgeSet, dtype: DTypeLike
    ) -> PyTree:
        """The embedding of each distinct edge, for `blocks`. `expand_edges` makes edges of that."""
        features = jnp.asarray(edges.features, dtype)
        return Gathered(self._map_rows(embed, features), edges.feature_rows)

    def expand_edges(self, embedded: PyTree) -> Edges:
        """A row for every edge."""
        return self._map_rows(_same, embedded)

    def embed_links(
        self, embed: MLP, update: Update | None, edges: EdgeSet, dtype: DTypeLike
    ) -> Edges:
        """Edges that only `update` reads, and so can be multiplied by its weights in advance."""
        features = jnp.asarray(edges.features, dtype)
        if not (self.schedule.keep_link_terms and isinstance(update, MLP)):
            return Deferred(embed, (Gathered(features, edges.feature_rows),))
        terms = self._map_rows(lambda x: project(update, 0, embed(x)), features)
        return jax.tree.map(lambda table: Gathered(table, edges.feature_rows), terms)

    def run_layers(
        self, layer: Callable[..., PyTree], blocks: Sequence[PyTree], graph: PyTree, state: PyTree
    ) -> PyTree:
        """`state = layer(block, graph, state)` for each block in turn."""
        schedule = self.schedule
        if _differ_only_in_weights(blocks):
            layer = jax.jit(layer)  # traced once
            # A loop is also compiled once, but would slow down a GPU or a gradient.
            if schedule.cpu and not schedule.gradient:

                def body(state: PyTree, block: PyTree) -> tuple[PyTree, None]:
                    return to_bits(layer(block, graph, from_bits(state, schedule)), schedule), None

                stacked = jax.tree.map(lambda *weights: jnp.stack(weights), *blocks)
                return from_bits(jax.lax.scan(body, to_bits(state, schedule), stacked)[0], schedule)

        def run(blocks: Sequence[PyTree], state: PyTree) -> PyTree:
            for block in blocks:
                state = layer(block, graph, state)
            return state

        for first in range(0, len(blocks), 2):  # in pairs, a gradient keeps half as much
            pair = partial(run, blocks[first : first + 2])
            state = (jax.checkpoint(pair) if schedule.recompute_layers else pair)(state)
        return state

    def store(self, arrays: PyTree) -> PyTree:
        """Arrays in the form in which they pass from one compiled function to another."""
        return arrays if self.schedule.gradient else to_bits(arrays, self.schedule)

    def load(self, arrays: PyTree) -> PyTree:
        """Undo `store`."""
        return arrays if self.schedule.gradient else from_bits(arrays, self.schedule)

    def _map_rows(self, function: Callable[..., PyTree], *inputs: PyTree) -> PyTree:
        """Apply a function that treats each row by itself. Edges come in chunks of their own."""
        sources = list(sources_of(inputs))
        if edges := [x for x in sources if isinstance(x, Gathered)]:
            return map_chunks(self.schedule, function, len(edges[0].rows.ids), *inputs)
        chunks, size = chunking(len(sources[0]), self.schedule.chunk_rows)
        # A layout's arrays are padded to fit. Any others are taken whole.
        fits = chunks * size == len(sources[0])
        return map_chunks(self.schedule, function, chunks if fits else 1, *inputs)


def pad_rows(nodes: Rows, rows: int) -> Rows:
    """The nodes, followed by zeros."""
    return jnp.pad(nodes, ((0, rows - len(nodes)), (0, 0)))


def _same(x: PyTree) -> PyTree:
    return x


def _differ_only_in_weights(blocks: Sequence[PyTree]) -> bool:
    """Blocks of a user's own may hold any function, and need not be alike."""
    if not all(hasattr(leaf, "shape") for leaf in jax.tree.leaves(blocks)):
        return False
    kinds = {(jax.tree.structure(b), *(x.shape for x in jax.tree.leaves(b))) for b in blocks}
    return len(kinds) == 1
