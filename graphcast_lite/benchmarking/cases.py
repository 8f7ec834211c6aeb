"""The parts of the benchmark. Each runs in a process of its own, and returns what JSON can hold."""

from typing import Any

import jax

from graphcast_lite.benchmarking import kernel_check, timers
from graphcast_lite.benchmarking.sizes import SIZES, random_model, random_weather
from graphcast_lite.runtime.devices import describe_devices, device_memory
from graphcast_lite.runtime.kernel_record import describe_path
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.training.allocator import reuse_freed_memory

BUDGET = 15  # seconds, within which a case is repeated and a whole forecast is run
REPEATS = 9
TEN_DAYS = 40  # steps
FULL_CHECK_BYTES = 24 * 2**30  # a slice of a card may have less


def device() -> dict[str, Any]:
    """What the parent must know of the device, without taking its memory."""
    first = jax.local_devices()[0]
    return {
        "description": describe_devices(),
        "platform": first.platform,
        "device_kind": first.device_kind,
        "compute_capability": getattr(first, "compute_capability", None),
    }


def kernel_uses() -> dict[str, Any]:
    """Each use of the kernel against its twin."""
    return kernel_check.check_uses().model_dump()


def kernel_step() -> dict[str, Any]:
    """A step on the kernel against XLA's."""
    fits = device_memory(jax.local_devices()[0]) >= FULL_CHECK_BYTES
    return kernel_check.check_step(SIZES["full" if fits else "small"]).model_dump()


def forecast(size: str, precision: str, memory: timers.Memory) -> dict[str, Any]:
    """The times of a step and of ten days."""
    model, first = random_model(SIZES[size], precision), jax.local_devices()[0]
    job = timers.job_of(model)
    path = describe_path(first, choose_schedule(job, first, memory), job.suits_kernel)
    weather = random_weather(model)
    one_step = timers.warm_seconds(lambda: timers.rollout_seconds(model, weather, 1, memory), 1)
    repeats = min(max(int(BUDGET / one_step) - 2, 1), REPEATS)
    step = timers.step_seconds(model, weather, repeats, memory)
    ten_days = one_step + (TEN_DAYS - 1) * step
    extrapolated = TEN_DAYS * step > BUDGET
    if not extrapolated:
        ten_days = timers.rollout_seconds(model, weather, TEN_DAYS, memory)
    figures = {"step": step, "ten_days": ten_days, "extrapolated": extrapolated}
    return {**figures, "path": path, "device_bytes": _peak_on_device()}


def gradient(size: str, precision: str, memory: timers.Memory) -> dict[str, Any]:
    """The time of a one-step loss and its gradient."""
    if memory is None:
        reuse_freed_memory()  # as `train` does
    model = random_model(SIZES[size], precision)
    choose_schedule(timers.job_of(model, 1), jax.local_devices()[0], memory)  # refuse it early
    weather = random_weather(model, frames=3)
    seconds = timers.gradient_seconds(model, weather, REPEATS, memory, BUDGET)
    return {"seconds": seconds, "device_bytes": _peak_on_device()}


def _peak_on_device() -> int | None:
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
