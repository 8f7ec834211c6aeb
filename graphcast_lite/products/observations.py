"""Observations at stations, from a table with a row for each station and time."""

import logging
import re
from os import PathLike

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.csv_cells import numbers, times
from graphcast_lite.products.csv_input import HEADINGS, PLACE, Table, split_heading
from graphcast_lite.products.derived import DERIVED, derived_name, split_level
from graphcast_lite.products.sites import Sites
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.units import conversion
from graphcast_lite.weather.variables import VARIABLES, canonical_name, cf_attributes

log = logging.getLogger(__name__)

MOST_VALUES = 2**28  # times by stations by columns, gaps included
LIMITS = {"m s-1": (0, 300), "degree": (0, 360), "%": (0, 250), "K": (100, 330)}  # if derived
# Just beyond the world's records. The wider limits for gridded data would let gap codes pass.
RECORDS = {
    "2m_temperature": (180, 335),
    "2m_dewpoint_temperature": (175, 315),
    "10m_wind_speed": (0, 95),
    "total_precipitation_6hr": (-5e-5, 0.9),
}
# With either sign, where not plausible as values.
GAP_CODES = (99, 99.9, 99.99, 999, 999.9, 9999, 9999.9, 99999)
# The other columns of our own tables of sites, which read back as observations.
NOT_VALUES = {"lead_hours", "number", "day_hours", "day_values", "timezone", "sampling", "ensemble"}


def read_observations(source: str | PathLike | pd.DataFrame) -> xr.Dataset:
    """Read a CSV file or a DataFrame of observations.

    Args:
        source: The columns name, latitude, longitude and time, then variables such as
            `t2m (degC)` or `temperature_850`. A table of sites alone is accepted too.

    Returns:
        Our names and units along (time, [level,] site), in UTC, with NaN in the gaps. For sites
        alone there are no variables.
    """
    table = Table.read(source, PLACE)
    sites = Sites.of(table)
    coords = {
        "site": sites.names,
        "latitude": ("site", sites.latitude),
        "longitude": ("site", sites.longitude),
    }
    if not (table.heading("time") or table.heading("date")):
        if any(split_heading(heading)[1] and _variable(heading)[2] for heading in _others(table)):
            raise GraphCastError(f"{table.origin} has values and no column for time. Add one.")
        return xr.Dataset(coords=coords)
    columns = _columns(table)
    moments, row = np.unique(times(table), return_inverse=True)
    station = pd.Index(sites.names).get_indexer(table.names())
    levels = sorted({level for _, level in columns if level is not None})
    if len(moments) * len(sites) * len(columns) > MOST_VALUES:
        raise GraphCastError(
            f"{table.origin} has {len(moments):,} different times for {len(sites):,} stations. "
            "Keep only the times that the forecast has."
        )
    fields: dict[str, xr.Variable] = {}
    for (name, level), heading in columns.items():
        values, attrs = _values(table, heading, name)
        if name not in fields:
            dims = {"time": len(moments), "level": len(levels), "site": len(sites)}
            dims = {dim: size for dim, size in dims.items() if dim != "level" or level is not None}
            fields[name] = xr.Variable(dims, np.full(tuple(dims.values()), np.nan, "f4"), attrs)
        grid = fields[name].values if level is None else fields[name].values[:, levels.index(level)]
        known = ~np.isnan(values)
        grid[row[known], station[known]] = values[known]
        differs = known & (grid[row, station] != values)
        table.refuse(
            differs, heading, "differs from another row of that station and time. Keep one"
        )
    return xr.Dataset(fields, {"time": moments, **coords} | ({"level": levels} if levels else {}))


def _others(table: Table) -> list[str]:
    """The headings that may be those of variables."""
    taken = {table.heading(column) for column in HEADINGS} | NOT_VALUES | {"time", ""}
    return [h for h in table.cells.columns if h not in taken and not h.endswith("_units")]


def _variable(heading: str) -> tuple[str, float | None, dict[str, str]]:
    """The name and the level that a heading stands for, and our attributes if we know it."""
    word = split_heading(heading)[0]
    for stem, level in ((word, None), split_level(word)):
        if name := derived_name(stem):
            return name, level, DERIVED[name].attrs
        if (name := canonical_name(stem)) in VARIABLES:
            return name, level, cf_attributes(name)
    stem, level = split_level(word)
    return (stem, level, {}) if level and word.startswith(f"{stem}_") else (word, None, {})


def _columns(table: Table) -> dict[tuple[str, float | None], str]:
    """The heading of each variable and level. Remarks, flags and the like are left out."""
    columns: dict[tuple[str, float | None], str] = {}
    ignored = []
    for heading in _others(table):
        name, level, attrs = _variable(heading)
        stem = DERIVED[name].inputs[0] if name in DERIVED else name
        if level is None and stem in VARIABLES and VARIABLES[stem].kind == "levels":
            raise GraphCastError(
                f"{table.origin}: the column {heading!r} does not say at what height. Call it "
                f"like 2m_temperature or 10m_wind_speed, or {name}_850 for a pressure level."
            )
        if name == "total_precipitation":
            raise GraphCastError(
                f"{table.origin}: the column {heading!r} does not say over how long. Give totals "
                "over the 6 hours before each time, and call it total_precipitation_6hr."
            )
        if any(name == other and (level == at or None in (level, at)) for other, at in columns):
            raise GraphCastError(f"{table.origin} has two columns for {name}. Keep one.")
        if attrs or _has_numbers(table, heading):
            columns[name, level] = heading
        else:
            ignored.append(heading)
    if ignored:
        log.info("Ignoring these columns of %s: %s.", table.origin, list_some(ignored))
    if not columns:
        raise GraphCastError(f"{table.origin} has no column of values. Add one like 't2m (degC)'.")
    return columns


def _has_numbers(table: Table, heading: str) -> bool:
    """Whether one column has this heading, and all that it holds are numbers and gaps."""
    try:
        unique = list(table.cells).count(heading) == 1
        return unique and bool(np.isfinite(numbers(table, heading)).any())
    except GraphCastError:
        return False


def _values(table: Table, heading: str, name: str) -> tuple[np.ndarray, dict[str, str]]:
    """One column in our units, and its attributes."""
    word, units = split_heading(heading)
    if (beside := f"{word}_units") in table.cells:
        stated = table.cells[beside].replace("", None).dropna()
        units = units or next(iter(stated), "")
        table.refuse(
            ~table.cells[beside].isin([units, ""]), beside, f"is not {units}. Use one unit"
        )
    raw, attrs = numbers(table, heading), _variable(heading)[2]
    if not attrs:
        return raw.astype("f4"), {"units": units} if units else {}
    ours = attrs["units"]
    convert = conversion(re.sub(r"^(°|deg)$", "degree", units) or ours, ours)
    if convert is None:
        raise GraphCastError(f"{table.origin}: {units} in {heading!r} does not convert to {ours}.")
    values = convert(raw)
    low, high = VARIABLES[name].limits if name in VARIABLES else LIMITS.get(ours, (-1500, 1e5))
    low, high = RECORDS.get(name, (low, high))
    if not units and "precipitation" in name:
        high = 0.09  # Gauges report tenths of a millimetre, which would pass for metres.
    wrong = (values < low) | (values > high)
    gaps = wrong & np.isin(np.abs(raw), GAP_CODES)
    reason = f"is not plausible in {units or ours}. State the units like '{word} (UNITS)'"
    table.refuse(wrong & ~gaps, heading, f"{reason}, and leave gaps empty")
    if not units:
        log.info("%s gives no units for %s: taking it to be in %s.", table.origin, heading, ours)
    return np.where(gaps, np.nan, values).astype("f4"), attrs
