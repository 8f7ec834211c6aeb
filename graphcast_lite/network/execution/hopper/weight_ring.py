"""The weights' way through shared memory, which has room for three pieces of them at a time.

One warpgroup copies piece after piece into a ring of stages. Two others multiply their tiles by
each piece, and give its stage back. All three count the pieces, and so agree on the stage.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax.experimental.pallas as pl
import jax.experimental.pallas.mosaic_gpu as plgpu
from jax import Array, lax

from graphcast_lite.network.execution.hopper.operands import HALF, WIDTH
from graphcast_lite.network.execution.hopper.registers import BF16, DEPTH, SWIZZLED, Ref, opaque

STAGES = 3
PIECES = WIDTH // DEPTH  # of one product, which gives HALF columns


class WeightRing(NamedTuple):
    stages: Ref
    full: Ref  # a barrier for each stage: its piece has arrived
    free: Ref  # another: both warpgroups have used it

    @classmethod
    def allocate(cls) -> "WeightRing":
        """The ring's scratch memory, for `plgpu.kernel`."""
        return cls(
            plgpu.SMEM((STAGES, DEPTH, HALF), BF16, transforms=SWIZZLED),
            plgpu.Barrier(num_barriers=STAGES),
            plgpu.Barrier(num_arrivals=2, num_barriers=STAGES),
        )

    def fill(self, products: Sequence[tuple[Ref, int]], turns: Array) -> None:
        """Send the pieces of each `(matrix, first column)`, `turns` times over."""

        def send(turn: Array, product: int, piece: Array) -> None:
            matrix, column = products[product]
            count = (turn * len(products) + product) * PIECES + piece
            stage = lax.rem(count, STAGES)
            pl.when(count >= STAGES)(lambda: plgpu.barrier_wait(self.free.at[stage]))
            source = matrix.at[pl.ds(piece * DEPTH, DEPTH), pl.ds(column, HALF)]
            plgpu.copy_gmem_to_smem(source, self.stages.at[stage], self.full.at[stage])

        @pl.loop(0, turns)
        def _(turn: Array) -> None:
            for product in range(len(products)):
                pl.loop(0, opaque(PIECES))(partial(send, turn, product))

        for stage in range(STAGES):  # no barrier may be left with an arrival that nobody awaited
            plgpu.barrier_wait(self.free.at[stage])

    def multiply(self, tile: Ref, product: Array, start: Array) -> Array:
        """`start + tile @ weights`, for the product with this number, counted over all turns."""

        def accumulate(total: Ref) -> None:
            @pl.loop(0, opaque(PIECES))
            def _(piece: Array) -> None:
                stage = lax.rem(product * PIECES + piece, STAGES)
                columns = pl.ds(pl.multiple_of(piece * DEPTH, DEPTH), DEPTH)
                plgpu.barrier_wait(self.full.at[stage])
                plgpu.wgmma(total, tile.at[:, columns], self.stages.at[stage])
                plgpu.wgmma_wait(0)
                plgpu.barrier_arrive(self.free.at[stage])

        return pl.run_state(accumulate)(plgpu.ACC.init(start))
