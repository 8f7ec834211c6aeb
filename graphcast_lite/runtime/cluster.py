"""Several processes, often on several machines, that work on one job."""

import ipaddress
import os
import zlib
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from graphcast_lite.errors import GraphCastError

TPU_PORT = 8476
PATIENCE = 60  # seconds of silence after which a process counts as dead


def join_cluster(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Join the other processes of a job that flags or environment variables describe."""
    if jax.distributed.is_initialized():
        return
    flags = (coordinator, processes, process_id)
    job = _launched_job() if flags == (None, None, None) else _named_job(*flags)
    if job:
        jax.config.update("jax_enable_preemption_service", False)  # SIGTERM is ours to handle
        jax.distributed.initialize(
            **job, heartbeat_timeout_seconds=PATIENCE, shutdown_timeout_seconds=PATIENCE
        )


def _named_job(coordinator: str | None, processes: int | None, number: int | None) -> dict:
    if coordinator is None or processes is None or number is None:
        raise GraphCastError("Give --coordinator, --processes and --process-id together.")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 <= number < processes):
        raise GraphCastError("--coordinator is HOST:PORT, and --process-id counts from 0.")
    return {
        "coordinator_address": coordinator,
        "num_processes": processes,
        "process_id": number,
        "cluster_detection_method": "deactivate",
        # Left to itself, the coordinator listens on every network, even for a job on one machine.
        "coordinator_bind_address": coordinator if _is_loopback(host) else None,
    }


def _launched_job() -> dict | None:
    """Judged from the environment alone. JAX's search for a TPU pod asks a metadata server."""
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return {"cluster_detection_method": "slurm"}
    hosts = os.environ.get("TPU_WORKER_HOSTNAMES", "").split(",")
    if len(hosts) > 1 and "TPU_WORKER_ID" in os.environ:
        return _named_job(f"{hosts[0]}:{TPU_PORT}", len(hosts), int(os.environ["TPU_WORKER_ID"]))
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_leader() -> bool:
    """One process writes the files and talks to the user."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def check_agreed(job: str, *settings: object) -> None:
    """Refuse processes that were each given a job of their own."""
    if jax.process_count() > 1:
        digests = multihost_utils.process_allgather(np.uint32(zlib.crc32(repr(settings).encode())))
        if len(np.unique(digests)) > 1:
            raise GraphCastError(
                f"These processes were launched together to share one {job}, but their options "
                "differ. Give them the same, or launch them separately (srun --ntasks=1)."
            )


def share(arrays: Any, mine: bool) -> Any:
    """Give every process the arrays of the one that says `mine`. The others pass blanks."""
    if jax.process_count() == 1:
        return arrays
    return multihost_utils.broadcast_one_to_all(jax.device_get(arrays), is_source=mine)
