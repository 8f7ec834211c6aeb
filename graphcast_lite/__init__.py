"""Run, train and verify GraphCast weather models."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

__version__ = version("graphcast-lite")

# Each name is imported on first use, so that `graphcast-lite --help` need not wait for JAX.
_HOMES = {
    "GraphCastError": "errors",
    "Model": "model",
    "benchmark": "benchmarking.device_report",
    "evaluate": "verification",
    "extract": "products",
    "load_model": "model",
    "open_weather": "weather",
    "prepare": "weather.prepare",
    "sensitivity": "verification",
    "to_table": "products",
    "tracks": "products.cyclones",
    "train": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
