"""When the kernel may be used, and what a forecast says of it, on stand-in cards."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.network.execution.hopper import lowered
from graphcast_lite.runtime import kernel_record
from graphcast_lite.runtime.kernel_record import (
    KernelRecord,
    describe_path,
    may_use_kernel,
    record_path,
    write_record,
)
from graphcast_lite.runtime.memory import Job, choose_schedule


def card(kind, capability):
    return SimpleNamespace(platform="gpu", device_kind=kind, compute_capability=capability)


H100, H200, A100 = card("H100", "9.0"), card("H200", "9.0"), card("A100", "8.0")
PASSED = KernelRecord(matched=True, repeated=True, kernel_seconds=0.03, xla_seconds=0.05)


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path))
    monkeypatch.setattr(jax, "__version_info__", (0, 12, 2))
    monkeypatch.setattr(jax, "devices", lambda: [H100])


def says(device, suitable=True):
    return describe_path(device, Schedule(), suitable)


def test_an_unchecked_hopper_card_uses_xla_and_names_the_command():
    assert not may_use_kernel(H100)
    assert "run `graphcast-lite benchmark`" in says(H100)
    assert "benchmark" not in says(H100, suitable=False)
    assert says(A100) == "with XLA"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"failure": "it crashed"}, "it crashed"),
        ({"matched": False}, "differed"),
        ({"repeated": False}, "run to run"),
        ({"kernel_seconds": 0.05}, "no faster"),
    ],
)
def test_any_failure_replaces_a_pass(change, reason):
    write_record(H100, PASSED)
    assert may_use_kernel(H100)
    write_record(H100, PASSED.model_copy(update=change))
    assert not may_use_kernel(H100)
    assert reason in says(H100)


def test_a_pass_holds_for_one_card_one_jax_and_one_kernel(monkeypatch, tmp_path):
    write_record(H100, PASSED)
    assert not may_use_kernel(H200)
    edited = shutil.copytree(Path(lowered.__file__).parent, tmp_path / "edited")
    with (edited / "registers.py").open("a") as file:
        file.write(" ")
    monkeypatch.setattr(kernel_record, "kernel_version", lowered.kernel_version.__wrapped__)
    for owner, name, value in [
        (jax, "__version__", "0.12.99"),
        (jax, "__version_info__", (0, 10, 2)),
        (jax, "devices", lambda: [H100, A100]),
        (lowered, "__file__", str(edited / "lowered.py")),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            assert not may_use_kernel(H100), name
    assert may_use_kernel(H100)


@pytest.mark.parametrize("damaged", [b"", b"{}", b"[1]", b"\xff\x00", b'{"matched": tr'])
def test_a_damaged_record_is_no_pass(damaged):
    write_record(H100, PASSED)
    record_path(H100).write_bytes(damaged)
    assert not may_use_kernel(H100)


def test_the_memory_plan_takes_the_kernel_only_for_a_checked_whole_forecast():
    def plan(memory="70GB", precision="bfloat16", steps=0, **network):
        job = Job(Architecture(**network), precision, 36_000_000, 474, 227, 2, 721 * 1440, steps)
        return choose_schedule(job, H100, memory)

    assert not plan().kernel
    write_record(H100, PASSED)
    assert describe_path(H100, plan(), True) == "with the fused kernel"
    others = plan("6GB"), plan(precision="float32"), plan(steps=1), plan(latent_size=256)
    assert not any(schedule.kernel for schedule in others)
    assert "more memory" in describe_path(H100, others[0], True)
