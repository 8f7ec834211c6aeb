"""A block maps a graph to a graph, so blocks chain into deeper networks."""

from collections.abc import Callable, Iterable
from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array
from jraph import GraphsTuple

Network = Callable[[GraphsTuple], GraphsTuple]


def stack(blocks: Iterable[Network]) -> Network:
    """A network that applies the `blocks` in turn, each with its own weights."""
    blocks = list(blocks)
    return lambda graph: reduce(lambda graph, block: block(graph), blocks, graph)


def repeat(core: Network, times: int) -> Network:
    """A network that applies `core` that many `times`: more hops for no more weights."""
    return stack([core] * times)


def encode_process_decode(
    encode: Network, core: Network, decode: Network, steps: int = 1
) -> Network:
    """A network that applies `encode`, then `core` for `steps` times, then `decode`."""
    return stack([encode, repeat(core, steps), decode])


def recurrent(
    encode: Network,
    core: Network,
    decode: Network,
    merge: Callable[[Array, Array], Array] = jnp.add,
) -> Callable[[GraphsTuple | None, GraphsTuple], tuple[GraphsTuple, GraphsTuple]]:
    """A step `(hidden, graph) -> (hidden, output)` for a sequence of graphs, as `hk.scan` takes.

    The core sees `merge(encoded, hidden)` of each kind of feature that the encoded graph has.
    A `hidden` of None is zeros.
    """

    def step(hidden: GraphsTuple | None, graph: GraphsTuple) -> tuple[GraphsTuple, GraphsTuple]:
        graph = encode(graph)
        if hidden is None:
            hidden = jax.tree.map(jnp.zeros_like, graph)
        merged = {
            kind: merge(getattr(graph, kind), getattr(hidden, kind))
            for kind in ("edges", "nodes", "globals")
            if getattr(graph, kind) is not None
        }
        hidden = core(graph._replace(**merged))
        return hidden, decode(hidden)

    return step
