"""Reading weather and forecasts, however they were saved.

Each file is reduced to pieces from its header alone (`netcdf`, `stores` and `conventions`; `grib`).
`naming` gives them our names and units, and `merging` makes one variable of those that share a
name. The `catalogue` lays the variables out by valid time, or by start and lead, and reads a piece
only when asked for it. `weather.opening` is the way in.
"""

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr

Input = str | os.PathLike | xr.Dataset | xr.DataArray
Inputs = Input | Iterable[Input]
SIMULATED = "simulated weather"  # in the `source` of the demo's weather, and of all made from it


def as_list(inputs: Any) -> list[Any]:
    """One input or several, as a list."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, Input)
    return list(inputs) if several else [inputs]
