"""Storing bfloat16 arrays under another 16-bit type, for XLA's CPU compiler.

To read or write one piece of a bfloat16 array, that compiler converts all of it to float32. In a
loop over chunks that would happen for every chunk. It leaves float16 arrays as they are.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree

from graphcast_lite.errors import GraphCastError
from graphcast_lite.network.execution.schedule import Schedule


def to_bits(arrays: PyTree, schedule: Schedule) -> PyTree:
    """Reinterpret the bfloat16 arrays as float16, on a CPU. Their numbers then mean nothing.

    A gradient is reinterpreted in the same way, so it must never be added to: use each result
    once. A schedule without gradients uses them more often, and refuses to be differentiated.
    """
    return _convert(arrays, schedule, jnp.bfloat16, jnp.float16)


def from_bits(arrays: PyTree, schedule: Schedule) -> PyTree:
    """Undo `to_bits`."""
    return _convert(arrays, schedule, jnp.float16, jnp.bfloat16)


def _convert(arrays: PyTree, schedule: Schedule, old: DTypeLike, new: DTypeLike) -> PyTree:
    if not schedule.cpu:
        return arrays
    view = _view if schedule.gradient else _view_without_gradient
    return jax.tree.map(lambda x: view(x, old, new) if x.dtype == old else x, arrays)


def _reinterpret(x: Array, old: DTypeLike, new: DTypeLike) -> Array:
    return jax.lax.bitcast_convert_type(x, new)


def _refuse(*_: object) -> tuple[Array, Array]:
    raise GraphCastError("A Schedule with gradient=False cannot be differentiated. Use Schedule().")


_view = jax.custom_vjp(_reinterpret, nondiff_argnums=(1, 2))
_view.defvjp(
    lambda x, old, new: (_view(x, old, new), None),
    lambda old, new, _, cotangent: (_view(cotangent, new, old),),
)
_view_without_gradient = jax.custom_jvp(_reinterpret, nondiff_argnums=(1, 2))
_view_without_gradient.defjvp(_refuse)
