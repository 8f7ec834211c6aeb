"""From what a user names to the files and stores in it, and from each of those to pieces."""

import atexit
import glob
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading.csv_series import csv_pieces
from graphcast_lite.weather.reading.grib import grib_pieces
from graphcast_lite.weather.reading.netcdf import netcdf_pieces
from graphcast_lite.weather.reading.pieces import (
    UNFINISHED,
    UNFINISHED_RUN,
    Piece,
    Unreadable,
    check_size,
    naming,
)
from graphcast_lite.weather.reading.stores import zarr_pieces

_SUFFIXES = (".nc", ".nc3", ".nc4", ".netcdf", ".cdf", ".grib", ".grib1", ".grib2", ".grb", ".grb2")
_UNFINISHED = (".part", ".crdownload", ".download", ".tmp", f".{UNFINISHED}")


def is_url(text: str) -> bool:
    """Whether the input is remote."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9]+://", text))


def as_path(text: str | os.PathLike) -> Path:
    """With `~` spelled out. `Path.expanduser` fails on a name such as `~draft.nc`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def short_name(text: str) -> str:
    """The last part of a path or URL: no folders, credentials or query."""
    return Path(urlsplit(text).path).name if is_url(text) else Path(text).absolute().name


def url_pieces(url: str, statements: Statements) -> list[Piece]:
    """A Zarr store is read in place. Any other file is downloaded to the cache, once."""
    from graphcast_lite.weather.downloads import download  # slow to import

    origin, path = short_name(url), urlsplit(url).path
    if ("zarr" in path.lower() or path.endswith("/")) and not path.endswith((*_SUFFIXES, ".zip")):
        with naming(origin):
            return zarr_pieces(url, origin, statements)
    return file_pieces(download(url), origin, statements)


def matches(text: str) -> list[Path]:
    """The path, if it exists, or else what it matches as a glob."""
    path = as_path(text)
    if not text or is_url(text):
        return []
    if path.exists():
        return [path]
    # A folder that exists is meant as it is written, even with brackets in its name.
    base = next(parent for parent in path.parents if parent.is_dir())
    names = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    return [base / name for name in sorted(names)]


def files_behind(data: xr.Dataset | xr.DataArray) -> set[str]:
    """The files that we or xarray opened `data` from, whether or not it has been loaded since."""
    encodings = [data.encoding]
    if isinstance(data, xr.Dataset):
        encodings += [variable.encoding for variable in data.variables.values()]
    files = {file for encoding in encodings for file in encoding.get("sources", ())}
    return files | {str(encoding["source"]) for encoding in encodings if "source" in encoding}


def expand(text: str) -> list[Path]:
    """The files and stores that a path, folder or glob stands for."""
    path = as_path(text)
    if path.exists() and (is_store(path) or not path.is_dir()):
        return [path]
    if not (paths := matches(text)):
        raise GraphCastError(
            f"There is no file or folder {text!r}. Give a path, a glob, a URL, "
            "or one of era5, ifs, gfs and demo."
        )
    wanted = [match for match in paths if match == path or not _is_scratch(match)]
    found = [file for match in wanted for file in walk(match)]
    if not found:
        raise GraphCastError(f"There are no NetCDF, GRIB or Zarr data in {text}.")
    return found


def is_sidecar(text: str) -> bool:
    """Whether this is an index file, which a shell's `*` sweeps up with the data."""
    return text.endswith((".idx", ".index"))


def is_surely_weather(text: str) -> bool:
    """Whether this is a URL, a Zarr store, or a NetCDF or GRIB file."""
    path = as_path(text)
    return (
        is_url(text) or is_store(path) or (path.is_file() and _format(path) in ("netcdf", "grib"))
    )


def walk(path: Path) -> Iterator[Path]:
    """Weather files at any depth. Notes, scripts, index files and hidden files are passed over."""
    if is_store(path):
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            loops = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
            if not (child.name.startswith((".", "__MACOSX")) or loops or _is_scratch(child)):
                yield from walk(child)
    elif path.suffix.lower() in _SUFFIXES:
        yield path
    elif path.is_file():
        kind = _format(path)
        # Spreadsheets and NumPy's archives are ZIP files too.
        if kind in ("netcdf", "grib") or (kind == "zip" and path.suffix.lower() in (".zip", "")):
            yield path


def _is_scratch(path: Path) -> bool:
    return path.suffix.startswith(_UNFINISHED) or is_sidecar(path.name)


def is_store(path: Path) -> bool:
    """Whether this is a Zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zmetadata"))


def _format(path: Path) -> str | None:
    """By content: the Climate Data Store calls ZIP files `.nc`, and GFS files have no suffix."""
    with path.open("rb") as file:
        head = file.read(256)
    if head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")):
        return "netcdf"
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    # A bulletin's header may come first.
    return "grib" if re.search(rb"GRIB...[\x01\x02]", head, re.DOTALL) else None


def file_pieces(
    path: Path, origin: str, statements: Statements, in_archive: bool = False
) -> list[Piece]:
    """The fields of one file or store."""
    with naming(origin):
        path = path.absolute()  # we read later, perhaps from another working directory
        if re.search(rf"\.{UNFINISHED}(-\d+)?$", path.name):
            raise Unreadable(UNFINISHED_RUN)
        if path.is_dir():
            return zarr_pieces(path, origin, statements)
        if path.stat().st_size == 0:
            raise Unreadable("it is empty.")
        if path.suffix.lower() == ".csv":
            return csv_pieces(path, origin)
        match _format(path):
            case "netcdf":
                return netcdf_pieces(path, origin, statements)
            case "grib":
                return grib_pieces(path, origin)
            case "zip" if not in_archive:
                if members := list(walk(_unzip(path))):
                    return [
                        piece
                        for member in members
                        for piece in file_pieces(
                            member, f"{origin}:{member.name}", statements, True
                        )
                    ]
        raise Unreadable("it is not NetCDF, GRIB or Zarr, or a ZIP of them.")


def _unzip(path: Path) -> Path:
    """Unpack into a temporary folder that lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="graphcast-lite-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_size("bytes unpacked", size, max(2**28, 200 * path.stat().st_size))
            if size > shutil.disk_usage(folder).free:
                raise Unreadable("it does not fit in the temporary folder. Unzip it yourself.")
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise Unreadable(f"it is a truncated or damaged ZIP file ({error}).") from error
    return folder
