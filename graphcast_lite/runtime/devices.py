"""The devices that JAX can use, and their memory."""

from pathlib import Path

import jax
import psutil


def device_memory(device: jax.Device) -> int:
    """The bytes that JAX may use on this device: on a CPU, as on a GPU, three quarters of all.

    What is free changes from call to call, and with it would the schedule and the last bits.
    """
    return (device.memory_stats() or {}).get("bytes_limit") or _main_memory() * 3 // 4


def host_memory() -> int:
    """The bytes of main memory that are free."""
    unused = _main_memory() - psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, unused)


def _main_memory() -> int:
    """The machine's, or the container's if that is less."""
    total, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.is_file() else ""
    return min(total, int(text)) if text.isdecimal() else total
