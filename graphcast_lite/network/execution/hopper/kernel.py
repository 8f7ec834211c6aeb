"""The whole MLP on one tile of 64 rows, which holds `x`, then the hidden layer, then the result.

Nothing in between goes to the card's main memory. The order of the lines matters, because the
registers are full: the tests fail if a change makes the assembler spill more than a few.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import jax.experimental.pallas as pl
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jax import Array, lax

from graphcast_lite.network.execution.activations import EPSILON
from graphcast_lite.network.execution.hopper import registers
from graphcast_lite.network.execution.hopper.operands import (
    HALF,
    TILE,
    WIDTH,
    Groups,
    Term,
    Weights,
)
from graphcast_lite.network.execution.hopper.registers import BF16, PER_ROW, PRODUCT, STRIP, Ref
from graphcast_lite.network.execution.hopper.weight_ring import WeightRing


class Arrays(NamedTuple):
    """References to the operands and the results in main memory."""

    weights: Weights
    x: Ref | None
    terms: tuple[Term, ...]
    groups: Groups | None
    residual: Ref | None  # the result is added to this,
    out: Ref | None  # or written to this, or only summed
    sums: Ref | None

    @property
    def products(self) -> list[tuple[Ref, int]]:
        """The matrix and first column of each product, in the order that a tile needs them."""
        matrices = (w for w in (self.weights.w0, self.weights.w1) if w is not None)
        return [(w, column) for w in matrices for column in range(0, w.shape[1], HALF)]


def update_tile(
    arrays: Arrays, tile: Ref, loaded: Ref, ring: WeightRing, turn: Array, number: Array
) -> None:
    """Work through the tile with this `number`, in one warpgroup. See `twin` for the result."""
    weights, x, groups = arrays.weights, arrays.x, arrays.groups
    rows = pl.ds(number * TILE, TILE)
    products = iter(turn * len(arrays.products) + i for i in range(len(arrays.products)))

    indices = [_row_indices(term, number) for term in arrays.terms]
    plgpu.wait_smem_to_gmem(0, wait_read_only=True)  # the previous result has left the tile
    plgpu.commit_smem()

    # The first layer. Its products start from the gathered terms, which load while `x` does.
    terms = partial(_sum_terms, arrays, indices)
    hidden: Iterable[Array]
    if x is None:
        hidden = (_swish(terms(column)) for column in range(0, WIDTH, STRIP))
    else:
        plgpu.copy_gmem_to_smem(x.at[rows], tile, loaded)
        start = _half(terms, 0)
        plgpu.barrier_wait(loaded)
        left = registers.round_now(_swish, ring.multiply(tile, next(products), start))
        right = ring.multiply(tile, next(products), _half(terms, HALF))
        hidden = chain(registers.split(left), map(_swish, registers.split(right)))
        plgpu.commit_smem()  # every warp has finished reading `x`
    for place, strip in enumerate(hidden):
        registers.store(tile, place * STRIP, strip.astype(BF16))
    plgpu.commit_smem()
    _prefetch(arrays, number + 2 * lax.axis_size("core"))

    # The second layer. It is centred, so LayerNorm needs only the sum of squares.
    strips: list[Array] = []
    squares: Array | float = 0.0
    for column in range(0, len(weights.b1), HALF):
        bias = _half(partial(registers.broadcast, weights.b1), column)
        half = ring.multiply(tile, next(products), bias)
        squares += jnp.sum(half * half, axis=1)
        is_last = column + HALF == len(weights.b1)
        strips += registers.split(
            half.astype(BF16) if is_last else registers.round_now(_same, half)
        )
    plgpu.commit_smem()  # every warp has finished reading the hidden layer
    filled = None if groups is None else _per_row(_load(groups.filled, number))
    for place, strip in reversed(list(enumerate(strips))):
        if weights.scale is not None:
            strip *= _per_row(lax.rsqrt(squares * (1 / WIDTH) + EPSILON))
            strip *= registers.gather(weights.scale, None, place * STRIP)
            strip += registers.gather(weights.offset, None, place * STRIP)
        registers.store(tile, place * STRIP, strip if filled is None else strip * filled)
    plgpu.commit_smem()

    # Each row is added to the residual once, so the result is the same on every run.
    if arrays.residual is not None:
        plgpu.copy_smem_to_gmem(tile, arrays.residual.at[rows], reduction_op="add")
    if arrays.out is not None:
        _write(tile, arrays.out, number)
    if groups is not None:
        registers.sum_groups(tile, groups.slots, arrays.sums, number * (TILE // groups.slots))


def _sum_terms(arrays: Arrays, indices: list[Array], column: int) -> Array:
    """A strip of the bias plus the terms. The last two are added in bfloat16, which is cheaper."""
    tables = (term.table for term in arrays.terms)
    parts = [registers.gather(*pair, column) for pair in zip(tables, indices, strict=True)]
    if len(parts) > 1:
        parts[-2:] = [parts[-2] + parts[-1]]
    parts = [registers.widen(part) for part in parts]
    if arrays.weights.b0 is not None:
        parts.append(registers.broadcast(arrays.weights.b0, column))
    return reduce(jnp.add, parts)


def _swish(halved: Array) -> Array:
    return halved + halved * jnp.tanh(halved)


def _same(half: Array) -> Array:
    return half


def _half(strip_at: Callable[[int], Array], first: int) -> Array:
    return registers.join([strip_at(column) for column in range(first, first + HALF, STRIP)])


def _load(values: Ref, number: Array) -> Array:
    """A value for each row of a tile."""
    mine = values.at[pl.ds(number * TILE, TILE)]
    return plgpu.load(mine, layout=PER_ROW, optimized=False)  # type: ignore[call-arg]


def _per_row(values: Array) -> Array:
    """A strip that has each row's value in all its columns."""
    return plgpu.layout_cast(lax.broadcast_in_dim(values.astype(BF16), (TILE, STRIP), [0]), PRODUCT)


def _row_indices(term: Term, number: Array) -> Array:
    if term.rows is not None:
        return _load(term.rows, number)
    counting = plgpu.broadcasted_iota(jnp.int32, (TILE, 8), 0, layout=PRODUCT)
    return number * TILE + jnp.max(counting, axis=1)


def _prefetch(arrays: Arrays, number: Array) -> None:
    """Start a later tile's own rows on their way to the cache."""
    own: list[Ref] = [term.table for term in arrays.terms if term.rows is None]
    for array in own if arrays.x is None else [arrays.x, *own]:
        rows = pl.ds(jnp.minimum(number * TILE, len(array) - TILE), TILE)
        for column in range(0, WIDTH, HALF):
            plgpu.async_prefetch(array.at[rows, pl.ds(column, HALF)])


def _write(tile: Ref, out: Ref, number: Array) -> None:
    """A copy reads adjacent shared memory, which for half of the columns is 8 rows at a time."""
    band = TILE if out.shape[1] == WIDTH else 8
    for row in range(0, TILE, band):
        part = tile.at[pl.ds(row, band), pl.ds(0, out.shape[1])]
        plgpu.copy_smem_to_gmem(part, out.at[pl.ds(number * TILE + row, band)])
