"""Every use of the kernel: its twin against float32, and the kernel compiled and interpreted."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.h100 import h100_with, shapes_on
from graphcast_lite.network.execution.hopper.lowered import remembered_mlp
from graphcast_lite.network.execution.hopper.operands import THREAD_ORDER
from graphcast_lite.network.execution.hopper.twin import plain_mlp
from graphcast_lite.network.execution.hopper.uses import USES
from tests.network.hopper.cardless import assemble, needs_cuda_compiler

every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


def exactly(use, operands):
    """The MLP as a textbook has it, in NumPy and float64."""
    weights, x, terms, groups = jax.tree.map(np.float64, operands)
    halved = sum(t if rows is None else t[rows.astype(int)] for t, rows in terms)
    halved = halved[:, np.argsort(THREAD_ORDER)] if terms else weights.b0
    z = 2 * (halved + (x @ weights.w0 if use.x else 0))
    out = z / (1 + np.exp(-z)) @ weights.w1 + weights.b1
    if not use.outputs:
        scale, offset = (v[0, np.argsort(THREAD_ORDER)] for v in (weights.scale, weights.offset))
        out = out / np.sqrt(np.mean(out**2, axis=1, keepdims=True) + 1e-5) * scale + offset
    if not use.slots:
        return x + out if use.residual else out, None
    out *= groups.filled[:, None]
    tile, place = np.divmod(np.arange(groups.count), 64 // use.slots)
    sums = sum(out[64 * tile + use.slots * place + slot] for slot in range(use.slots))
    return x + out if use.residual else None, sums


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours is None) == (theirs is None)
        if theirs is not None:
            errors = np.linalg.norm(np.float64(ours) - theirs, axis=1)
            assert (errors <= 0.01 * np.linalg.norm(theirs, axis=1)).all()


@every_use
def test_the_twin_is_the_mlp(use):
    operands = use.operands(128)
    assert_close(jax.jit(partial(use.run, plain_mlp))(operands), exactly(use, operands))


@pytest.mark.slow
@needs_cuda_compiler
@every_use
def test_it_compiles_for_an_h100_with_next_to_no_spills(use):
    from graphcast_lite.network.execution.hopper import launch

    shapes = jax.eval_shape(partial(use.operands, 128))
    shapes = jax.tree.map(  # as many rows as the largest use has, which fill more than 2 GiB
        lambda a: a.update(shape=(3_163_904, *a.shape[1:])) if len(a) == 128 else a, shapes
    )
    _, report = assemble(partial(use.run, launch.fused_mlp), shapes)
    # Of a thread's 232 registers, a few go to the stack. A spilled array takes hundreds of bytes.
    most = 32 if jax.__version_info__ >= (0, 12) else 64
    assert int(re.search(r"(\d+) bytes stack frame", report)[1]) <= most
    assert "serialized" not in report
    # With fewer, the warpgroups that ask for more registers would wait for ever.
    used = int(re.search(r"Used (\d+) registers", report)[1])
    assert 3 * used == launch.STREAMING_REGISTERS + 2 * launch.COMPUTING_REGISTERS


@pytest.mark.slow
@needs_cuda_compiler
def test_a_lowered_use_comes_back_from_disk_unless_it_is_damaged(tmp_path, monkeypatch, request):
    from graphcast_lite.network.execution.hopper import launch

    before = jax.config.jax_compilation_cache_dir
    request.addfinalizer(partial(jax.config.update, "jax_compilation_cache_dir", before))
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    use = USES["grid nodes"]

    def lower(rows=128):
        shapes = shapes_on(h100_with(), use.operands(rows))
        return jax.jit(lambda operands: use.run(remembered_mlp, operands)).lower(shapes).as_text()

    first = lower()
    assert "mosaic_gpu" in first and "output_operand_alias" in first
    monkeypatch.setattr(launch, "fused_mlp", lambda *_: pytest.fail("lowered again"))
    assert lower() == first
    with pytest.raises(pytest.fail.Exception):
        lower(256)
    (file,) = tmp_path.glob("kernel-*")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(pytest.fail.Exception):
        lower()


@pytest.fixture
def interpreted(monkeypatch):
    """The kernel in Pallas's interpreter, with plain code for what test_registers.py covers."""
    import jax.experimental.pallas as pl
    import jax.experimental.pallas.mosaic_gpu as plgpu

    from graphcast_lite.network.execution.hopper import launch, registers, weight_ring

    def gather(table, rows, column):
        strip = table[:, pl.ds(column, 32)][jnp.zeros(64, int) if rows is None else rows]
        return strip.reshape(64, 4, 4, 2).swapaxes(1, 2).reshape(64, 32)

    def store(tile, column, strip):
        tile[:, pl.ds(column, 32)] = strip

    def sum_groups(tile, slots, sums, first):
        grouped = tile[...][: 64 // slots * slots].reshape(-1, slots, 512)
        totals = grouped.sum(axis=1, dtype=jnp.float32).astype(sums.dtype)
        whole, rest = divmod(len(sums), len(totals))

        @pl.when(first < whole * len(totals))
        def _():
            sums[pl.ds(first, len(totals))] = totals

        @pl.when(first == whole * len(totals))
        def _():
            sums[pl.ds(first, rest)] = totals[:rest]

    def copy_or_add(source, target, reduction_op=None, copy=plgpu.copy_smem_to_gmem):
        if reduction_op:  # which the interpreter lacks
            target[...] += source[...]
        else:
            copy(source, target)

    stand_ins = {
        "gather": gather,
        "store": store,
        "sum_groups": sum_groups,
        "broadcast": lambda bias, column: jnp.broadcast_to(bias[pl.ds(column, 32)], (64, 32)),
        "join": partial(jnp.concatenate, axis=1),
        "widen": lambda strip: strip.astype(jnp.float32),
        "round_now": lambda function, half: function(half).astype(jnp.bfloat16),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(registers, name, function)
    monkeypatch.setattr(weight_ring, "opaque", lambda number: number)
    monkeypatch.setattr(plgpu, "async_prefetch", lambda ref: None)
    monkeypatch.setattr(plgpu, "copy_smem_to_gmem", copy_or_add)
    settings = plgpu.InterpretGPUParams(detect_races=True)
    monkeypatch.setattr(plgpu, "kernel", partial(plgpu.kernel, interpret=settings))
    return launch.fused_mlp


def races_found():
    from jax._src.pallas.mosaic_gpu.interpret import gpu_callbacks

    return gpu_callbacks.get_races().races_found


needs_interpreter = pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="needs jax 0.12")


@pytest.mark.slow
@needs_interpreter
@every_use
def test_the_interpreter_gives_the_mlp_and_finds_no_race(use, interpreted):
    operands = use.operands(3 * 128)  # one block takes two turns, and the other one
    found = jax.jit(partial(use.run, partial(interpreted, cores=2)))(operands)
    assert_close(found, exactly(use, operands))
    assert not races_found()
