import jax
import jax.numpy as jnp
import numpy as np
import pytest

from graphcast_lite import GraphCastError
from graphcast_lite.geometry.layout import Segments, tabulate
from graphcast_lite.network import Schedule
from graphcast_lite.network.execution.chunks import Deferred, Gathered, map_chunks

RANDOM = np.random.default_rng(0)
# Small whole numbers, so that bfloat16 is exact.
A, B = jnp.asarray(RANDOM.integers(4, size=(2, 60, 3)), jnp.bfloat16)
ROWS = RANDOM.integers(20, size=(5, 12), dtype=np.int32)


@pytest.mark.parametrize("cpu", [True, False])
@pytest.mark.parametrize("gradient", [True, False])
def test_chunks_change_nothing_and_spare_the_input(gradient, cpu):
    def function(a, b):
        return a + b, a[:, :1]

    schedule = Schedule(gradient=gradient, cpu=cpu)
    found = jax.jit(lambda a, b: (*map_chunks(schedule, function, 5, a, b), a))(A, B)
    jax.tree.map(np.testing.assert_array_equal, found, (*function(A, B), A))


@pytest.mark.parametrize(
    ("schedule", "rows"),
    [
        (Schedule(cpu=True), Segments(ROWS)),
        (Schedule(), tabulate(ROWS, 60)),
        (Schedule(gradient=False), Segments(ROWS)),
    ],
)
def test_the_gradient_through_chunks_is_exact(schedule, rows):
    def chunked(a, b):
        inputs = a, Deferred(jnp.add, (a, Gathered(b, rows)))
        return map_chunks(schedule, jnp.multiply, 5, *inputs)

    def gradient(function):
        return jax.jit(lambda a, b: jax.vjp(function, a, b)[1](B))(A, B)

    expected = gradient(lambda a, b: a * (a + b[ROWS.ravel()]))
    jax.tree.map(np.testing.assert_array_equal, gradient(chunked), expected)


def test_a_schedule_that_would_give_a_wrong_gradient_refuses():
    schedule = Schedule(gradient=False, cpu=True)
    with pytest.raises(GraphCastError, match="gradient=False cannot be differentiated"):
        jax.grad(lambda a: map_chunks(schedule, jnp.square, 5, a).sum())(A)


@pytest.mark.parametrize("offload", [False, True])
def test_recomputed_steps_have_the_same_gradient(offload):
    schedule = Schedule(recompute_steps=True, offload_steps=offload)

    def last(x):
        return schedule.scan_steps(lambda x, n: (x * x, x * x), x, 3)[-1]

    assert jax.jit(jax.grad(last))(1.5) == 8 * 1.5**7
