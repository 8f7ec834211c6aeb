"""The starts, leads and levels that all the datasets have."""

from functools import reduce

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.times import format_time


def shared_labels(
    data: dict[str, xr.Dataset], dim: str, noun: str, notes: list[str]
) -> dict[str, xr.Dataset]:
    """Each dataset cut to the labels along `dim` that all have. `noun` is their name in words."""
    labels = {role: _labels(other, dim) for role, other in data.items()}
    shared = reduce(np.intersect1d, labels.values())
    others = " and ".join(list(data)[1:])
    if not shared.size:
        raise GraphCastError(f"The forecast has no {noun} in common with the {others}.")
    if missing := len(labels["forecast"]) - len(shared):
        notes.append(f"Left out {missing} of {missing + len(shared)} {noun}: not in the {others}.")
    rows = {role: np.intersect1d(labels[role], shared, return_indices=True)[1] for role in data}
    return {role: other.isel({dim: as_slice(rows[role])}) for role, other in data.items()}


def shared_levels(data: dict[str, xr.Dataset], notes: list[str]) -> dict[str, xr.Dataset]:
    """As `shared_labels`. With no level in common, the surface variables are left."""
    if "level" not in data["forecast"].dims:
        return data
    surface = [name for name, field in data["forecast"].items() if "level" not in field.dims]
    try:
        return shared_labels(data, "level", "levels", notes)
    except GraphCastError:
        if not surface:
            raise
    notes.append("Left out the upper-air variables, which have no level in common.")
    return {role: other[surface] for role, other in data.items()}


def on_levels_of(forecast: xr.Dataset, data: xr.Dataset) -> xr.Dataset:
    """`data` on the forecast's levels, with NaN on those that it lacks."""
    if "level" not in data.dims:
        return data
    data = data.assign_coords(level=_labels(data, "level"))
    return data.reindex(level=_labels(forecast, "level"))


def check_verifiable(valid: np.ndarray, times: np.ndarray, notes: list[str]) -> None:
    """Note the `valid` times that are not among the truth's `times`, and refuse if none is."""
    valid = valid[~np.isnat(valid)]
    found = np.isin(valid, times)
    if not found.any():
        raise GraphCastError(
            f"The truth ({_span(times)}) has none of the forecast's valid times ({_span(valid)}). "
            "Give truth for those times."
        )
    if not found.all():
        notes.append(
            f"Left out {(~found).sum()} of {found.size} forecast steps: the truth lacks "
            f"{len(np.unique(valid[~found]))} valid times ({_span(valid[~found])})."
        )


def _labels(data: xr.Dataset, dim: str) -> np.ndarray:
    # Levels such as 0.7 hPa differ between float32 and float64.
    return data[dim].values.astype(float).round(3) if dim == "level" else data[dim].values


def _span(times: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(map(format_time, (times.min(), times.max()))))
