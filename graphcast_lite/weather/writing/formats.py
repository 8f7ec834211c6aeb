"""Which format a path names, what that can hold, and which writer writes it."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from numpy.typing import ArrayLike

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.writing.grib_keys import check_grib
from graphcast_lite.weather.writing.writer import Writer

# Each writer is imported on demand: its library takes a while to load, and ecCodes is optional.
NETCDF, ZARR, GRIB = "netcdf_file.NetCDFWriter", "zarr_store.ZarrWriter", "grib_file.GribWriter"
FORMATS = {
    ".nc": NETCDF,
    ".nc4": NETCDF,
    ".zarr": ZARR,
    ".grib2": GRIB,
    ".grb2": GRIB,
    ".grib": GRIB,
}


def check_writable(
    path: str | Path,
    variables: Iterable[str],
    latitude: ArrayLike = (),
    longitude: ArrayLike = (),
    members: ArrayLike | None = None,
    dims: Iterable[str] = (),
) -> None:
    """Refuse, before any slow work, what the format of `path` cannot hold.

    Args:
        path: The output, whose suffix names the format.
        variables, latitude, longitude, members, dims: Those of the forecast, as far as known.
    """
    if _format(path) == GRIB:
        check_grib(variables, latitude, longitude, members, dims)


def writer_for(path: str | Path) -> type[Writer]:
    """The writer of the format that the suffix of `path` names."""
    module, _, name = _format(path).partition(".")
    return getattr(import_module(f"{__package__}.{module}"), name)


def _format(path: str | Path) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise GraphCastError(f"Cannot tell the format of {path}. End it in .nc, .zarr or .grib2.")
    return FORMATS[suffix]
