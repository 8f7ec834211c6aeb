"""Which job a process believes it is part of. Nothing here opens a connection."""

import jax
import pytest

from graphcast_lite import GraphCastError
from graphcast_lite.runtime.cluster import join_cluster


@pytest.fixture
def joined(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    for name in ("SLURM_STEP_NUM_TASKS", "TPU_WORKER_HOSTNAMES", "TPU_WORKER_ID"):
        monkeypatch.delenv(name, raising=False)
    return calls


def test_one_task_is_no_cluster(joined, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")  # an allocation, but not started with srun
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "localhost")
    join_cluster(None, None, None)
    assert joined == []


def test_slurm(joined, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    join_cluster(None, None, None)
    assert joined[0]["cluster_detection_method"] == "slurm"


def test_a_tpu_pod_is_read_from_the_environment(joined, monkeypatch):
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "127.0.0.1,127.0.0.2")
    monkeypatch.setenv("TPU_WORKER_ID", "1")
    join_cluster(None, None, None)
    keys = ("coordinator_address", "num_processes", "process_id", "cluster_detection_method")
    assert [joined[0][key] for key in keys] == ["127.0.0.1:8476", 2, 1, "deactivate"]


def test_a_loopback_coordinator_listens_on_loopback_only(joined):
    join_cluster("127.0.0.1:5000", 2, 0)
    assert joined[0]["coordinator_bind_address"] == "127.0.0.1:5000"


@pytest.mark.parametrize(
    "flags", [("127.0.0.1:5000", 2, None), ("127.0.0.1", 2, 0), ("127.0.0.1:5000", 2, 2)]
)
def test_incomplete_flags(joined, flags):
    with pytest.raises(GraphCastError, match="coordinator="):
        join_cluster(*flags)
