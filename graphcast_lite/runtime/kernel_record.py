"""Whether the fused kernel may be used: only where `graphcast-lite benchmark` has checked it."""

from pathlib import Path
from typing import Protocol

import jax
from pydantic import BaseModel, ValidationError

from graphcast_lite.network import Schedule
from graphcast_lite.network.execution.hopper.lowered import kernel_version
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.cache import cache_folder, digest

OLDEST_JAX = (0, 11, 2)


class Device(Protocol):
    """A `jax.Device`, or what another process has reported of one."""

    @property
    def device_kind(self) -> str:
        """The name of the card, such as "NVIDIA H100"."""


class KernelRecord(BaseModel, frozen=True):
    """What a check of the kernel found.

    Attributes:
        failure: Why it did not finish: it crashed, or ran out of time.
        matched: Whether each use of the kernel, and a whole step, gave XLA's result.
        repeated: Whether every rerun gave the same bits.
        kernel_seconds: The time of a step on the kernel.
        xla_seconds: The time of the same step without it.
    """

    failure: str | None = None
    matched: bool = False
    repeated: bool = False
    kernel_seconds: float = 0
    xla_seconds: float = 0

    @property
    def objection(self) -> str | None:
        """Why the kernel must not be used, or None if it may."""
        if self.failure:
            return self.failure
        if not self.matched:
            return "its results differed from XLA's"
        if not self.repeated:
            return "its results changed from run to run"
        return None if self.kernel_seconds < self.xla_seconds else "it was no faster than XLA"


def is_hopper(device: Device) -> bool:
    """Whether this is an H100, an H200 or another card of their generation."""
    return getattr(device, "compute_capability", None) == "9.0"


def is_offered(device: Device) -> bool:
    """Whether the kernel can be compiled for this device, with the installed JAX."""
    return is_hopper(device) and jax.__version_info__ >= OLDEST_JAX


def may_use_kernel(device: Device) -> bool:
    """Whether this kernel has passed its check, on this kind of card and with this JAX."""
    record = read_record(device) if is_offered(device) else None
    if record is None or record.objection:
        return False
    return all(is_hopper(each) for each in jax.devices())  # they all get one schedule


def describe_path(device: Device, schedule: Schedule, suitable: bool) -> str:
    """Which code a forecast runs on and, on a Hopper card, why.

    Args:
        device: Where it runs.
        schedule: The one that was chosen.
        suitable: Whether the kernel can compute this model, at this precision.

    Returns:
        Words to follow "Running on DEVICE", without a full stop.
    """
    if schedule.kernel:
        return "with the fused kernel"
    if not is_hopper(device):
        return "with XLA"
    if not suitable:
        reason = "does not support this model or precision"
    elif not is_offered(device):
        reason = f"needs jax {'.'.join(map(str, OLDEST_JAX))} or later"
    elif (record := read_record(device)) is None:
        reason = "has not been checked on this card: run `graphcast-lite benchmark` once to do so"
    elif record.objection:
        reason = f"is off, because in `graphcast-lite benchmark` {record.objection}"
    elif not may_use_kernel(device):
        reason = "needs all the cards in use to be Hopper cards"
    else:
        reason = "needs more memory than this forecast may use"
    return f"with XLA. The fused kernel {reason}"


def read_record(device: Device) -> KernelRecord | None:
    """The last check's result, or None if there is none that can be read."""
    try:
        return KernelRecord.model_validate_json(record_path(device).read_bytes())
    except (OSError, ValidationError):
        return None


def write_record(device: Device, record: KernelRecord) -> None:
    """Keep a check's result in the cache folder."""
    with atomic_write(record_path(device)) as scratch:
        scratch.write_text(record.model_dump_json(indent=2))


def record_path(device: Device) -> Path:
    """Another card, another JAX or any change to the kernel gives another file."""
    return cache_folder() / "kernel" / f"{digest(device.device_kind + kernel_version())}.json"
