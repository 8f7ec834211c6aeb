"""Starting the kernel. One block of three warpgroups stays on each of the card's multiprocessors.

One warpgroup streams the weights. The other two take a tile each, turn after turn.
"""

from functools import partial
from typing import Any

import jax
import jax.experimental.pallas as pl
import jax.experimental.pallas.mosaic_gpu as plgpu
from jax import lax
from jaxtyping import Array, BFloat16

from graphcast_lite.network.execution.hopper.kernel import Arrays, update_tile
from graphcast_lite.network.execution.hopper.operands import (
    ROW_MULTIPLE,
    TILE,
    WIDTH,
    Groups,
    Results,
    Term,
    Weights,
)
from graphcast_lite.network.execution.hopper.registers import BF16, SWIZZLED, Ref
from graphcast_lite.network.execution.hopper.weight_ring import WeightRing

# For each thread. A block starts with 3 x 168, and the warpgroups then share those out unevenly.
STREAMING_REGISTERS, COMPUTING_REGISTERS = 40, 232


def fused_mlp(
    weights: Weights,
    x: BFloat16[Array, "rows 512"] | None,
    terms: tuple[Term, ...] = (),
    residual: BFloat16[Array, "rows 512"] | None = None,
    groups: Groups | None = None,
    cores: int = 132,
) -> Results:
    """`twin.plain_mlp`, as one kernel on `cores` multiprocessors. It has no gradient.

    The rows are a multiple of 128. The residual, which may be `x` itself, is updated in place.
    """
    heights = {len(term.table if term.rows is None else term.rows) for term in terms}
    filled = None if groups is None else groups.filled
    heights |= {len(array) for array in (x, residual, filled) if array is not None}
    rows = max(heights)
    if len(heights) > 1 or rows % ROW_MULTIPLE:
        raise ValueError(f"The operands have {heights} rows, not one multiple of {ROW_MULTIPLE}.")

    in_place = x is not None and x is residual
    target = None if residual is None else jax.new_ref(residual)
    operands, structure = jax.tree.flatten((weights, None if in_place else x, terms, groups))
    shapes = {}
    if groups is not None:
        shapes["sums"] = jax.ShapeDtypeStruct((groups.count, WIDTH), BF16)
    elif residual is None:
        shapes["out"] = jax.ShapeDtypeStruct((rows, len(weights.b1)), BF16)

    def block(*refs: Ref, **scratch: Any) -> None:
        weights, x, terms, groups = jax.tree.unflatten(structure, refs[: len(operands)])
        results = dict(zip(shapes, refs[len(operands) :], strict=True))
        x = target if in_place else x
        arrays = Arrays(weights, x, terms, groups, target, results.get("out"), results.get("sums"))
        _share_out(arrays, rows // ROW_MULTIPLE, **scratch)

    found = plgpu.kernel(
        block,
        out_type=list(shapes.values()),
        scratch_types={
            "tiles": plgpu.SMEM((2, TILE, WIDTH), BF16, transforms=SWIZZLED),
            "ring": WeightRing.allocate(),
            "loaded": plgpu.Barrier(num_barriers=2),
        },
        grid=(min(cores, rows // ROW_MULTIPLE),),
        grid_names=("core",),
        num_threads=3,
        thread_name="warpgroup",
        kernel_name=f"mlp_{rows}_rows_{len(terms)}_terms",
        compiler_params=plgpu.CompilerParams(
            approx_math=True,
            unsafe_no_auto_barriers=True,
            reduction_scratch_bytes=0,
            lowering_semantics=plgpu.LoweringSemantics.Lane,
        ),
    )(*operands)
    results = dict(zip(shapes, found, strict=True))
    return Results(
        results.get("out") if target is None else jax.freeze(target), results.get("sums")
    )


def _share_out(arrays: Arrays, pairs: int, tiles: Ref, ring: WeightRing, loaded: Ref) -> None:
    """Give each warpgroup its job. The blocks take the pairs of tiles in turn."""
    warpgroup, core, cores = (
        lax.axis_index("warpgroup"),
        lax.axis_index("core"),
        lax.axis_size("core"),
    )
    turns = lax.div(pairs - core + cores - 1, cores)

    def stream() -> None:
        plgpu.set_max_registers(STREAMING_REGISTERS, action="decrease")
        ring.fill(arrays.products, turns)

    def compute() -> None:
        plgpu.set_max_registers(COMPUTING_REGISTERS, action="increase")
        update = partial(update_tile, arrays, tiles.at[warpgroup], loaded.at[warpgroup], ring)
        pl.loop(0, turns)(lambda turn: update(turn, (turn * cores + core) * 2 + warpgroup))
        plgpu.wait_smem_to_gmem(0)

    lax.cond(warpgroup < 2, compute, stream)
