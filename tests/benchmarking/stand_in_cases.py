"""The benchmark's parts on a card that does not exist. $FAULT names a part and what goes wrong."""

import os
import time

from graphcast_lite.errors import GraphCastError


def device():
    _go_wrong("device")
    name = "NVIDIA H100 80GB HBM3"
    card = {"platform": "gpu", "device_kind": name, "compute_capability": "9.0"}
    return {"description": name, **card}


def kernel_uses():
    return {"matched": _go_wrong("uses") != "differs", "repeated": True}


def kernel_step():
    fault = _go_wrong("step")
    times = {"kernel_seconds": 0.06 if fault == "slower" else 0.03, "xla_seconds": 0.05}
    return {"matched": True, "repeated": fault != "varies", **times}


def forecast(size, precision, memory):
    assert (size, precision, memory) == ("full", "bfloat16", None)
    times = {"step": 0.03, "ten_days": 150, "extrapolated": True}
    return {**times, "path": "with XLA", "device_bytes": 2**33}


def gradient(size, precision, memory):
    _go_wrong("gradient")
    return {"seconds": 2, "device_bytes": None}


def _go_wrong(part):
    where, _, fault = os.getenv("FAULT", "").partition(" ")
    if where != part:
        return None
    if fault == "hangs":
        time.sleep(600)
    if fault == "aborts":
        os.kill(os.getpid(), 15)
    if fault == "raises":
        raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS")
    if fault == "exhausts":
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
    if fault == "refuses":
        raise GraphCastError("This needs 9 GiB. Use a higher --memory.")
    return fault
