"""Trading time for memory, without changing the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from graphcast_lite.geometry.layout import chunking


@dataclass(frozen=True)
class Schedule:
    """How a network works through its graph. The default does all at once and keeps it all."""

    chunk_rows: int | None = None  # nodes or grid links worked on at a time
    mesh_rows: int | None = None  # the same for the mesh's own edges
    keep_link_terms: bool = True  # store the grid links' embeddings, or redo them every step
    recompute_layers: bool = False  # gradients keep only every other processor layer's input
    recompute_steps: bool = False  # gradients through a forecast keep only each step's input
    gradient: bool = True  # False promises that nobody will differentiate

    def rowwise(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """Apply a function that treats each row by itself, `chunk_rows` rows at a time."""
        rows = len(jax.tree.leaves(arrays)[0])
        chunks, size = chunking(rows, self.chunk_rows)
        if chunks * size == rows:
            return self.in_chunks(function, chunks, *arrays)
        padding = (0, chunks * size - rows), (0, 0)
        padded = self.fetch(jax.tree.map(lambda x: jnp.pad(x, padding), self.stow(arrays)))
        results = self.stow(self.in_chunks(function, chunks, *padded))
        return self.fetch(jax.tree.map(lambda x: x[:rows], results))

    def in_chunks(self, function: Callable[..., Any], chunks: int, *arrays: Any) -> Any:
        """Cut the arrays along their first axis, apply `function` to each piece, join the results.

        A gradient recomputes each piece, so that only one piece's intermediates exist at a time.
        """
        if chunks == 1:
            return function(*arrays)
        pieces = jax.tree.map(lambda x: x.reshape(chunks, -1, *x.shape[1:]), arrays)

        def work(piece: Any) -> Any:
            return self.stow(function(*self.fetch(piece)))

        if self.gradient:
            results = jax.lax.map(jax.checkpoint(work, prevent_cse=False), pieces)
        else:
            results = _lean_map(work, self.stow(pieces), chunks)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), self.fetch(results))

    def stow(self, arrays: Any) -> Any:
        """Disguise bfloat16 arrays as integers, unless they need a gradient.

        To touch one piece of a bfloat16 array, XLA's CPU compiler converts all of it to float32.
        """
        return arrays if self.gradient else _reinterpret(arrays, jnp.bfloat16, jnp.uint16)

    def fetch(self, arrays: Any) -> Any:
        """Undo `stow`."""
        return arrays if self.gradient else _reinterpret(arrays, jnp.uint16, jnp.bfloat16)


def _lean_map(function: Callable[[Any], Any], pieces: Any, count: int) -> Any:
    """`jax.lax.map` in less memory: a result overwrites an input of its shape, if there is one.

    The compiler copies that input first if something else still needs it.
    """
    arrays, structure = jax.tree.flatten(pieces)
    inputs = len(arrays)

    def work(index: Any, arrays: list[Any]) -> Any:
        return function(jax.tree.unflatten(structure, [x[index] for x in arrays[:inputs]]))

    shapes, result_structure = jax.tree.flatten(jax.eval_shape(work, 0, arrays))
    places: list[int] = []
    for result in shapes:
        kind = (count, *result.shape), result.dtype
        free = [i for i, x in enumerate(arrays) if (x.shape, x.dtype) == kind and i not in places]
        places.append(free[0] if free else len(arrays))
        if not free:
            # Any value will do. A constant would be allocated at the start of the whole step.
            arrays.append(jnp.full(kind[0], arrays[inputs - 1].ravel()[0] != 0, kind[1]))

    def fill(index: Any, arrays: list[Any]) -> list[Any]:
        arrays = list(arrays)
        for place, result in zip(places, jax.tree.leaves(work(index, arrays)), strict=True):
            arrays[place] = jax.lax.dynamic_update_index_in_dim(arrays[place], result, index, 0)
        return arrays

    arrays = jax.lax.fori_loop(0, count, fill, arrays)
    return jax.tree.unflatten(result_structure, [arrays[place] for place in places])


def _reinterpret(arrays: Any, old: DTypeLike, new: DTypeLike) -> Any:
    return jax.tree.map(lambda x: x.view(new) if x.dtype == old else x, arrays)
