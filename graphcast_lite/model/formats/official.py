"""DeepMind's released weights by name, with their statistics and ERA5's static fields."""

import logging
import zipfile
import zlib
from pathlib import Path
from urllib.parse import quote

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.cache import cache_folder
from graphcast_lite.weather.remote import base_url
from graphcast_lite.weather.sources.era5 import WEATHERBENCH, open_store
from graphcast_lite.weather.sources.feeds import STATIC

log = logging.getLogger(__name__)

OFFICIAL = {
    "graphcast": "GraphCast - ERA5 1979-2017 - resolution 0.25 - pressure levels 37"
    " - mesh 2to6 - precipitation input and output.npz",
    "graphcast-small": "GraphCast_small - ERA5 1979-2015 - resolution 1.0 - pressure levels 13"
    " - mesh 2to5 - precipitation input and output.npz",
    "graphcast-operational": "GraphCast_operational - ERA5-HRES 1979-2021 - resolution 0.25"
    " - pressure levels 13 - mesh 2to6 - precipitation output only.npz",
}
CREDIT = "Google DeepMind, CC BY 4.0"
STATISTICS_FILES = ("mean_by_level.nc", "stddev_by_level.nc", "diffs_stddev_by_level.nc")


def fetch_official(name: str) -> tuple[Path, Path, Path]:
    """The checkpoint, the folder of statistics and the static fields, downloaded on first use."""
    from graphcast_lite.weather.downloads import download_once  # pooch is slow to import

    folder = cache_folder() / "official"
    checkpoint, static = folder / f"{name}.npz", folder / "era5_static.nc"
    if not checkpoint.exists():
        log.info(f"Downloading {name} ({CREDIT}) to {folder}.")
    base = base_url("WEIGHTS")
    download_once(f"{base}/params/{quote(OFFICIAL[name])}", checkpoint, _is_checkpoint)
    for file in STATISTICS_FILES:
        download_once(f"{base}/stats/{file}", folder / "stats" / file, _is_netcdf)
    if not static.exists():
        _fetch_static(static)
    return checkpoint, folder / "stats", static


def _fetch_static(path: Path) -> None:
    """At 0.25 degree: the 1 degree model was trained on every fourth of these points."""
    era5 = open_store(WEATHERBENCH)
    if set(STATIC) <= set(era5):
        fields = open_weather(era5[list(STATIC)]).load()
        if fields.to_dataarray().notnull().all():
            with atomic_write(path) as scratch:
                fields.drop_encoding().to_netcdf(scratch, engine="netcdf4")
            return
    raise GraphCastError(f"{WEATHERBENCH} on the ERA5 server lacks {' or '.join(STATIC)}.")


# A mirror may state no checksum, and a proxy may answer with a page of its own.
def _is_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False


def _is_netcdf(path: Path) -> bool:
    try:
        return bool(xr.load_dataset(path, engine="netcdf4"))
    except (OSError, RuntimeError):
        return False
