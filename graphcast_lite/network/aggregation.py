"""How the messages into a node become one vector. A node that receives nothing gets zeros."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry.layout import Segments
from graphcast_lite.network.execution.segments import gather, segment_max, segment_sum

LOWEST = -1e30  # the score of an empty slot; minus infinity would give NaN in a difference
_UNCHANGED = jax.tree_util.Partial(lambda messages: messages)


class Aggregation:
    """A reduction in two stages: over the slots of each group, then over each node's groups.

    See `geometry.layout` for slots and groups. In a plain edge list, a group is a single edge.
    """

    def queries(
        self, receivers: Float[Array, "nodes latent"]
    ) -> Float[Array, "nodes width"] | None:
        """What the reduction needs to know of each receiver: only attention needs anything."""
        return None

    def over_slots(
        self,
        messages: Float[Array, "slots groups width"],
        filled: Bool[Array, "slots groups 1"],
        queries: Array | None,
    ) -> PyTree:
        """A summary of each group, as arrays with a row per group."""
        raise NotImplementedError

    def over_groups(
        self, summary: PyTree, receivers: Segments | None, nodes: int
    ) -> Float[Array, "nodes width"]:
        """Each node's result from its groups' summaries. `receivers` is None if they are one."""
        raise NotImplementedError


@jax.tree_util.register_static
@dataclass(frozen=True)
class Sum(Aggregation):
    """The sum of the messages."""

    def over_slots(self, messages: Array, filled: Array, queries: Array | None) -> PyTree:
        return jnp.where(filled, messages, 0).sum(axis=0, dtype=jnp.float32).astype(messages.dtype)

    def over_groups(self, summary: PyTree, receivers: Segments | None, nodes: int) -> Array:
        return segment_sum(summary, receivers, nodes)


@jax.tree_util.register_static
class Mean(Sum):
    """The mean of the messages."""

    def over_slots(self, messages: Array, filled: Array, queries: Array | None) -> PyTree:
        return super().over_slots(messages, filled, queries), filled.sum(axis=0, dtype=jnp.float32)

    def over_groups(self, summary: PyTree, receivers: Segments | None, nodes: int) -> Array:
        total, count = (segment_sum(part, receivers, nodes) for part in summary)
        return (total / jnp.maximum(count, 1)).astype(total.dtype)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Max(Aggregation):
    """The largest value of each feature."""

    def over_slots(self, messages: Array, filled: Array, queries: Array | None) -> Array:
        return jnp.where(filled, messages, -jnp.inf).max(axis=0)

    def over_groups(self, summary: Array, receivers: Segments | None, nodes: int) -> Array:
        largest = segment_max(summary, receivers, nodes)
        return jnp.where(largest == -jnp.inf, 0, largest)


@jax.tree_util.register_static
class Min(Max):
    """The smallest value of each feature."""

    def over_slots(self, messages: Array, filled: Array, queries: Array | None) -> Array:
        return super().over_slots(-messages, filled, queries)

    def over_groups(self, summary: Array, receivers: Segments | None, nodes: int) -> Array:
        return 0 - super().over_groups(summary, receivers, nodes)  # zeros stay free of a sign


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Attention(Aggregation):
    """The mean of `value(message)`, weighted by a softmax of `query(receiver) . key(message)`.

    Each of the `heads` has its own weights, from and for its own share of the width.
    """

    query: Callable[[Array], Array]
    key: Callable[[Array], Array]
    value: Callable[[Array], Array] = _UNCHANGED
    heads: int = field(default=1, metadata={"static": True})

    def queries(self, receivers: Array) -> Array:
        return self.query(receivers)

    def over_slots(self, messages: Array, filled: Array, queries: Array | None) -> PyTree:
        assert queries is not None
        rows = jax.lax.collapse(messages, 0, 2)
        keys, values = (self.split(f(rows), filled.shape[:2]) for f in (self.key, self.value))
        scores = (self.split(queries) * keys).sum(axis=-1) / keys.shape[-1] ** 0.5
        scores = jnp.where(filled, scores, LOWEST)
        # A softmax is the same whatever is subtracted, and less the top score it cannot overflow.
        top = jax.lax.stop_gradient(scores.max(axis=0))
        weights = jnp.where(filled, jnp.exp(scores - top), 0)
        weighted = (weights[..., None] * values).sum(axis=0)
        return top, weights.sum(axis=0), weighted.astype(messages.dtype)

    def over_groups(self, summary: PyTree, receivers: Segments | None, nodes: int) -> Array:
        top, weight, weighted = summary
        # Each group has subtracted its own top score. Change that to the top score of its node.
        change = jnp.exp(
            jnp.minimum(top - gather(segment_max(top, receivers, nodes), receivers), 0)
        )
        total = segment_sum(change * weight, receivers, nodes)
        share = change / gather(jnp.where(total > 0, total, 1), receivers)
        shares = jax.lax.collapse(share[..., None] * weighted, 1).astype(weighted.dtype)
        return segment_sum(shares, receivers, nodes)

    def split(
        self, x: Float[Array, "rows width"], rows: tuple[int, ...] | None = None
    ) -> Float[Array, "*rows heads share"]:
        """Divide the width among the heads, in float32. `rows` reshapes the first axis."""
        if self.heads < 1 or x.shape[1] % self.heads:
            raise GraphCastError(f"{self.heads} heads cannot share a width of {x.shape[1]} evenly.")
        shape = *(rows or x.shape[:1]), self.heads, x.shape[1] // self.heads
        return x.astype(jnp.float32).reshape(shape)
