"""The choices that trade time for memory, without changing the result."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree

from graphcast_lite.geometry.graph import Graph
from graphcast_lite.geometry.layout import Layout, lay_out


@dataclass(frozen=True)
class Schedule:
    """How a network works through its graph. The default does all at once and keeps it all.

    Attributes:
        chunk_rows: How many nodes or grid links are worked on at a time.
        mesh_rows: The same for the mesh's own edges.
        keep_link_terms: Store what the grid links add to their messages, or redo it in each chunk.
        keep_hidden: A gradient keeps each chunk's hidden layers, or only the chunk's inputs.
        recompute_layers: A gradient keeps only every other processor layer's input.
        recompute_steps: A gradient through a forecast keeps only each step's input.
        offload_steps: It keeps those inputs in the host's memory.
        gradient: False saves time and memory, and then a gradient may be refused.
        cpu: Use the forms that suit XLA's CPU compiler.
        kernel: Use the fused kernel for Hopper cards.
    """

    chunk_rows: int | None = None
    mesh_rows: int | None = None
    keep_link_terms: bool = True
    keep_hidden: bool = False
    recompute_layers: bool = False
    recompute_steps: bool = False
    offload_steps: bool = False
    gradient: bool = True
    cpu: bool = False
    kernel: bool = False

    def lay_out(self, graph: Graph, dtype: DTypeLike) -> Layout:
        """The graph's edges in this schedule's chunks, for activations of type `dtype`."""
        # A CPU adds up a gradient edge by edge in a fixed order, so it needs no reversed tables.
        reverse, alignment = self.gradient and not self.cpu, 128 if self.kernel else 8
        return lay_out(graph, self.chunk_rows, self.mesh_rows, reverse, jnp.dtype(dtype), alignment)

    def scan_steps(
        self, advance: Callable[[PyTree, Array], tuple[PyTree, PyTree]], start: PyTree, steps: int
    ) -> PyTree:
        """Stack the results of `state, result = advance(state, n)` for `n` from 0 to `steps`."""
        if steps == 1:  # without a loop the compiler sees that the start needs no gradient
            return jax.tree.map(lambda x: x[None], advance(start, jnp.int32(0))[1])

        def step(state: PyTree, n: Array) -> tuple[PyTree, PyTree]:
            return advance(jax.tree.map(lambda x: checkpoint_name(x, "state"), state), n)

        offload = jax.checkpoint_policies.save_and_offload_only_these_names(
            names_which_can_be_saved=[],
            names_which_can_be_offloaded=["state"] if self.offload_steps else [],
            offload_src="device",
            offload_dst="pinned_host",
        )
        recomputed = jax.checkpoint(step, prevent_cse=False, policy=offload)
        body = recomputed if self.recompute_steps else advance
        return jax.lax.scan(body, start, jnp.arange(steps))[1]
