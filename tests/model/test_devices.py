import os

import jax
import psutil
import pytest

from graphcast_lite.runtime import devices

MIB = 2**20


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"memory.max": 300 * MIB}, 300 * MIB),
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": 200 * MIB, "slurm/job_7/step_0/memory.max": "max"},
            200 * MIB,
        ),
        (
            "5:cpu:/other\n4:memory:/slurm/job_7\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job_7/memory.limit_in_bytes": 100 * MIB,
                "memory/other/memory.limit_in_bytes": MIB,
            },
            100 * MIB,
        ),
        # A v1 container sees the host's path, and its own group at the root.
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 50 * MIB}, 50 * MIB),
        ("0::/user.slice", {"user.slice/memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_the_tightest_cgroup_limit_counts(tmp_path, monkeypatch, own, files, expected):
    for name, content in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(devices, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "CGROUP_ROOT", tmp_path)
    assert devices.main_memory() == expected


@pytest.mark.skipif(
    os.name != "posix" or jax.default_backend() != "cpu" or "JAX_PLATFORMS" in os.environ,
    reason="needs a shell, and JAX on the CPU without being told to",
)
def test_a_card_that_jax_cannot_use_is_named(tmp_path, monkeypatch, caplog):
    def warning():
        caplog.clear()
        devices.warn_of_unused_card.__wrapped__()
        return caplog.text

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert not warning()
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 550.54'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "Tesla T4, driver 550.54" in warning()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not warning()
