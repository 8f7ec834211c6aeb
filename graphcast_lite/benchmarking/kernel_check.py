"""Running the fused kernel beside XLA, on the device that JAX uses.

A race would spoil a few rows, now and then. So the worst row counts, and every run is repeated.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from graphcast_lite.benchmarking.sizes import Size, random_model, random_weather
from graphcast_lite.benchmarking.timers import warm_seconds
from graphcast_lite.model import Model, Stepper
from graphcast_lite.network import Schedule
from graphcast_lite.network.execution.hopper.fused import FusedExecutor
from graphcast_lite.network.execution.hopper.operands import ROW_MULTIPLE
from graphcast_lite.network.execution.hopper.twin import plain_mlp
from graphcast_lite.network.execution.hopper.uses import RARER_USES, USES
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.runtime.kernel_record import KernelRecord

ROWS = 300 * ROW_MULTIPLE  # two turns for some multiprocessors, and three for the others
RERUNS = 10
ROW_TOLERANCE = 0.02  # of a row's norm
# The RMS difference of two bfloat16 steps, in units of a typical change. Each of them may be 0.015
# from float32, and their errors are independent.
STEP_TOLERANCE = 0.015 * 2**0.5
POINT_TOLERANCE = 0.1  # the same at the worst grid point


def check_uses(rows: int = ROWS) -> KernelRecord:
    """Compare each use of the kernel with its twin, on random operands of so many rows."""
    kernel, matched, repeated = FusedExecutor(_schedule(kernel=True)).mlp, True, True
    for use in (USES | RARER_USES).values():
        operands = use.operands(rows)
        run = partial(jax.jit(partial(use.run, kernel)), operands)
        pairs = (
            jax.tree.leaves(run()),
            jax.tree.leaves(jax.jit(partial(use.run, plain_mlp))(operands)),
        )
        for found, expected in zip(*pairs, strict=True):
            found, expected = np.float32(found), np.float32(expected)
            error, size = (np.linalg.norm(x, axis=1) for x in (found - expected, expected))
            matched &= bool((error <= ROW_TOLERANCE * size).all())
        repeated &= _repeats(run)
    return KernelRecord(matched=matched, repeated=repeated)


def check_step(size: Size) -> KernelRecord:
    """Compare and time a whole step with and without the kernel, on a random model of this size."""
    model = random_model(size)
    start = model.to_arrays(random_weather(model), steps=1)
    plain, fused = (_step(model, _schedule(kernel), *start) for kernel in (False, True))
    typical = model.static_inputs(_schedule(kernel=True)).scales.output_stddev
    squares = jnp.mean(((fused() - plain()) / typical) ** 2, axis=0)
    return KernelRecord(
        matched=bool((squares.mean() < STEP_TOLERANCE**2) & (squares < POINT_TOLERANCE**2).all()),
        repeated=_repeats(fused),
        kernel_seconds=warm_seconds(fused, RERUNS),
        xla_seconds=warm_seconds(plain, RERUNS),
    )


def _schedule(kernel: bool) -> Schedule:
    return Schedule(gradient=False, kernel=kernel, cpu=jax.default_backend() == "cpu")


def _step(model: Model, schedule: Schedule, *start: PyTree) -> Callable[[], Array]:
    stepper = model.stepper(schedule)
    fixed, start = jax.device_put(((model.params, model.static_inputs(schedule)), start))
    embedded = jit(Stepper.embed, static_argnums=0)(stepper, *fixed)
    return partial(jit(Stepper.step, static_argnums=0), stepper, *fixed, *start, None, embedded)


def _repeats(run: Callable[[], PyTree]) -> bool:
    first = run()
    same = partial(jnp.array_equal, equal_nan=True)
    return all(jax.tree.all(jax.tree.map(same, first, run())) for _ in range(RERUNS))
