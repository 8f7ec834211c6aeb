"""The credit for a CSV file, which has no place for one."""

import json
from pathlib import Path
from urllib.parse import quote

import xarray as xr

from graphcast_lite.weather.atomic import atomic_write


def write_table_metadata(table: Path, data: xr.Dataset) -> None:
    """Put the source and licence of `data`, if it has one, beside `table` as W3C CSVW metadata."""
    path = table.with_name(f"{table.name}-metadata.json")
    if "license" not in data.attrs:
        path.unlink(missing_ok=True)
        return
    metadata = {
        "@context": "http://www.w3.org/ns/csvw",
        "url": quote(table.name),
        "dc:source": data.attrs.get("source", ""),
        "dc:rights": data.attrs["license"],
    }
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(metadata, indent=2) + "\n")
