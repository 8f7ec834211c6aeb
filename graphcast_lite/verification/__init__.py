"""How good a forecast is, and what it depends on."""

from collections.abc import Callable

import xarray as xr

from graphcast_lite.verification.evaluation import evaluate, zonal_spectra

__all__ = ["evaluate", "sensitivity", "zonal_spectra"]


def __getattr__(name: str) -> Callable[..., xr.Dataset]:
    """`sensitivity` is imported on first use, so that scoring need not wait for JAX."""
    if name != "sensitivity":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from graphcast_lite.verification.gradients import sensitivity

    return sensitivity
