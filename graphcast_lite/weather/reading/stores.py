"""Zarr stores, of format 2 or 3."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.pieces import Piece, Unreadable, check_size
from graphcast_lite.weather.variables import rows_named

_MAX_CHUNK = 2**31
_UNDECODED: dict[str, Any] = {
    "engine": "store",
    "decode_cf": False,
    "cache": False,
    "create_default_indexes": False,
}
_MISSING_MARKS = ("_FillValue", "missing_value")


def zarr_pieces(store: Path | str, origin: str, statements: Statements) -> list[Piece]:
    """The fields of a store.

    Args:
        store: A folder, or a URL.
        origin: Its name in messages.
        statements: The user's facts, of which the units of times and steps apply here.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # about unconsolidated metadata
            dataset = _open(store, origin)
        return pieces_of(dataset.variables, dataset.attrs, origin, statements)
    except GraphCastError:
        raise
    except FileNotFoundError as error:
        raise Unreadable("there is no Zarr group there, or it is not public.") from error
    except Exception as error:  # zarr and each of its codecs have their own exceptions
        raise Unreadable(f"it is not a readable Zarr store ({error}).") from error


def _open(location: Path | str, origin: str) -> xr.Dataset:
    import zarr  # slow to import, as are the stores that are built on it

    from graphcast_lite.weather.reading.strict_store import StrictStore
    from graphcast_lite.weather.remote_zarr import RemoteStore

    # As text, a path with `::` in it would be taken for a chain of URLs.
    is_local = isinstance(location, Path)
    store = (
        zarr.storage.LocalStore(location, read_only=True)
        if is_local
        else RemoteStore(str(location))
    )
    dataset, arrays = _undecoded(store)
    for variable in dataset.variables.values():
        _check(variable.encoding)
    fields = {str(name): field.variable for name, field in dataset.items() if field.ndim > 1}
    if strict := {n for n in fields if _hides_absent_chunks(n, fields[n], arrays[n].fill_value)}:
        dataset, _ = _undecoded(StrictStore(store, strict, origin))
    return dataset


def _undecoded(store: Any) -> tuple[xr.Dataset, dict[str, Any]]:
    """The Dataset, and Zarr's own arrays: not every xarray passes on their fill values."""
    group = xr.backends.ZarrStore.open_group(store, mode="r", consolidated=None)
    return xr.open_dataset(group, **_UNDECODED), group.members


def _hides_absent_chunks(name: str, field: xr.Variable, fill: float | None) -> bool:
    """Whether a chunk that is absent would read as plausible weather.

    Zarr leaves out a chunk that holds only the fill value, and cannot tell it from one that was
    lost. That does no harm if the fill value means "missing". Zero is also a real value for whole
    chunks of some fields, such as precipitation.
    """
    rows, attrs = rows_named(name), field.attrs
    if field.dtype.kind not in "iuf":
        return False
    fill = fill or 0
    if np.isnan(fill) or any(fill in np.ravel(attrs.get(key, ())) for key in _MISSING_MARKS):
        return False
    if fill * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0) != 0:
        return "scale_factor" in attrs or "add_offset" in attrs or bool(rows)
    on_levels = field.ndim > 3
    return bool(rows) and not any(
        row.non_negative or (row.kind == "static" and not on_levels) for row in rows
    )


def _check(encoding: dict[str, Any]) -> None:
    check_size("values in a chunk", math.prod(encoding.get("chunks", ())), _MAX_CHUNK)
    codecs = [encoding.get(key) for key in ("filters", "compressors", "serializer")]
    if "pickle" in repr(codecs).lower():
        raise Unreadable("it holds pickled data, which can run code. We never load that.")
