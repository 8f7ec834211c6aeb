"""The benchmark from start to end. This process only waits, and leaves the device to others."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import jax

from graphcast_lite.benchmarking.child import ChildFailedError, Outcome, call
from graphcast_lite.benchmarking.sizes import SIZES
from graphcast_lite.byte_sizes import format_size, parse_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.model import PRECISIONS
from graphcast_lite.runtime.devices import warn_of_unused_card
from graphcast_lite.runtime.kernel_record import KernelRecord, is_offered, write_record

log = logging.getLogger(__name__)

CASES = "graphcast_lite.benchmarking.cases"
KERNEL_LIMITS = {"kernel_uses": 180, "kernel_step": 600}  # seconds, most of them for compiling


class DeviceReport(NamedTuple):
    description: str
    platform: str
    device_kind: str
    compute_capability: str | None


@dataclass(frozen=True)
class Timing:
    """One line of a benchmark.

    Attributes:
        seconds: The time, without compilation. None if it could not be measured.
        peak_bytes: The most memory in use on the device. On a CPU, that of the whole process.
        note: Why there is no time, or that it is extrapolated.
    """

    seconds: float | None = None
    peak_bytes: int | None = None
    note: str = ""

    def __str__(self) -> str:
        if self.seconds is None or self.peak_bytes is None:
            return self.note
        return f"{_format_seconds(self.seconds):>8} {format_size(self.peak_bytes):>11}  {self.note}"


@dataclass(frozen=True, repr=False)
class Benchmark:
    """What `benchmark` measured. Print it for a table.

    Attributes:
        device: What it ran on, and whether with the fused kernel.
        size: The name of the model's size.
        precision: That of the network's activations.
        step: One forecast step.
        ten_days: A forecast of 40 steps, with every field brought to main memory.
        gradient: The loss of one step and its gradient, without the optimiser.
        kernel: The result of the fused kernel's check, on a card that can run it.
    """

    device: str
    size: str
    precision: str
    step: Timing
    ten_days: Timing
    gradient: Timing
    kernel: KernelRecord | None

    def __repr__(self) -> str:
        resolution, levels, network = SIZES[self.size]
        rows = {"step": self.step, "10-day forecast": self.ten_days, "gradient": self.gradient}
        lines = [
            f"The {self.size} size: {resolution:g}-degree grid, {len(levels)} levels, width "
            f"{network.latent_size}, {network.gnn_msg_steps} layers, {self.precision}, "
            f"jax {jax.__version__}.",
            f"On {self.device}.",
            f"{'':16}{'time':>8} {'peak memory':>11}",
            *(f"{name:16}{timing}".rstrip() for name, timing in rows.items()),
        ]
        return "\n".join(lines + ([_verdict(self.kernel)] if self.kernel else []))


def benchmark(
    size: str | None = None, precision: str = "bfloat16", memory: str | int | None = None
) -> Benchmark:
    """Time a step, a 10-day forecast and a gradient on the first device, with random weights.

    On a Hopper card it first checks the fused kernel, and records whether forecasts may use it.
    The work is done in other processes. So call this before anything that uses JAX, which would
    keep most of a GPU's memory for this one.

    Args:
        size: "full" (0.25 degree), "small" (1 degree) or "laptop" (2.5 degrees and a narrower
            network). By default, "small" on a CPU and "full" on anything else.
        precision: That of the network's activations: "bfloat16" or "float32".
        memory: Device memory to stay within, such as "8GB".

    Returns:
        The times and the peaks of memory. A case that does not fit has a note in their place.
    """
    if size is not None and size not in SIZES:
        raise GraphCastError(f"--size is one of {', '.join(SIZES)}, not {size}.")
    if precision not in PRECISIONS:
        raise GraphCastError(f"--precision is {' or '.join(PRECISIONS)}, not {precision}.")
    limit = None if memory is None else parse_size(memory)
    try:
        device = DeviceReport(**call(f"{CASES}:device").value)
    except ChildFailedError as error:
        raise GraphCastError(f"JAX cannot start on this machine, because {error}.") from None
    if device.platform == "cpu":
        warn_of_unused_card()
    size = size or ("small" if device.platform == "cpu" else "full")
    kernel = check_kernel(device) if is_offered(device) else None

    def measure(case: str) -> Outcome | Timing:
        log.info("Timing the %s of the %s size.", case, size)
        try:
            return call(f"{CASES}:{case}", size=size, precision=precision, memory=limit)
        except GraphCastError as error:
            return Timing(note=f"not run. {error}")
        except ChildFailedError as error:
            return Timing(note=f"not measured, because {error}.")

    where, forecast, gradient = device.description, measure("forecast"), measure("gradient")
    if isinstance(forecast, Outcome):
        where += f" {forecast.value['path']}"
        note = "extrapolated from the step" if forecast.value["extrapolated"] else ""
        step, ten_days = _timing(forecast, "step"), _timing(forecast, "ten_days", note)
    else:
        step, ten_days = forecast, Timing(note="not run.")
    if isinstance(gradient, Outcome):
        gradient = _timing(gradient, "seconds")
    return Benchmark(where, size, precision, step, ten_days, gradient, kernel)


def check_kernel(device: DeviceReport) -> KernelRecord:
    """Check each use and then a whole step, and record the result. A hang or a crash fails."""
    log.info("Checking the fused kernel on this card.")
    for case, limit in KERNEL_LIMITS.items():
        try:
            record = KernelRecord(**call(f"{CASES}:{case}", limit).value)
        except (ChildFailedError, GraphCastError) as error:
            record = KernelRecord(failure=str(error))
        if not (record.matched and record.repeated):
            break
    write_record(device, record)
    return record


def _timing(outcome: Outcome, name: str, note: str = "") -> Timing:
    return Timing(outcome.value[name], outcome.value["device_bytes"] or outcome.peak_bytes, note)


def _verdict(record: KernelRecord) -> str:
    if record.objection:
        return f"The fused kernel stays off, because {record.objection}."
    fused, plain = map(_format_seconds, (record.kernel_seconds, record.xla_seconds))
    return (
        f"The fused kernel matched XLA, repeated its bits, and took {fused} for a step against "
        f"{plain}. Forecasts on this kind of card now use it."
    )


def _format_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.1f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
