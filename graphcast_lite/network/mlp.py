"""The one learned function in GraphCast: linear, swish, linear, LayerNorm."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple, Self

import haiku as hk
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from graphcast_lite.errors import GraphCastError
from graphcast_lite.network.execution.activations import layer_norm, swish
from graphcast_lite.network.execution.matmul import matmul

Update = Callable[..., Float[Array, "rows width"]]  # any function that treats each row by itself


class Projected(NamedTuple):
    """An input that has already been multiplied by its share of the first layer's weights."""

    term: Float[Array, "rows latent"]


class ProjectedWithBias(Projected):
    """The same, with the first layer's bias added."""


@jax.tree_util.register_pytree_node_class
class MLP:
    """A perceptron on the concatenation of several inputs. Build it inside `hk.transform`.

    It never concatenates: `[a, b] @ W` is `a @ W_a + b @ W_b`, so each input can be multiplied
    wherever that is cheapest, such as once per node rather than once per edge. Once built, it is
    a pytree of its weights. Its result has the precision of its inputs.

    Args:
        inputs: The inputs' widths. One that is None has width 0, which may be left out at the end.
        latent: The width of the hidden layers, and of the result.
        outputs: Another width for the result, which then has no LayerNorm.
        hidden_layers: How many there are.
        name: The key of its weights among Haiku's parameters.
    """

    def __init__(
        self,
        inputs: Sequence[int],
        latent: int,
        outputs: int | None = None,
        hidden_layers: int = 1,
        name: str | None = None,
    ) -> None:
        sizes = [sum(inputs), *[latent] * hidden_layers, outputs or latent]
        w, b, scale, offset = [], [], None, None
        with hk.name_scope(name or "mlp"):
            for layer, shape in enumerate(pairwise(sizes)):
                init = hk.initializers.TruncatedNormal(shape[0] ** -0.5)
                w.append(hk.get_parameter(f"w{layer}", shape, init=init))
                b.append(hk.get_parameter(f"b{layer}", shape[1:], init=jnp.zeros))
            if outputs is None:
                scale = hk.get_parameter("scale", [latent], init=jnp.ones)
                offset = hk.get_parameter("offset", [latent], init=jnp.zeros)
                # Centred weights give centred outputs, which spares LayerNorm a pass over the data.
                w[-1], b[-1] = _centred(w[-1]), _centred(b[-1])
        self.shares = jnp.split(w[0], list(accumulate(inputs[:-1])))  # of the first layer
        self.w, self.b, self.scale, self.offset = w[1:], b, scale, offset

    def __call__(self, *inputs: Array | Projected | None) -> Float[Array, "rows outputs"]:
        dtype = jax.tree.leaves(inputs)[0].dtype
        terms = []
        for position, (part, _) in enumerate(zip_longest(inputs, self.shares)):
            if part is None:
                self._check(position, 0)
            elif isinstance(part, Projected):
                terms.append(part.term.astype(jnp.float32))
            else:
                terms.append(self.multiply(position, part))
        x = sum(terms[1:], terms[0])
        biases = list(self.b)
        if any(isinstance(part, ProjectedWithBias) for part in inputs):
            biases[0] = jnp.zeros_like(biases[0])
        for w, b in zip(self.w, biases, strict=False):
            x = matmul(swish(x, b, dtype), w)
        if self.scale is None or self.offset is None:
            return (x + biases[-1]).astype(dtype)
        return layer_norm(x, biases[-1], self.scale, self.offset, dtype)

    def multiply(self, position: int, x: Float[Array, "rows width"]) -> Float[Array, "rows latent"]:
        """The input at `position` times its share of the first layer's weights."""
        self._check(position, x.shape[-1])
        return matmul(x, self.shares[position])

    def _check(self, position: int, width: int) -> None:
        widths = [len(share) for share in self.shares]
        if width != (widths[position] if position < len(widths) else 0):
            raise GraphCastError(
                f"An MLP was made for inputs of widths {widths}, but input {position} (counting "
                f"from 0) has width {width}. A missing input has width 0."
            )

    def tree_flatten(self) -> tuple[list[PyTree], None]:
        return [vars(self)], None

    @classmethod
    def tree_unflatten(cls, _: None, children: list[PyTree]) -> Self:
        mlp = object.__new__(cls)
        vars(mlp).update(*children)
        return mlp


def project(
    update: Update | None, position: int, x: Array | None, with_bias: bool = False
) -> Array | Projected | None:
    """Multiply an MLP's input at `position` ahead of time. Other functions take it as it is."""
    if x is None or not isinstance(update, MLP):
        return x
    term = update.multiply(position, x)
    if with_bias:  # its gradient is then a sum over these rows, and not over the edges
        return ProjectedWithBias((term + update.b[0]).astype(x.dtype))
    return Projected(term.astype(x.dtype))


@jax.jit
def _centred(x: Array) -> Array:
    return x - x.mean(axis=-1, keepdims=True)
