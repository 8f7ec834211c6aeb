"""Zarr stores, of format 2 or 3."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.pieces import Piece, Unreadable, check_size
from graphcast_lite.weather.variables import rows_named

if TYPE_CHECKING:
    from zarr.abc.store import Store

_MAX_CHUNK = 2**31
_MISSING_MARKS = ("_FillValue", "missing_value")


def zarr_pieces(store: "Path | str | Store", origin: str) -> list[Piece]:
    """The fields of a store.

    Args:
        store: A folder, a URL, or one of zarr's stores.
        origin: Its name in messages.
    """
    try:
        store = _as_store(store)
        dataset = _undecoded(store)
        for variable in dataset.variables.values():
            _check(variable.encoding)
        if names := {str(name) for name, field in dataset.items() if _hides_absent_chunks(field)}:
            from graphcast_lite.weather.reading.strict_store import StrictStore

            dataset = _undecoded(StrictStore(store, names, origin))
        return pieces_of(dataset.variables, dataset.attrs, origin)
    except GraphCastError:
        raise
    except FileNotFoundError as error:
        raise Unreadable("there is no Zarr group there, or it is not public.") from error
    except Exception as error:  # zarr and each of its codecs have their own exceptions
        raise Unreadable(f"it is not a readable Zarr store ({error}).") from error


def open_store(store: Any, **options: Any) -> xr.Dataset:
    """Without dask."""
    return xr.open_dataset(_as_store(store), engine="zarr", **options)


def _as_store(store: "Path | str | Store") -> "Store":
    # zarr is slow to import.
    if isinstance(store, str):
        from graphcast_lite.weather.remote_zarr import RemoteStore

        return RemoteStore(store)
    from zarr.storage import LocalStore

    # As text, a path with `::` in it would be taken for a chain of URLs.
    return LocalStore(store, read_only=True) if isinstance(store, Path) else store


def _undecoded(store: "Store") -> xr.Dataset:
    with warnings.catch_warnings(action="ignore"):  # about unconsolidated metadata
        return open_store(store, decode_cf=False, cache=False, create_default_indexes=False)


def _hides_absent_chunks(field: xr.DataArray) -> bool:
    """Whether a chunk that is absent would read as plausible weather.

    Zarr leaves out a chunk that holds only the fill value, and cannot tell it from one that was
    lost. That does no harm if the fill value means "missing". Zero is also a real value for whole
    chunks of some fields, such as precipitation.
    """
    rows, attrs = rows_named(str(field.name)), field.attrs
    if field.ndim < 2 or field.dtype.kind not in "iuf":
        return False
    fill = field.encoding.get("fill_value", attrs.get("_FillValue")) or 0
    if np.isnan(fill) or any(fill in np.ravel(attrs.get(key, ())) for key in _MISSING_MARKS):
        return False
    if fill * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0) != 0:
        return "scale_factor" in attrs or "add_offset" in attrs or bool(rows)
    on_levels = field.ndim > 3
    return bool(rows) and not any(
        row.non_negative or (row.kind == "static" and not on_levels) for row in rows
    )


def _check(encoding: dict[Any, Any]) -> None:
    check_size("values in a chunk", math.prod(encoding.get("chunks", ())), _MAX_CHUNK)
    codecs = [encoding.get(key) for key in ("filters", "compressors", "serializer")]
    if "pickle" in repr(codecs).lower():
        raise Unreadable("it holds pickled data, which can run code. We never load that.")
