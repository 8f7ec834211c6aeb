"""The devices that JAX can use, and their memory."""

import logging
import os
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

import jax
import psutil

log = logging.getLogger(__name__)

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def describe_devices() -> str:
    """What JAX computes on, such as `the CPU (8 cores)` or `2 x NVIDIA H100`."""
    devices = jax.devices()
    if devices[0].platform == "cpu" and jax.process_count() == 1:
        return f"the CPU ({cores()} core{'s' * (cores() > 1)})"
    kind = "CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    return kind if len(devices) == 1 else f"{len(devices)} x {kind}"


@cache
def warn_of_unused_card() -> None:
    """Say, once, if there is an NVIDIA card that JAX cannot use and that is not turned off."""
    turned_off = jax.config.jax_platforms == "cpu"  # type: ignore[attr-defined]
    hidden = os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if jax.default_backend() != "cpu" or turned_off or hidden:
        return
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        cards = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return
    if not cards.strip():
        return
    name, _, driver = cards.splitlines()[0].rpartition(", ")
    log.warning(
        f"This machine has an NVIDIA card ({name}, driver {driver}), but JAX cannot use it, so the "
        'CPU does the work. Install "graphcast-lite[cuda]", which needs Linux or WSL 2, driver 580 '
        'and a Turing card or later, or "graphcast-lite[cuda12]" for an older driver or card.'
    )


def cores() -> int:
    """How many processor cores this process may use."""
    return len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1


def device_memory(device: jax.Device) -> int:
    """The bytes that JAX may use on this device: on a CPU, as on a GPU, three quarters of all.

    Free memory would not do: it changes from call to call, and so would the schedule and the bits.
    """
    return (device.memory_stats() or {}).get("bytes_limit") or main_memory() * 3 // 4


def host_memory() -> int:
    """The bytes of main memory that are free."""
    unused = main_memory() - psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, unused)


def main_memory() -> int:
    """The machine's bytes of memory, or the limit of a container or batch job if that is less."""
    limits = (file.read_text().strip() for file in _limit_files() if os.access(file, os.R_OK))
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdecimal())])


def _limit_files() -> Iterator[Path]:
    """Those of this process's cgroup and of each one above it, under cgroup v1 and v2."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.is_file() else ():
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:
                yield CGROUP_ROOT / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / group / "memory.limit_in_bytes"
