"""Moving a tile's numbers into and out of registers, below the level of Pallas.

A product's result is spread over a warpgroup's 128 threads. Of every block of 8 columns, a thread
holds two adjacent ones, from `2 * (thread % 4)`, in two rows: `16 * (thread // 32) +
thread % 32 // 4`, and the row 8 below. So its registers are an array `[block, upper or lower row]`
of pairs. The helpers work on *strips* of 32 columns, so that few values are alive at once.

In shared memory, a tile is `[band of 8 rows, DEPTH columns, row, column]`, and the column is
*swizzled*: xor 8 times the row, which spreads a band's rows over the memory's banks.

Pallas's own loads and stores keep an address for each register, which leaves too few registers.
The tests run the assembly of these helpers beside Pallas's own, and compare every number.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.experimental.mosaic.gpu as mgpu
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, llvm, vector

from graphcast_lite.network.execution.hopper.operands import HALF, TILE, WIDTH

Ref = Any  # to global or shared memory, or to barriers
STRIP, DEPTH = 32, 64
BF16, F32 = jnp.bfloat16, jnp.float32
PRODUCT, PER_ROW = plgpu.Layout.WGMMA, plgpu.Layout.WGMMA.reduce(1)
SWIZZLED = (plgpu.TilingTransform((8, DEPTH)), plgpu.SwizzleTransform(2 * DEPTH))
_NO_WRITES: dict[str, Any] = {"write": False} if jax.__version_info__ >= (0, 12) else {}
READ_ONLY = plgpu.RefType(**_NO_WRITES)


def opaque(number: int) -> Array:
    """`number`, hidden from the compiler and the assembler: a loop to it is not unrolled."""
    return number + (lax.optimization_barrier(lax.axis_index("core")) >> 24)


def round_now(function: Callable[[Array], Array], half: Array) -> Array:
    """`function(half)` in bfloat16, which frees half of its registers for the next product.

    It is in a branch that is always taken, or the assembler would put it off and spill.
    """
    return lax.cond(
        opaque(0) == 0,
        lambda: lax.optimization_barrier(function(half).astype(BF16)),
        lambda: plgpu.layout_cast(jnp.zeros((TILE, HALF), BF16), PRODUCT),
    )


def split(half: Array) -> list[Array]:
    """The strips of half a tile."""
    return [half[:, column : column + STRIP] for column in range(0, HALF, STRIP)]


def join(strips: Sequence[Array]) -> Array:
    """Undo `split`."""

    @plgpu.inline_mgpu(arg_types=(PRODUCT,) * len(strips), return_type=_result(F32, HALF))
    def rename(_: Any, *strips: mgpu.FragmentedArray) -> mgpu.FragmentedArray:
        return _array([pair for strip in strips for pair in strip.registers.flat])

    return rename(*strips)


def widen(strip: Array) -> Array:
    """`strip.astype(float32)`, in one instruction for each number."""

    @plgpu.inline_mgpu(arg_types=(PRODUCT,), return_type=_result(F32))
    def convert(_: Any, strip: mgpu.FragmentedArray) -> mgpu.FragmentedArray:
        # The copy keeps the compiler from turning this back into its own, slower conversion.
        words: list[Any] = [
            llvm.inline_asm(_i32(), [word], "mov.b32 $0, $1;", "=r,r") for word in _words(strip)
        ]
        return _array([_two_floats(word) for word in words])

    return convert(strip)


def gather(table: Ref, rows: Array | None, column: int) -> Array:
    """A strip of `table[rows]`, by default of row 0. The table's columns are in THREAD_ORDER."""

    @plgpu.inline_mgpu(arg_types=(READ_ONLY, PER_ROW), return_type=_result(BF16))
    def load(_: Any, table: ir.Value, rows: mgpu.FragmentedArray) -> mgpu.FragmentedArray:
        starts = (_row(table, row) for row in _words(rows))
        places = [_at(_at(start, _thread() % 4 * 8), column) for start in starts]
        sides = [llvm.load(_vector(4, _i32()), at, alignment=16, invariant=True) for at in places]
        words = [_element(side, block) for block in range(4) for side in sides]
        return _array([mgpu.utils.bitcast(word, _vector(2, ir.BF16Type.get())) for word in words])

    zeros = plgpu.layout_cast(jnp.zeros(TILE, jnp.int32), PER_ROW)
    return load(table, zeros if rows is None else rows)


def broadcast(bias: Ref, column: int) -> Array:
    """A strip that has the float32 `bias[column:]` in every row."""

    @plgpu.inline_mgpu(arg_types=(READ_ONLY,), return_type=_result(F32))
    def load(_: Any, bias: ir.Value) -> mgpu.FragmentedArray:
        start = _at(_global(bias), _thread() % 4 * 2, ir.F32Type)
        places = [_at(start, column + 8 * block, ir.F32Type) for block in range(4)]
        # These loads are not marked invariant, or they would all be moved ahead, and spilled.
        pairs = [llvm.load(_vector(2, ir.F32Type.get()), at, alignment=8) for at in places]
        return _array([pair for pair in pairs for _side in range(2)])

    return load(bias)


def store(tile: Ref, column: int, strip: Array) -> None:
    """`tile[:, column : column + STRIP] = strip`."""

    @plgpu.inline_mgpu(arg_types=(plgpu.RefType(SWIZZLED), PRODUCT))
    def write(_: Any, tile: ir.Value, strip: mgpu.FragmentedArray) -> None:
        # One stmatrix stores a warp's 16 rows of two blocks. Each thread gives the address of one
        # row of one block: 8 threads each for the upper and lower band of each block in turn.
        thread, words = _thread(), _words(strip)
        band, row, block = thread // 32 * 2 + thread // 8 % 2, thread % 8, thread // 16 % 2
        start, swizzle = band * (8 * WIDTH) + row * DEPTH, (row ^ block) * 8
        base = llvm.ptrtoint(_i32(), mgpu.utils.memref_ptr(tile))
        for piece in range(2):
            outer, inner = divmod(column + 16 * piece, DEPTH)
            address = arith.addi(base, _value((start + (swizzle ^ inner)) * 2))
            place = f"[$0+{outer * 8 * DEPTH * 2}]"
            text = f"stmatrix.sync.aligned.m8n8.x4.shared.b16 {place}, {{$1,$2,$3,$4}};"
            operands = [address, *words[4 * piece : 4 * piece + 4]]
            llvm.inline_asm(None, operands, text, "r,r,r,r,r,~{memory}", has_side_effects=True)

    write(tile, strip)


def sum_groups(tile: Ref, slots: int, sums: Ref, first: Array) -> None:
    """Add up every `slots` rows of the tile, into `sums[first:]` as far as that goes."""

    @plgpu.inline_mgpu(arg_types=(plgpu.RefType(SWIZZLED), plgpu.RefType(), plgpu.Layout.WG_SPLAT))
    def add(_: Any, tile: ir.Value, sums: ir.Value, first: mgpu.FragmentedArray) -> None:
        column = _thread() * 4  # each thread takes four
        start = _at(mgpu.utils.memref_ptr(tile), column // DEPTH * (8 * DEPTH))
        out = _at(_row(sums, _value(first)), column)
        for group in range(TILE // slots):
            total: Any = None
            for band, row in (divmod(group * slots + slot, 8) for slot in range(slots)):
                place = _at(
                    _at(start, (column % DEPTH) ^ (8 * row)), band * 8 * WIDTH + row * DEPTH
                )
                words = llvm.load(_vector(2, _i32()), place, alignment=8)
                four = mgpu.utils.vector_concat([_two_floats(_element(words, i)) for i in (0, 1)])
                total = four if total is None else arith.addf(total, four)
            rounded = arith.truncf(_vector(4, ir.BF16Type.get()), total)
            words = vector.bitcast(_vector(2, _i32()), rounded)
            inside = _value(first < ir.MemRefType(sums.type).shape[0] - group)
            text = f"@$0 st.global.v2.b32 [$1+{group * WIDTH * 2}], {{$2,$3}};"
            operands = [inside, out, _element(words, 0), _element(words, 1)]
            llvm.inline_asm(None, operands, text, "b,l,r,r", has_side_effects=True)

    add(tile, sums, first)


def _result(dtype: Any, columns: int = STRIP) -> plgpu.ShapeDtypeStruct:
    return plgpu.ShapeDtypeStruct((TILE, columns), dtype, layout=PRODUCT)


def _array(pairs: Sequence[ir.Value]) -> mgpu.FragmentedArray:
    """An array from each thread's registers, in the order `[block, upper or lower row]`."""
    registers = np.empty(mgpu.WGMMA_LAYOUT.registers_shape((TILE, 4 * len(pairs))), object)
    for index, pair in enumerate(pairs):
        registers.flat[index] = pair
    return mgpu.FragmentedArray(_registers=registers, _layout=mgpu.WGMMA_LAYOUT, _is_signed=None)


def _words(array: mgpu.FragmentedArray) -> list[ir.Value]:
    return [mgpu.utils.bitcast(register, _i32()) for register in array.registers.flat]


def _two_floats(word: ir.Value) -> ir.Value:
    """A bfloat16 number is the upper half of a float32 one."""
    halves = arith.shli(word, mgpu.c(16, _i32())), arith.andi(word, mgpu.c(-(2**16), _i32()))
    floats = [arith.bitcast(ir.F32Type.get(), half) for half in halves]
    return vector.from_elements(_vector(2, ir.F32Type.get()), floats)


def _thread() -> mgpu.FragmentedArray:
    """The thread's number in its warpgroup, as a scalar that has Python's operators."""
    return mgpu.FragmentedArray.splat(mgpu.utils.thread_idx(), (), is_signed=False) % 128


def _value(scalar: mgpu.FragmentedArray) -> ir.Value:
    return scalar.registers.item()


def _global(ref: ir.Value) -> ir.Value:
    return llvm.addrspacecast(ir.Type.parse("!llvm.ptr<1>"), mgpu.utils.memref_ptr(ref))


def _row(ref: ir.Value, row: ir.Value) -> ir.Value:
    """A pointer to a row. The offset has 64 bits, because an array may be larger than 4 GiB."""
    i64 = ir.IntegerType.get_signless(64)
    offset = arith.muli(arith.extui(i64, row), mgpu.c(ir.MemRefType(ref.type).shape[1], i64))
    return mgpu.utils.getelementptr(_global(ref), [offset], ir.BF16Type.get())


def _at(pointer: ir.Value, offset: int | mgpu.FragmentedArray, kind: Any = ir.BF16Type) -> ir.Value:
    """`pointer`, moved on by `offset` numbers."""
    steps = offset if isinstance(offset, int) else _value(offset)
    return mgpu.utils.getelementptr(pointer, [steps], kind.get())


def _element(words: ir.Value, index: int) -> ir.Value:
    return llvm.extractelement(words, mgpu.c(index, _i32()))


def _vector(length: int, kind: ir.Type) -> ir.Type:
    return ir.VectorType.get((length,), kind)


def _i32() -> ir.Type:
    return ir.IntegerType.get_signless(32)
