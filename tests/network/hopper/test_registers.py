"""The helpers with hand-made addresses, run as the assembly that a card would get.

Each kernel moves its numbers one way with a helper and the other way with Pallas's own code, so a
wrong idea of the registers' or the shared memory's layout cannot cancel out.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from graphcast_lite.network.execution.hopper.operands import THREAD_ORDER
from tests.network.hopper import ptx
from tests.network.hopper.cardless import assemble, needs_cuda_compiler

pytestmark = [pytest.mark.slow, needs_cuda_compiler]
RANDOM = np.random.default_rng(0)
TILES = RANDOM.standard_normal((2, 64, 512)).astype(jnp.bfloat16)


@pytest.fixture(autouse=True, scope="module")
def pallas():
    global plgpu, registers
    import jax.experimental.pallas.mosaic_gpu as plgpu

    from graphcast_lite.network.execution.hopper import registers


def run(body, out, *arrays):
    """`body(warpgroup, its tile, out, *arrays)` in two warpgroups."""

    def block(*refs):
        *arrays, out, tiles = refs
        for number, array in enumerate([*arrays, out]):
            plgpu.inline_mgpu(arg_types=(registers.READ_ONLY,))(partial(label, number))(array)
        warpgroup = jax.lax.axis_index("warpgroup")
        body(warpgroup, tiles.at[warpgroup], out, *arrays)

    kernel = plgpu.kernel(
        block,
        out_type=jax.ShapeDtypeStruct(out.shape, out.dtype),
        scratch_types=[plgpu.SMEM(TILES.shape, TILES.dtype, transforms=registers.SWIZZLED)],
        num_threads=2,
        thread_name="warpgroup",
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )
    ptx.run(assemble(kernel, *arrays)[0], *arrays, out)
    return out


def label(number, _, ref):
    pointer = registers.mgpu.utils.memref_ptr(ref)
    registers.llvm.inline_asm(
        None, [pointer], f"// array {number}, $0;", "l", has_side_effects=True
    )


def load(ref, layout=None):
    return plgpu.load(ref, layout=layout or registers.PRODUCT, optimized=False)


def test_gathered_rows_and_biases_arrive_in_a_products_layout():
    table, bias = TILES.reshape(128, 512), RANDOM.standard_normal(512, np.float32)
    rows = RANDOM.permutation(128).astype(np.int32).reshape(2, 64)

    def body(warpgroup, _, out, table, rows, bias):
        mine = load(rows.at[warpgroup], registers.PER_ROW)

        def strip(column):
            gathered, first = (registers.gather(table, which, column) for which in (mine, None))
            total = registers.widen(gathered) + registers.widen(first)
            return total + registers.broadcast(bias, column)

        for half in (0, 256):
            strips = [strip(column) for column in range(half, half + 256, 32)]
            out[warpgroup, :, half : half + 256] = registers.join(strips)

    stored = np.ascontiguousarray(table[:, THREAD_ORDER])
    found = run(body, np.zeros(TILES.shape, np.float32), stored, rows, bias)
    np.testing.assert_array_equal(found, np.float32(table[rows]) + np.float32(table[0]) + bias)


def test_stored_strips_are_where_pallas_reads_them():
    def body(warpgroup, tile, out, values):
        for half in (0, 256):
            mine = load(values.at[warpgroup, :, half : half + 256])
            for place, strip in enumerate(registers.split(mine)):
                registers.store(tile, half + 32 * place, strip)
        out[warpgroup] = plgpu.load(tile, layout=registers.PRODUCT).astype(jnp.float32)

    found = run(body, np.zeros(TILES.shape, np.float32), TILES)
    np.testing.assert_array_equal(found, np.float32(TILES))


@pytest.mark.parametrize("slots", [3, 5, 6, 8])
def test_groups_are_summed_up_to_the_end_of_the_result(slots):
    groups = 64 // slots

    def body(warpgroup, tile, out, values):
        tile[...] = load(values.at[warpgroup])
        registers.sum_groups(tile, slots, out, warpgroup * groups)

    found = run(body, np.zeros((2 * groups - 3, 512), jnp.bfloat16), TILES)
    expected = np.float32(TILES[:, : groups * slots]).reshape(-1, slots, 512).sum(axis=1)
    np.testing.assert_array_equal(found, expected[:-3].astype(jnp.bfloat16))
