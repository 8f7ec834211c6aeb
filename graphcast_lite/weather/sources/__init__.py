"""Weather by name: public archives and real-time feeds that need no account."""

from pathlib import Path

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.sources.era5 import open_era5
from graphcast_lite.weather.sources.feeds import download_frames
from graphcast_lite.weather.sources.gfs import GFS
from graphcast_lite.weather.sources.ifs import IFS
from graphcast_lite.weather.times import DurationLike, TimeLike, parse_duration, parse_time

FEEDS = {"ifs": IFS, "gfs": GFS}
CREDITS = {
    "era5": "contains modified Copernicus Climate Change Service information (ERA5), CC BY 4.0",
    "ifs": "based on ECMWF open data (www.ecmwf.int), modified, CC BY 4.0",
    "gfs": "NOAA GFS, public domain",
}
SOURCES = tuple(CREDITS)


def fetch_source(
    name: str,
    needs: Needs | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
) -> xr.Dataset | list[Path]:
    """Find a source's data, and download it if it is a feed.

    Args:
        name: One of `SOURCES`.
        needs: What to fetch. Without it: all of ERA5, or a feed's usual fields on 13 levels.
        start, end, every: The starts to fetch frames for. Without `start`, the latest one.

    Returns:
        ERA5 as a lazy Dataset, or a feed's GRIB files in the cache. Neither has been checked yet.
    """
    first = None if start is None else parse_time(start)
    last = first if end is None else parse_time(end)
    if last is not None and (first is None or last < first):
        raise GraphCastError(f"With {name}, --end needs a --start that is no later.")
    spacing = None if every is None else parse_duration(every)
    if name == "era5":
        return open_era5(needs, first, last, spacing)
    return download_frames(FEEDS[name], needs, first, last, spacing)
