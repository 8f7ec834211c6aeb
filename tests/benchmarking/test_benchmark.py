"""The benchmark with real child processes: on a stand-in card, and on this CPU."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import psutil
import pytest

from graphcast_lite import GraphCastError
from graphcast_lite.benchmarking import device_report, kernel_check
from graphcast_lite.benchmarking.device_report import DeviceReport, benchmark
from graphcast_lite.benchmarking.sizes import Size
from graphcast_lite.network import Architecture
from graphcast_lite.network.execution.hopper import fused
from graphcast_lite.network.execution.hopper.uses import USES
from graphcast_lite.runtime.kernel_record import read_record
from tests.benchmarking import stand_in_cases

CARD = DeviceReport(**stand_in_cases.device())


@pytest.fixture
def card(monkeypatch, tmp_path):
    """Call it with what is to go wrong."""
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(jax, "__version_info__", (0, 12, 2))
    monkeypatch.setattr(device_report, "CASES", stand_in_cases.__name__)
    return lambda fault: monkeypatch.setenv("FAULT", fault)


def test_the_command_checks_the_kernel_and_prints_a_table(card, command):
    card("gradient refuses")
    status, printed = command("benchmark")
    assert status == 0
    assert read_record(CARD).objection is None
    assert "took 30.0 ms for a step against 50.0 ms" in printed
    assert re.search(r"^step +30.0 ms +8.0 GiB$", printed, re.M)
    assert re.search(r"^10-day forecast +2.5 min +8.0 GiB  extrapolated", printed, re.M)
    assert re.search(r"^gradient +not run. This needs 9 GiB. Use a higher --memory.", printed, re.M)


@pytest.mark.parametrize(
    ("fault", "objection"),
    [
        ("uses hangs", "did not finish within 0.5 s"),
        ("uses aborts", "it crashed (Terminated"),
        ("uses differs", "differed"),
        ("step raises", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("step varies", "run to run"),
        ("step slower", "no faster"),
    ],
)
def test_a_failed_check_is_recorded(fault, objection, card, monkeypatch):
    card(fault)
    if "hangs" in fault:
        monkeypatch.setitem(device_report.KERNEL_LIMITS, "kernel_uses", 0.5)
    before = psutil.Process().children()
    record = device_report.check_kernel(CARD)
    assert objection in record.objection
    assert read_record(CARD) == record
    assert psutil.Process().children() == before


def test_the_times_survive_a_case_that_runs_out_of_memory(card):
    card("gradient exhausts")
    result = benchmark()
    assert (result.step.seconds, result.gradient.seconds) == (0.03, None)
    assert "ran out of memory" in result.gradient.note


def test_mistakes_are_named(card):
    for keywords in ({"size": "huge"}, {"precision": "float16"}, {"memory": "plenty"}):
        with pytest.raises(GraphCastError, match=next(iter(keywords.values()))):
            benchmark(**keywords)
    card("device raises")
    with pytest.raises(GraphCastError, match="JAX cannot start"):
        benchmark()


def spoil(monkeypatch, change):
    """Put a faulty kernel in the twin's place: `change` gets the first row of each result."""
    twin = fused.plain_mlp

    def faulty(*operands):
        return jax.tree.map(lambda x: x.at[0].set(change(x[0])), twin(*operands))

    monkeypatch.setattr(fused, "plain_mlp", faulty)
    jax.clear_caches()


def test_the_check_of_the_uses_notices_one_wrong_row_and_one_changing_bit(monkeypatch):
    monkeypatch.setattr(kernel_check, "USES", {"mesh edges": USES["mesh edges"]})
    monkeypatch.setattr(kernel_check, "RARER_USES", {})

    def verdict():
        record = kernel_check.check_uses(128)
        return record.matched, record.repeated

    assert verdict() == (True, True)
    with monkeypatch.context() as patch:
        spoil(patch, jnp.flip)
        assert verdict() == (False, True)

    runs = iter(range(1000))

    def now_and_then(row):
        wrong = jax.experimental.io_callback(lambda: next(runs) == 10, jnp.bool(False))
        return row.at[0].multiply(jnp.where(wrong, 1.02, 1).astype(row.dtype))

    spoil(monkeypatch, now_and_then)
    assert verdict() == (True, False)


@pytest.mark.slow
def test_the_check_of_a_step_passes_the_twin_and_fails_a_wrong_point(monkeypatch):
    size = Size(10, (500, 850), Architecture(mesh_size=1, gnn_msg_steps=2))
    record = kernel_check.check_step(size)
    assert record.matched and record.repeated
    assert min(record.kernel_seconds, record.xla_seconds) > 0
    spoil(monkeypatch, lambda row: jnp.flip(row) if len(row) < 512 else row)
    assert not kernel_check.check_step(size).matched


@pytest.mark.slow
def test_this_machine_gets_its_times_and_memory():
    result = benchmark("laptop")
    for timing in (result.step, result.ten_days, result.gradient):
        assert timing.seconds > 0
        assert timing.peak_bytes > 2**20
    assert result.device.endswith("with XLA") or result.kernel
