"""Applying a function to the rows of large arrays, one chunk of rows at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from graphcast_lite.geometry.layout import Segments
from graphcast_lite.network.execution.activations import HIDDEN
from graphcast_lite.network.execution.bits import from_bits, to_bits
from graphcast_lite.network.execution.schedule import Schedule
from graphcast_lite.network.execution.segments import add_to_segments, gather


class Gathered(NamedTuple):
    """Stands for `table[rows.ids]`, which is looked up one chunk at a time."""

    table: Float[Array, "entries width"]
    rows: Segments  # with a first axis of chunks


class Deferred(NamedTuple):
    """Stands for `function(*inputs)`, which is computed one chunk at a time."""

    function: Callable[..., PyTree]
    inputs: tuple[PyTree, ...]


def map_chunks(
    schedule: Schedule, function: Callable[..., PyTree], chunks: int, *inputs: PyTree
) -> PyTree:
    """Cut the inputs along their first axis, apply `function` to each piece, join the results.

    A gradient recomputes each piece, so that only one piece's intermediates exist at a time.
    """
    sources = {id(source): source for source in sources_of(inputs)}
    tables = [x.table if isinstance(x, Gathered) else None for x in sources.values()]
    arrays = [x.rows if isinstance(x, Gathered) else x for x in sources.values()]

    def on_chunk(pieces: list[PyTree]) -> PyTree:
        return function(*_substitute(inputs, dict(zip(sources, pieces, strict=True))))

    if chunks == 1:
        return on_chunk(_look_up(tables, arrays, schedule=Schedule()))
    stacked = jax.tree.map(lambda x: x.reshape(chunks, -1, *x.shape[1:]), to_bits(arrays, schedule))
    loop = _scan if schedule.gradient else _loop_in_place
    results = loop(schedule, on_chunk, tables, stacked)
    return from_bits(jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), results), schedule)


def sources_of(inputs: PyTree) -> Iterator[Array | Gathered]:
    """All that has to be cut into chunks."""
    for leaf in jax.tree.leaves(inputs, is_leaf=_is_lazy):
        yield from sources_of(leaf.inputs) if isinstance(leaf, Deferred) else [leaf]


def _is_lazy(x: object) -> bool:
    return isinstance(x, Gathered | Deferred)


def _substitute(inputs: PyTree, pieces: dict[int, Array]) -> PyTree:
    def piece(x: Array | Gathered | Deferred) -> Array:
        if isinstance(x, Deferred):
            return x.function(*_substitute(x.inputs, pieces))
        return pieces[id(x)]

    return jax.tree.map(piece, inputs, is_leaf=_is_lazy)


def _only(rows: Segments) -> Segments:
    return jax.tree.map(lambda x: x[0], rows)


def _look_up(tables: list[Array | None], pieces: list[PyTree], schedule: Schedule) -> list[Array]:
    pairs = zip(tables, pieces, strict=True)
    return from_bits(
        [x if table is None else gather(table, _only(x)) for table, x in pairs], schedule
    )


def _loop_in_place(
    schedule: Schedule, on_chunk: Callable[..., PyTree], tables: list[Array | None], stacked: PyTree
) -> PyTree:
    """The loop without a gradient. A result overwrites an input that has room for it.

    The compiler copies that input first if something else still needs it.
    """
    tables = to_bits(tables, schedule)
    arrays, structure = jax.tree.flatten(stacked)
    inputs, chunks = len(arrays), len(arrays[0])

    @jax.jit  # so that it is traced once
    def work(pieces: list[Array]) -> PyTree:
        return to_bits(
            on_chunk(_look_up(tables, jax.tree.unflatten(structure, pieces), schedule)), schedule
        )

    pieces = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in arrays]
    shapes, result_structure = jax.tree.flatten(work.eval_shape(pieces))
    places: list[int] = []
    for result in shapes:
        free = [i for i, x in enumerate(arrays) if _has_room(x, result) and i not in places]
        places.append(free[0] if free else len(arrays))
        if not free:
            # Any value will do. A constant would be allocated at the start of the whole step.
            value = arrays[inputs - 1].ravel()[0] != 0
            arrays.append(jnp.full((chunks, *result.shape), value, result.dtype))

    def fill(index: Array, arrays: list[Array]) -> list[Array]:
        results = jax.tree.leaves(work([x[index] for x in arrays[:inputs]]))
        arrays = list(arrays)
        for place, result in zip(places, results, strict=True):
            arrays[place] = jax.lax.dynamic_update_index_in_dim(arrays[place], result, index, 0)
        return arrays

    arrays = jax.lax.fori_loop(0, chunks, fill, arrays)
    results = [arrays[i][..., : result.shape[-1]] for i, result in zip(places, shapes, strict=True)]
    return jax.tree.unflatten(result_structure, results)


def _has_room(stacked: Array, piece: jax.ShapeDtypeStruct) -> bool:
    alike = (stacked.shape[1:-1], stacked.dtype) == (piece.shape[:-1], piece.dtype)
    return alike and stacked.shape[-1] >= piece.shape[-1]


def _scan(
    schedule: Schedule, on_chunk: Callable[..., PyTree], tables: list[Array | None], stacked: PyTree
) -> PyTree:
    """The loop with a gradient.

    Left to itself, JAX would make a gradient of each whole table for every chunk. So the loop
    carries a float32 stand-in for each table. Nothing reads it, but every chunk adds to its
    gradient in place.
    """
    stand_ins = jax.tree.map(lambda table: table.astype(jnp.float32), tables)
    tables = to_bits(jax.lax.stop_gradient(tables), schedule)

    def work(stand_ins: list[Array | None], pieces: list[PyTree]) -> tuple[list, PyTree]:
        stand_ins, pieces = list(stand_ins), from_bits(pieces, schedule)
        for i, table in enumerate(tables):
            if table is not None:
                stand_ins[i], pieces[i] = _gather(schedule, stand_ins[i], table, _only(pieces[i]))
        return stand_ins, to_bits(on_chunk(pieces), schedule)

    policy = jax.checkpoint_policies.save_only_these_names(*[HIDDEN] * schedule.keep_hidden)
    recomputed = jax.checkpoint(work, prevent_cse=False, policy=policy)
    _, results = jax.lax.scan(recomputed, stand_ins, stacked)
    return results


def _read(schedule: Schedule, stand_in: Array, table: Array, rows: Segments) -> tuple[Array, Array]:
    return stand_in, from_bits(gather(table, rows), schedule)


_gather = jax.custom_vjp(_read, nondiff_argnums=(0,))
_gather.defvjp(
    lambda schedule, stand_in, table, rows: (_read(schedule, stand_in, table, rows), rows),
    lambda schedule, rows, cotangents: (
        add_to_segments(cotangents[0], cotangents[1], rows),
        None,
        None,
    ),
)
