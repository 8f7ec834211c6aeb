"""Values at sites as a tidy table: a row for each start, site, lead and member."""

import re
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.daily import DAY
from graphcast_lite.products.ensemble import is_perturbed
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.times import HOUR

READ_TOGETHER = 2**23  # values
FORMATTED_TOGETHER = 2**17


def as_text(cells: Iterable[str]) -> list[str]:
    """A spreadsheet would run a cell such as `=1+1`. After an apostrophe it is text."""
    return [re.sub(r"^(?='*(\s*[=+\-@]|[\t\r]))", "'", cell) for cell in cells]


def quoted(cell: str) -> str:
    """A user's text as a CSV cell."""
    return '"' + as_text([cell])[0].replace('"', '""') + '"'


def iso_times(times: np.ndarray) -> np.ndarray:
    """Times in UTC as text that pandas, R and spreadsheets read."""
    return np.datetime_as_string(times, "s")


def to_table(values: xr.Dataset) -> pd.DataFrame:
    """The table that `-o OUT.csv` holds, from the result of a forecast or `extract` with sites."""
    if "site" not in values.dims:
        raise GraphCastError("A table needs values at sites. Make them with `sites=`.")
    tables = []
    for start in range(values.sizes["time"]):
        part = _whole_leads(values, start)
        leads = _lead_columns(part)
        table = pd.DataFrame(_site_columns(part)).merge(leads, how="cross")
        columns = _value_columns(part)
        tables.append(table.join(pd.DataFrame(_values(part), columns=list(columns))))
    table = pd.concat(tables, ignore_index=True)
    return table.join(pd.DataFrame(_notes(values), index=table.index))


def convert_to_csv(netcdf: Path, csv: Path) -> None:
    """Write the values at sites that the file `netcdf` holds as the table `csv`."""
    with (
        xr.open_dataset(netcdf, engine="netcdf4", decode_timedelta=True, cache=False) as values,
        csv.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(_csv_text(values))


def _csv_text(values: xr.Dataset) -> Iterator[str]:
    """The same as `to_table(values).to_csv()`, in flat memory and many times as fast."""
    columns, notes = _value_columns(values), _notes(values)
    sites = _site_columns(values)
    header = [*sites, *_lead_columns(_whole_leads(values, 0)), *columns, *notes]
    yield ",".join(map(_cell, header)) + "\n"
    places = [
        f"{quoted(name)},{y:.10g},{x:.10g}," for name, y, x in zip(*sites.values(), strict=True)
    ]
    ending = "".join(f",{_cell(note)}" for note in notes.values()) + "\n"
    for start in range(values.sizes["time"]):
        part = _whole_leads(values, start)
        leads = _lead_columns(part)
        if "date" in leads:
            leads["date"] = np.datetime_as_string(leads["date"].to_numpy(), "D")
        for time in ("time", "valid_time"):
            leads[time] = iso_times(leads[time].to_numpy())
        text = leads.to_csv(header=False, index=False, float_format="%g", lineterminator=",\n")
        labels = text.splitlines()
        stride = max(1, READ_TOGETHER // max(1, len(labels) * len(columns)))
        for first in range(0, len(places) if labels else 0, stride):
            numbers = _values(part.isel(site=slice(first, first + stride)))
            keys = (place + label for place in places[first : first + stride] for label in labels)
            for block in np.array_split(numbers, numbers.size // FORMATTED_TOGETHER + 1):
                rows = zip(_number_rows(block), keys, strict=False)
                yield "".join([f"{key}{row}{ending}" for row, key in rows])


def _number_rows(block: np.ndarray) -> list[str]:
    """Each row's numbers, with commas between. JSON's writer is ten times as fast as Python's."""
    text = orjson.dumps(np.ascontiguousarray(block), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[2:-2].replace("null", "").split("],[") if len(block) else []


def _cell(text: str) -> str:
    return quoted(text) if re.search(r'^\s*[=+\-@]|[",;\t\r\n]', text) else text


def _whole_leads(values: xr.Dataset, start: int) -> xr.Dataset:
    """One start, without the days that only other starts have."""
    part = values.isel(time=start)
    return part.isel({DAY: slice(int(part.valid_time.count()))}) if DAY in part.dims else part


def _site_columns(values: xr.Dataset) -> dict[str, np.ndarray]:
    columns = {"name": "site", "latitude": "latitude", "longitude": "longitude"}
    return {column: values[name].values for column, name in columns.items()}


def _lead_columns(part: xr.Dataset) -> pd.DataFrame:
    """What tells apart the rows of one start and site."""
    start, valid = part.time.values, part.valid_time.values
    leads = pd.DataFrame({"time": start, "lead_hours": (valid - start) / HOUR, "valid_time": valid})
    days = {name: part[name].values for name in ("date", "day_hours", "day_values") if name in part}
    leads = leads.assign(**days)
    if "number" in part.dims:
        leads = leads.merge(pd.DataFrame({"number": part.number.values}), how="cross")
        leads.insert(3, "number", leads.pop("number"))
    return leads


def _value_columns(values: xr.Dataset) -> dict[str, str]:
    """The name and the units of each column of values."""
    columns: dict[str, str] = {}
    for name, field in values.items():
        endings = [f"_{level:g}" for level in field.level.values] if "level" in field.dims else [""]
        columns |= {f"{name}{ending}": str(field.attrs.get("units", "")) for ending in endings}
    return columns


def _notes(values: xr.Dataset) -> dict[str, str]:
    """The columns that are the same in every row."""
    notes = {f"{column}_units": units for column, units in _value_columns(values).items()}
    if DAY in values.dims:
        notes |= {name: values.attrs[name] for name in ("timezone", "sampling")}
    if ("number" in values.dims or "members" in values.attrs) and is_perturbed(values.attrs):
        notes["ensemble"] = "perturbed starts"
    return notes


def _values(part: xr.Dataset) -> np.ndarray:
    """The values of one start, shaped (row, column)."""
    order = [dim for dim in ("site", LEAD, DAY, "number") if dim in part.dims]
    rows = prod(part.sizes[dim] for dim in order)
    fields = [part.variables[name].compute().transpose(*order, ...) for name in part]
    return np.hstack([f.values.reshape(rows, f.sizes.get("level", 1)) for f in fields])
