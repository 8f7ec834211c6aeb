"""Several processes, often on several machines, that work on one job."""

import ipaddress
import json
import os
import zlib
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from graphcast_lite.errors import GraphCastError

TPU_PORT = 8476
TIMEOUT = 60  # seconds without a heartbeat, after which a process counts as dead

Arrays = TypeVar("Arrays")


def join_cluster(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Join the other processes of a job, if the arguments, SLURM or a TPU pod describe one.

    Args:
        coordinator: HOST:PORT, where the first process listens.
        processes: How many there are.
        process_id: Which of them this is, from 0.
    """
    if jax.distributed.is_initialized():
        return
    flags = (coordinator, processes, process_id)
    job = _launched_job() if flags == (None, None, None) else _named_job(*flags)
    if job:
        jax.config.update("jax_enable_preemption_service", False)  # we handle SIGTERM
        jax.distributed.initialize(
            **job, heartbeat_timeout_seconds=TIMEOUT, shutdown_timeout_seconds=TIMEOUT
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
        # By default the coordinator listens on every network, even for a job on one machine.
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
    """Whether this is the first process, which writes the files and prints the messages."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    """Return once every process has reached the point called `name`."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def check_agreed(job: str, *settings: object) -> None:
    """Refuse a `job` if the `settings`, compared by their repr, differ between processes."""
    if jax.process_count() > 1:
        digests = multihost_utils.process_allgather(np.uint32(zlib.crc32(repr(settings).encode())))
        if len(np.unique(digests)) > 1:
            raise GraphCastError(
                f"These processes were launched together to share one {job}, but their options "
                "differ. Give them the same, or launch them separately (srun --ntasks=1)."
            )


def share(arrays: Arrays, mine: bool) -> Arrays:
    """Give every process the `arrays` of the one that says `mine`. The others pass placeholders."""
    if jax.process_count() == 1:
        return arrays
    return multihost_utils.broadcast_one_to_all(jax.device_get(arrays), is_source=mine)


def announce(value: Any) -> Any:
    """Give every process the first one's `value`, which is anything that JSON can hold."""
    if jax.process_count() == 1:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    size = int(share(np.int32(len(text)), is_leader()))
    return json.loads(share(np.resize(text, size), is_leader()).astype(np.uint8).tobytes())
