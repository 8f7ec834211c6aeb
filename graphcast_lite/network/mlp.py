"""The one learned function in GraphCast: linear, swish, linear, LayerNorm."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from graphcast_lite.errors import GraphCastError
from graphcast_lite.network.execution.matmul import matmul

EPSILON = 1e-5


class Projected(NamedTuple):
    """An input that has already been multiplied by its share of the first layer's weights."""

    term: Float[Array, "rows latent"]


class MLP(hk.Module):
    """A perceptron on the concatenation of several inputs, which it never concatenates.

    `[a, b] @ W` is `a @ W_a + b @ W_b`, so each input can be multiplied wherever that is cheapest:
    once per node rather than once per edge, or once per model rather than once per step.
    The result has the precision of the inputs.

    `inputs` are the inputs' widths. An input that is None has width 0, which may be left out at
    the end. With `outputs` given, the MLP ends without a LayerNorm.
    """

    def __init__(
        self,
        inputs: Sequence[int],
        latent: int,
        outputs: int | None = None,
        hidden_layers: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        sizes = [sum(inputs), *[latent] * hidden_layers, outputs or latent]
        self.w, self.b = [], []
        for layer, shape in enumerate(pairwise(sizes)):
            init = hk.initializers.TruncatedNormal(shape[0] ** -0.5)
            self.w.append(hk.get_parameter(f"w{layer}", shape, init=init))
            self.b.append(hk.get_parameter(f"b{layer}", shape[1:], init=jnp.zeros))
        self.shares = jnp.split(self.w[0], list(accumulate(inputs[:-1])))

        self.normalised = outputs is None
        if self.normalised:
            self.scale = hk.get_parameter("scale", [latent], init=jnp.ones)
            self.offset = hk.get_parameter("offset", [latent], init=jnp.zeros)
            # Centred weights give centred outputs, which spares LayerNorm one pass over the data.
            self.w[-1] -= self.w[-1].mean(axis=-1, keepdims=True)
            self.b[-1] -= self.b[-1].mean()

    @hk.transparent
    def multiply(self, position: int, x: Float[Array, "rows width"]) -> Array:
        """The input at `position` times its share of the first layer's weights."""
        self._check(position, x.shape[-1])
        return matmul(x, self.shares[position])

    @hk.transparent
    def _check(self, position: int, width: int) -> None:
        widths = [len(share) for share in self.shares]
        if width != (widths[position] if position < len(widths) else 0):
            raise GraphCastError(
                f"The MLP {self.module_name} was made for inputs of widths {widths}, but input "
                f"{position} (counting from 0) has width {width}. A missing input has width 0."
            )

    def __call__(self, *inputs: Array | Projected | None) -> Float[Array, "rows outputs"]:
        dtype = jax.tree.leaves(inputs)[0].dtype
        x = self.b[0]
        for position, (part, _) in enumerate(zip_longest(inputs, self.shares)):
            if part is None:
                self._check(position, 0)
            else:
                term = part.term if isinstance(part, Projected) else self.multiply(position, part)
                x = x + term
        for w, b in zip(self.w[1:], self.b[1:], strict=True):
            x = matmul(_rounded(jax.nn.swish, dtype, x), w) + b
        if self.normalised:
            return _rounded(_layer_norm, dtype, x, self.scale, self.offset)
        return x.astype(dtype)


def project(function: Any, position: int, x: Array | None) -> Array | Projected | None:
    """Multiply an MLP's input at `position` ahead of time. Other functions take it as it is."""
    if x is None or not isinstance(function, MLP):
        return x
    return Projected(function.multiply(position, x).astype(x.dtype))


def _layer_norm(centred: Array, scale: Array, offset: Array) -> Array:
    variance = jnp.mean(centred * centred, axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + EPSILON) * scale + offset


def _rounded(function: Callable[..., Array], dtype: DTypeLike, x: Array, *weights: Array) -> Array:
    """A float32 function, rounded to `dtype`. Its gradient keeps nothing but `x`, rounded too."""

    def exact(x: Array, *weights: Array) -> Array:
        return function(x, *weights).astype(dtype)

    if dtype == jnp.float32:
        return exact(x, *weights)

    def backward(kept: tuple[Array, ...], cotangent: Array) -> tuple[Array, ...]:
        _, pullback = jax.vjp(lambda x, *w: exact(x.astype(jnp.float32), *w), *kept)
        for_x, *for_weights = pullback(cotangent)
        return for_x.astype(jnp.float32), *for_weights

    frugal = jax.custom_vjp(exact)
    frugal.defvjp(lambda x, *weights: (exact(x, *weights), (x.astype(dtype), *weights)), backward)
    return frugal(x, *weights)
