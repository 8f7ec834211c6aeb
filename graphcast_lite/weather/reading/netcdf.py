"""NetCDF files, opened without xarray: that is several times faster over a folder of thousands."""

import math
import mmap
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary, finalize

import netCDF4
import numpy as np
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.pieces import Piece, Unreadable

_ATTRIBUTES = {
    *("units", "calendar", "long_name", "standard_name", "cell_methods", "coordinates", "bounds"),
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("statistic", "dataset", "level_desc", "table", "GRIB_stepType", "GRIB_typeOfLevel"),
    *("GRIB_dataType", "time_window", "accumulation_window", "ensemble_statistic"),
    *("climatology", "climo_period", "least_significant_digit"),
}
_MAX_OPEN = 32
_LOCK: Any = NETCDF4_PYTHON_LOCK
_orphans: list[netCDF4.Dataset] = []


class _File:
    """A file that is open only while it is among the most recently used.

    The NetCDF and HDF5 libraries are not thread-safe: hold xarray's lock around any use.
    """

    recent: ClassVar[WeakKeyDictionary["_File", None]] = WeakKeyDictionary()

    def __init__(self, path: Path) -> None:
        self.path, self.version = path, _version(path)
        self.has_strings = False
        self.handle: netCDF4.Dataset | None = None
        self.image: mmap.mmap | None = None
        self.closer: finalize | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"handle": None, "image": None, "closer": None}

    def open(self) -> netCDF4.Dataset:
        if _version(self.path) != self.version:
            raise GraphCastError(f"{self.path} has changed since it was opened. Open it again.")
        if self.handle is None:
            _close_orphans()
            if len(self.recent) >= _MAX_OPEN:
                next(iter(self.recent)).close()
            # HDF5 crashes the process when handles on one file come and go and one of them reads
            # strings, such as ERA5's `expver`. It takes a memory map for a file of its own.
            if self.has_strings:
                with self.path.open("rb") as file:
                    self.image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            name = self.path if self.image is None else "image"
            self.handle = netCDF4.Dataset(name, memory=self.image)
            self.handle.set_auto_maskandscale(False)
            self.closer = finalize(self, _abandon, self.handle)
        self.recent[self] = self.recent.pop(self, None)  # to the back of the queue
        return self.handle

    def close(self) -> None:
        if self.handle is not None and self.closer is not None:
            self.closer.detach()
            self.handle.close()
        self.handle = self.image = None
        self.recent.pop(self, None)


def _abandon(handle: netCDF4.Dataset) -> None:
    """The garbage collector may run in a thread that holds the lock. Then closing has to wait."""
    _orphans.append(handle)
    if not _LOCK.locked():
        with _LOCK:
            _close_orphans()


def _close_orphans() -> None:
    while _orphans:
        _orphans.pop().close()


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def close_files() -> None:
    """Let go of all files, so that they can be replaced. A later read opens them again."""
    with _LOCK:
        _close_orphans()
        for file in list(_File.recent):
            file.close()


class _Variable:
    """A variable's header, and its values on demand."""

    __slots__ = ("attrs", "dims", "dtype", "encoding", "file", "name", "shape", "size")

    def __init__(self, file: _File, variable: netCDF4.Variable) -> None:
        self.file, self.name = file, variable.name
        self.dims, self.shape = variable.dimensions, variable.shape
        self.size, self.dtype = math.prod(self.shape), np.dtype(variable.dtype)
        self.attrs = {
            k: variable.getncattr(k) for k in _ATTRIBUTES.intersection(variable.ncattrs())
        }
        self.encoding = {}
        if len(self.dims) > 2 and isinstance(chunks := variable.chunking(), list):
            self.encoding["preferred_chunks"] = dict(zip(self.dims, chunks, strict=True))

    def __getitem__(self, key: Any) -> np.ndarray:
        with _LOCK:
            variable = self.file.open().variables[self.name]
            values = variable[key]
            if self.encoding:  # empties HDF5's cache, which would keep megabytes for each variable
                variable.set_var_chunk_cache()
            if self.file.image is not None and hasattr(mmap, "MADV_DONTNEED"):
                self.file.image.madvise(mmap.MADV_DONTNEED)
            return values


def _least_size(handle: netCDF4.Dataset) -> int:
    """The bytes that a classic file's header and values take, leaving out any padding."""
    size = sum(8 + len(name) for name in handle.dimensions)
    for owner in (handle, *handle.variables.values()):
        for name, value in owner.__dict__.items():
            size += (
                12 + len(name) + (len(value) if isinstance(value, str | bytes) else value.nbytes)
            )
    for name, variable in handle.variables.items():
        values = math.prod(variable.shape) * variable.dtype.itemsize
        size += 28 + len(name) + 4 * variable.ndim + values
    return size + 32


def netcdf_pieces(path: Path, origin: str, statements: Statements) -> list[Piece]:
    """The fields of a NetCDF 3 or 4 file."""
    file = _File(path)
    try:
        with _LOCK:
            handle = file.open()
            variables = {name: _Variable(file, v) for name, v in handle.variables.items()}
            attrs = handle.__dict__
            # The library reads zeros past the end of a classic file, without a word.
            if handle.disk_format == "NETCDF3" and path.stat().st_size < _least_size(handle):
                raise Unreadable("it is shorter than its header says. Download it again.")
            if any(variable.dtype is str for variable in handle.variables.values()):
                file.close()
                file.has_strings = True
        return pieces_of(variables, attrs, origin, statements)
    except (OSError, RuntimeError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unreadable(f"it is truncated or damaged ({reason}).") from error
    finally:
        with _LOCK:
            file.close()
