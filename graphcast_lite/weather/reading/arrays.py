"""Reading fields out of a stored array, whatever the order of its axes and its packing."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from graphcast_lite.weather.lazy import as_slice
from graphcast_lite.weather.reading.layouts import Layout
from graphcast_lite.weather.reading.pieces import reading_values

Axis = tuple[Any, np.ndarray]  # a dimension, and where on it each ascending label is

_CACHE_BYTES = 2**28
_NETCDF_FILL = 9.9e36  # what NetCDF holds where nothing was written


class Stored(Protocol):
    """The part of `xarray.Variable` that we use, and that our NetCDF reader imitates."""

    @property
    def dims(self) -> tuple[Any, ...]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def attrs(self) -> dict[Any, Any]: ...
    @property
    def encoding(self) -> dict[Any, Any]: ...
    def __getitem__(self, key: Any) -> Any: ...


def unpack(stored: np.ndarray, attrs: Mapping[Any, Any], dtype: str = "float32") -> np.ndarray:
    """Apply CF's packing attributes. The result may share memory with `stored`."""
    values = stored
    if attrs.get("_Unsigned") == "true":
        values = values.astype(f"u{values.itemsize}")
    if "scale_factor" in attrs or "add_offset" in attrs:
        values = values * np.float64(attrs.get("scale_factor", 1)) + attrs.get("add_offset", 0)
    for key in ("_FillValue", "missing_value"):
        for fill in np.ravel(attrs.get(key, ())):
            if fill.dtype.kind in "iuf" and (absent := _equals(stored, fill)).any():
                values = np.where(absent, np.nan, values)
    unmarked = "_FillValue" not in attrs and stored.dtype.kind == "f" and stored.size
    if unmarked and float(np.fmax.reduce(stored, axis=None)) > _NETCDF_FILL:
        values = np.where(np.isfinite(stored) & (stored > _NETCDF_FILL), np.nan, values)
    return values.astype(dtype, copy=False)


def _equals(stored: np.ndarray, fill: np.number) -> np.ndarray:
    """A fill value may be declared with more precision than the data has."""
    if np.isnan(fill):
        return np.zeros((), bool)
    return stored == (fill.astype(stored.dtype) if stored.dtype.kind == "f" else fill)


def packing_step(variable: Stored) -> float:
    """The spacing of the values that a variable's packing or rounding allows."""
    stated = {**variable.encoding, **variable.attrs}  # xarray moves what it has applied
    if "least_significant_digit" in stated:
        return max(10.0 ** -float(stated["least_significant_digit"]), stated.get("scale_factor", 0))
    whole = np.dtype(variable.encoding.get("dtype", variable.dtype)).kind in "iu"
    return float(stated.get("scale_factor", 0)) if whole else 0.0


@dataclass(frozen=True, eq=False, slots=True)
class ArrayReader:
    """A Piece's `read` for one slab of a stored variable."""

    variable: Stored
    origin: str
    fixed: dict[Any, int]  # positions along the axes of members, steps and the like
    time: Axis | None
    level: Axis | None
    space: tuple[Any, ...]
    layout: Layout
    token: object = field(default_factory=object)  # its key in the cache, which outlives it

    def __call__(self, times: np.ndarray, levels: np.ndarray) -> np.ndarray:
        times = self.time[1][times] if self.time else times
        levels = self.level[1][levels] if self.level else levels
        span = self._chunk_times()
        chunk_bytes = 4 * span * len(levels) * math.prod(self.layout.grid.shape)
        if len(times) >= span or chunk_bytes > _CACHE_BYTES // 8:
            return self.block({}, times, levels)
        frames = []
        for chunk, time in (divmod(time, span) for time in times.tolist()):
            key = self.token, chunk, levels.tobytes()
            frames.append(_chunks.get(key, partial(self._read_chunk, chunk, span, levels))[time])
        return np.stack(frames)

    @property
    def in_memory(self) -> bool:
        return getattr(self.variable, "_in_memory", False)

    def _chunk_times(self) -> int:
        if not self.time or self.in_memory:
            return 1
        span = self.variable.encoding.get("preferred_chunks", {}).get(self.time[0], 1)
        return span if isinstance(span, int) else 1

    def _read_chunk(self, chunk: int, span: int, levels: np.ndarray) -> np.ndarray:
        assert self.time
        length = self.variable.shape[self.variable.dims.index(self.time[0])]
        return self.block({}, np.arange(chunk * span, min((chunk + 1) * span, length)), levels)

    def block(
        self, others: dict[Any, np.ndarray], times: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """The fields (*others, time, level, latitude, longitude) at these stored positions."""
        key: dict[Any, Any] = dict.fromkeys(self.variable.dims, slice(None)) | self.fixed
        dims = [*others, *(axis[0] if axis else None for axis in (self.time, self.level))]
        shuffles = []
        for axis, positions in enumerate((*others.values(), times, levels)):
            if len(positions) > 1 and (positions[1:] <= positions[:-1]).any():
                # Libraries read ascending positions best, or only those.
                positions, shuffle = np.unique(positions, return_inverse=True)
                shuffles.append((*[slice(None)] * axis, as_slice(shuffle)))
            if dims[axis] is not None:
                key[dims[axis]] = as_slice(positions)
        with reading_values(self.origin):
            values = unpack(np.asarray(self.variable[tuple(key.values())]), self.variable.attrs)
        stored = [dim for dim in key if dim in others or dim not in self.fixed]
        values = values.transpose([stored.index(d) for d in (*dims, *self.space) if d is not None])
        values = values[tuple(None if dim is None else slice(None) for dim in dims)]
        for index in shuffles:
            values = values[index]
        return self.layout.arrange(values)


def read_together(
    readers: list[ArrayReader], times: list[np.ndarray], levels: np.ndarray
) -> np.ndarray | None:
    """What each reader gives at its times, stacked, or None unless one read can fetch just that."""
    first = readers[0]
    if any(reader.variable is not first.variable for reader in readers):
        return None
    stored = [r.time[1][at] if r.time else at for r, at in zip(readers, times, strict=True)]
    places = np.array([list(reader.fixed.values()) for reader in readers], int)
    found = [np.unique(column, return_inverse=True) for column in places.T]
    if math.prod(len(labels) for labels, _ in found) > len(readers) or np.ptp(stored, 0).any():
        return None
    others = {dim: labels for dim, (labels, _) in zip(first.fixed, found, strict=True)}
    values = first.block(others, stored[0], first.level[1][levels] if first.level else levels)
    order = np.zeros(len(readers), int)
    for labels, inverse in found:
        order = order * len(labels) + inverse
    values = values.reshape(-1, *values.shape[-4:])[as_slice(order)]
    return values.copy() if first.in_memory else values


class _ChunkCache:
    """Recently read runs of frames: one frame of a compressed chunk costs as much as all."""

    def __init__(self) -> None:
        self.chunks: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self.bytes, self.lock = 0, threading.Lock()

    def get(self, key: Hashable, read: Callable[[], np.ndarray]) -> np.ndarray:
        with self.lock:
            if key in self.chunks:
                self.chunks.move_to_end(key)
                return self.chunks[key]
        values = read()
        with self.lock:
            self.bytes += 0 if key in self.chunks else values.nbytes
            self.chunks[key] = values
            while self.bytes > _CACHE_BYTES:
                self.bytes -= self.chunks.popitem(last=False)[1].nbytes
        return values


_chunks = _ChunkCache()
