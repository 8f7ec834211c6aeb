"""Time series without a grid, from a CSV file."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.pieces import Piece, Unreadable

_FORM = (
    "it is not NetCDF, GRIB or Zarr, and a table needs commas, a column `time` in its first line "
    "and otherwise only numbers"
)


def csv_pieces(path: Path, origin: str) -> list[Piece]:
    """A piece for each named column beside `time`."""
    try:
        with warnings.catch_warnings(action="error"):  # about rows longer than the header
            table = pd.read_csv(path, skipinitialspace=True, index_col=False, dtype=str)
        table = table.rename(columns=_heading).filter(regex="^(?!Unnamed: )").dropna(how="all")
        if list(table.columns).count("time") != 1:
            raise ValueError(f"that line has {', '.join(map(repr, table.columns[:5]))}")
        table = table.set_index("time").astype(float)
    except (ValueError, pd.errors.ParserWarning) as error:
        raise Unreadable(f"{_FORM} ({str(error).strip()}).") from error
    if table.index.hasnans:
        raise Unreadable(
            "one of its rows has numbers and no time. Add the time, or remove the row."
        )
    variables = {name: xr.Variable("time", column) for name, column in table.items()}
    variables["time"] = xr.Variable("time", np.array(table.index, str))
    return pieces_of(variables, {}, origin)


def _heading(text: str) -> str:
    text = text.strip()
    return "time" if text.lower() == "time" else text
