"""Arrays that compute only the fields asked for.

This is xarray's own lazy indexing, not dask: picking one frame builds no task graph, so it
costs the same from a day of data as from sixty years.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from graphcast_lite.weather.units import convert, is_stated

_BATCH_POINTS = 2**26  # bounds the temporary arrays of a large read


class LazyFields(BackendArray):
    """Shape (..., latitude, longitude). `read` takes an index array for each leading axis."""

    def __init__(
        self, shape: tuple[int, ...], read: Callable[..., np.ndarray], points_read: int = 0
    ) -> None:
        self.shape, self.read, self.dtype = shape, read, np.dtype("float32")
        self.batch = max(1, _BATCH_POINTS // max(points_read, shape[-2] * shape[-1]))

    def __deepcopy__(self, memo: dict) -> "LazyFields":
        return self  # it never changes, and may stand for thousands of files

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._outer
        )

    def _outer(self, key: tuple[Any, ...]) -> np.ndarray:
        indices = [
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part)
            for part, size in zip(key, self.shape, strict=True)
        ]
        dropped = tuple(i for i, part in enumerate(key) if isinstance(part, int | np.integer))
        return self._batched(indices).squeeze(dropped)

    def _batched(self, indices: list[np.ndarray]) -> np.ndarray:
        *leading, rows, columns = indices
        shape = [len(index) for index in indices]
        fields = int(np.prod(shape[:-2]))
        if 0 < fields <= self.batch:
            return self.read(*leading)[..., as_slice(rows), :][..., as_slice(columns)]
        values = np.empty(shape, self.dtype)
        if values.size:
            axis = next(i for i, size in enumerate(shape) if size > 1)
            stride = max(1, self.batch * shape[axis] // fields)
            for first in range(0, shape[axis], stride):
                part = slice(first, first + stride)
                batch = [*indices[:axis], indices[axis][part], *indices[axis + 1 :]]
                values[(slice(None),) * axis + (part,)] = self._batched(batch)
        return values


def lazy_variable(dims: tuple[Any, ...], array: LazyFields, attrs: dict) -> xr.Variable:
    """Wrapped as `xarray.open_dataset` wraps a file's arrays, so that it behaves like them."""
    data: Any = indexing.LazilyIndexedArray(array)
    return xr.Variable(dims, indexing.MemoryCachedArray(indexing.CopyOnWriteArray(data)), attrs)


def in_units(field: xr.DataArray, units: str) -> xr.DataArray:
    """`field` in `units`, lazily. Raises GraphCastError if its own units do not convert.

    If either side states no units, the field is returned as it is.
    """
    own = str(field.attrs.get("units", ""))
    if own == units or not (is_stated(own) and is_stated(units)):
        return field
    name = str(field.name)
    convert(0.0, own, units, name)
    if field.ndim < 2:
        return field.copy(data=convert(field.values, own, units)).assign_attrs(units=units)

    def read(*indices: np.ndarray) -> np.ndarray:
        values = field.variable[tuple(map(as_slice, indices))].values
        return convert(values.astype("float32", copy=False), own, units)

    variable = lazy_variable(field.dims, LazyFields(field.shape, read), field.attrs)
    return xr.DataArray(variable, field.coords, name=field.name).assign_attrs(units=units)


def as_slice(index: np.ndarray) -> slice | np.ndarray:
    """The same selection as a slice where possible: slices copy nothing and read in one piece."""
    step = int(index[1] - index[0]) if len(index) > 1 else 1
    if step == 0 or len(index) == 0 or (len(index) > 2 and (np.diff(index) != step).any()):
        return index
    stop = int(index[-1]) + (1 if step > 0 else -1)
    return slice(int(index[0]), stop if stop >= 0 else None, step)
