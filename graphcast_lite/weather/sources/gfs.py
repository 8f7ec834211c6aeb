"""NOAA's GFS at 0.25 degree."""

from itertools import pairwise

import pandas as pd

from graphcast_lite.weather.remote import base_url
from graphcast_lite.weather.sources.feeds import RAIN, Feed, Field, Files

ATMOS_SINCE = pd.Timestamp("2021-03-23")
UPPER_AIR = {
    "HGT": "geopotential",
    "SPFH": "specific_humidity",
    "TMP": "temperature",
    "UGRD": "u_component_of_wind",
    "VGRD": "v_component_of_wind",
    "VVEL": "vertical_velocity",  # Pa/s, where DZDT is m/s
}
SURFACE = {
    ("UGRD", "10 m above ground", "anl"): "10m_u_component_of_wind",
    ("VGRD", "10 m above ground", "anl"): "10m_v_component_of_wind",
    ("TMP", "2 m above ground", "anl"): "2m_temperature",
    ("DPT", "2 m above ground", "anl"): "2m_dewpoint_temperature",
    ("PRMSL", "mean sea level", "anl"): "mean_sea_level_pressure",
    ("PRES", "surface", "anl"): "surface_pressure",
    ("HGT", "surface", "anl"): "geopotential_at_surface",
    ("LAND", "surface", "anl"): "land_sea_mask",
    ("APCP", "surface", "0-6 hour acc fcst"): RAIN,
}


def layouts(run: pd.Timestamp, step: int) -> list[Files]:
    """GFS v16's and v17's. Each has a main file, and one with the rarer levels, such as 125 hPa."""
    folder, cycle = f"{base_url('GFS')}/gfs.{run:%Y%m%d/%H}", f"gfs.t{run:%H}z"
    atmos = f"{folder}/atmos" if run >= ATMOS_SINCE else folder
    v16 = [f"{atmos}/{cycle}.{kind}.0p25.f{step:03d}" for kind in ("pgrb2", "pgrb2b")]
    v17 = [
        f"{folder}/products/atmos/grib2/0p25/{cycle}.{kind}.0p25.f{step:03d}.grib2"
        for kind in ("pres_a", "pres_b")
    ]
    return [[(url, f"{url}.idx") for url in urls] for urls in (v16, v17)]


def read_index(text: str) -> dict[Field, slice]:
    """A line a record, such as `7:5108:d=2024010100:TMP:850 mb:anl:`. Each ends at the next."""
    records = [line.split(":")[1:6] for line in text.strip().splitlines()]
    ends = dict(pairwise(sorted({int(record[0]) for record in records})))
    index: dict[Field, slice] = {}
    for offset, _, name, level, window in records:
        part = slice(int(offset), ends.get(int(offset)))
        if name in UPPER_AIR and level.endswith(" mb"):
            index[UPPER_AIR[name], float(level.removesuffix(" mb"))] = part
        elif (name, level, window) in SURFACE:
            index[SURFACE[name, level, window], None] = part
    return index


GFS = Feed(
    "gfs",
    layouts,
    read_index,
    "Runs appear about 4 hours after their start, and go back to 2021. "
    "Leave --start out for the latest, or use era5 for earlier dates.",
)
