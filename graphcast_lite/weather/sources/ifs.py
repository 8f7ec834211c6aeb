"""ECMWF's open data: the IFS at 0.25 degree, on 13 levels."""

import json

import pandas as pd

from graphcast_lite.weather.remote import base_url
from graphcast_lite.weather.sources.feeds import RAIN, Feed, Field, Files
from graphcast_lite.weather.variables import canonical_name

ONE_STREAM_SINCE = pd.Timestamp("2026-05-12")  # Until then 06 and 18 UTC had their own, `scda`.
# Fields that become one of ours only once they are read.
DERIVED = {
    ("pl", "gh"): "geopotential",
    ("sfc", "z"): "geopotential_at_surface",
    ("sfc", "tp"): RAIN,
}


def layouts(run: pd.Timestamp, step: int) -> list[Files]:
    """One layout, with one file for all fields."""
    stream = "scda" if run.hour in (6, 18) and run < ONE_STREAM_SINCE else "oper"
    folder = f"{base_url('IFS')}/{run:%Y%m%d}/{run:%H}z/ifs/0p25/{stream}"
    stem = f"{folder}/{run:%Y%m%d%H%M%S}-{step}h-{stream}-fc"
    return [[(f"{stem}.grib2", f"{stem}.index")]]


def read_index(text: str) -> dict[Field, slice]:
    """A JSON object a line, such as {"levtype": "pl", "param": "t", "levelist": "850", ...}."""
    index = {}
    for entry in map(json.loads, text.strip().splitlines()):
        kind, param, offset = entry["levtype"], entry["param"], entry["_offset"]
        if kind in ("pl", "sfc"):
            name = DERIVED.get((kind, param)) or canonical_name(param)
            level = float(entry["levelist"]) if kind == "pl" else None
            index[name, level] = slice(offset, offset + entry["_length"])
    return index


IFS = Feed(
    "ifs",
    layouts,
    read_index,
    "Runs appear 7 to 9 hours after their start, and go back to March 2024. "
    "Leave --start out for the latest, or use era5 for earlier dates.",
)
