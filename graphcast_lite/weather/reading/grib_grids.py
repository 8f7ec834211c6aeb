"""Where the values of a GRIB message lie."""

from typing import TYPE_CHECKING

import numpy as np

from graphcast_lite.weather.reading.layouts import Layout, rectangular, reduced
from graphcast_lite.weather.reading.pieces import (
    MAX_POINTS,
    Unreadable,
    check_size,
)

if TYPE_CHECKING:
    from cfgrib import Message

# Flags of the scanning mode (table 3.4). ecCodes applies the other two to its coordinates.
_BY_COLUMN, _ALTERNATING, _STAGGERED = 0x20, 0x10, 0x0F
_PREDEFINED_BITMAPS = range(1, 254)
_MISSING = float(np.finfo("float32").max)

_layouts: dict[str, Layout] = {}


def layout_of(message: "Message") -> Layout:
    """The grid, and how to bring what `values_of` returns to it."""
    kind = message["gridType"]
    if kind == "sh":
        raise Unreadable(
            "it holds spherical harmonics, not a grid. Request a latitude-longitude grid, "
            "such as grid=0.25/0.25."
        )
    if kind not in ("regular_ll", "regular_gg", "reduced_gg", "reduced_ll"):
        raise Unreadable(f"its grid is {kind}. Regrid it to latitude-longitude.")
    regular, mode = kind.startswith("regular"), message["scanningMode:int"]
    # GRIB 1 has no flag for alternating rows, and a reduced grid has only one usual order.
    refused = _STAGGERED | (_ALTERNATING if message["edition"] == 1 else 0) if regular else 0xFF
    if mode & refused:
        raise Unreadable(f"its points are in an unusual order (scanning mode {mode}). Regrid it.")
    if message.get("tableReference") or message.get("bitMapIndicator") in _PREDEFINED_BITMAPS:
        raise Unreadable("its missing points are given by a table that is not in the file.")
    if (key := message["md5GridSection"]) not in _layouts:
        check_size("grid points", message["numberOfPoints"], MAX_POINTS)
        north, east = (np.atleast_1d(message[axis]) for axis in ("latitudes", "longitudes"))
        if regular:
            _layouts[key] = rectangular(_shaped(message, north)[:, 0], _shaped(message, east)[0])
        else:
            _layouts[key] = reduced(north, east)
    return _layouts[key]


def values_of(message: "Message") -> np.ndarray:
    """In float32 with NaN for missing points; as (row, column) if the grid is regular."""
    message["missingValue"] = _MISSING
    values = np.atleast_1d(message["values"]).astype("float32")
    values[values == _MISSING] = np.nan
    if not message["gridType"].startswith("regular"):
        return values
    mode, values = message["scanningMode:int"], _shaped(message, values)
    if mode & _ALTERNATING:  # Every other line runs backwards.
        lines = values.T if mode & _BY_COLUMN else values
        lines[1::2] = lines[1::2, ::-1]
    return values


def _shaped(message: "Message", values: np.ndarray) -> np.ndarray:
    if message["jPointsAreConsecutive"]:
        return values.reshape(message["Ni"], message["Nj"]).T
    return values.reshape(message["Nj"], message["Ni"])
