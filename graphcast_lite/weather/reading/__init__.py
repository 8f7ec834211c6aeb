"""Reading weather, however it was saved.

Each file is reduced to pieces (`netcdf`, `stores` and `conventions`; `grib`) from its header
alone. `merging` lays the pieces out as one Dataset, and reads a piece only when asked for it.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.files import (
    as_path,
    expand,
    file_pieces,
    is_sidecar,
    is_url,
    short_name,
    url_pieces,
)
from graphcast_lite.weather.reading.merging import merge, series_of
from graphcast_lite.weather.reading.netcdf import close_files
from graphcast_lite.weather.reading.pieces import Piece, naming
from graphcast_lite.weather.variables import is_static

log = logging.getLogger(__name__)

Input = str | os.PathLike | xr.Dataset | xr.DataArray
Inputs = Input | Iterable[Input]
SIMULATED = "simulated weather"  # in the `source` of the demo's weather, and of all made from it


def open_weather(inputs: Inputs, assume: Any = None) -> xr.Dataset:
    """Open files, folders, globs, URLs, source names or Datasets as one lazy Dataset.

    The result has dimensions (time, level, latitude, longitude), all ascending, with longitude in
    0..360, levels in hPa, and our names and units. An ensemble has a leading `number`.
    """
    return open_inputs(inputs)


def open_inputs(
    inputs: Inputs, *, scored: Collection[Path] | None = None, **request: Any
) -> xr.Dataset:
    """`open_weather`, with a `request` that tells a source such as `ifs` what to fetch.

    If the inputs are the truth for some forecasts, `scored` has the files of those.
    """
    items = as_list(inputs)
    parts: dict[Any, Path | str | xr.Dataset] = {}  # by identity: an input named twice counts once
    names, named = [], set()
    for item in items:
        name, found = _resolve(item, request, alone=len(items) == 1)
        names += [name] if found else []
        named |= {as_path(item)} if isinstance(item, str | os.PathLike) else set()
        parts |= {id(part) if isinstance(part, xr.Dataset) else part: part for part in found}
    if not parts:
        raise GraphCastError("No input was given. Name at least one file, folder or source.")
    first, *rest = parts.values()
    if not rest and isinstance(first, xr.Dataset) and _is_ours(first):
        return first

    read = {key: _read(parts[key]) for key in progress(parts, desc="Opening", unit=" files")}
    if strays := _strays(read, named, scored):
        log.info("Passing over %s: a result, not weather.", list_some(file.name for file in strays))
    pieces = [piece for key in read if key not in strays for piece in read[key]]
    weather = merge(pieces)
    source = list_some(dict.fromkeys(names), 3)
    if SIMULATED not in source and any(SIMULATED in p.about.get("source", "") for p in pieces):
        source += f" ({SIMULATED})"
    weather.attrs["source"] = source
    weather.set_close(close_files)
    return weather


def as_list(inputs: Any) -> list[Any]:
    """One input or several, as a list."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, Input)
    return list(inputs) if several else [inputs]


def _read(part: Path | str | xr.Dataset) -> list[Piece]:
    if isinstance(part, xr.Dataset):
        with naming(origin := _dataset_name(part)):
            return pieces_of(part.variables, part.attrs, origin)
    return url_pieces(part) if isinstance(part, str) else file_pieces(part, str(part))


def _strays(
    read: dict[Any, list[Piece]], named: set[Path], scored: Collection[Path] | None
) -> list[Path]:
    """Results that lie among the weather, where they would pass for its latest frames.

    One that is named on purpose may start a forecast. It is never the truth beside real weather.
    """
    files = [key for key in read if isinstance(key, Path)]
    if scored is None:
        strays = [file for file in files if read[file][0].is_our_result and file not in named]
    else:
        strays = [file for file in files if read[file][0].is_our_result or file.resolve() in scored]
    others = (piece for key in read.keys() - strays for piece in read[key])
    return strays if any(p.times is not None and not is_static(p.name) for p in others) else []


def _resolve(item: Any, request: dict[str, Any], alone: bool) -> tuple[str, list[Any]]:
    """An input's short name, and the paths, URLs or Datasets in it."""
    if isinstance(item, xr.DataArray) and item.name is not None:
        item = item.to_dataset()
    if isinstance(item, xr.Dataset):
        return _dataset_name(item), [item]
    if not isinstance(item, str | os.PathLike):
        raise GraphCastError(
            f"Cannot open a {type(item).__name__} as weather. Give a path, a URL, a Dataset "
            "or a named DataArray."
        )
    text = str(item)
    if is_url(text):
        return short_name(text), [text]
    if item == "demo":
        if Path(text).exists():
            log.warning("`demo` is the bundled weather. For the one in this folder, write ./demo.")
        bundled = resources.files("graphcast_lite") / "demo" / "weather.nc"
        return f"demo ({SIMULATED})", [Path(str(bundled))]
    if text.isalnum() and not Path(text).exists() and (source := _source(text)):
        dataset = source(text, **request)
        return str(dataset.attrs.get("source", text)), [dataset]
    return short_name(text), [] if is_sidecar(text) and not alone else expand(text)


def _source(name: str) -> Callable[..., xr.Dataset] | None:
    from graphcast_lite.weather.sources import SOURCES, open_source  # they read with this module

    return open_source if name in SOURCES else None


def _dataset_name(dataset: xr.Dataset) -> str:
    path = dataset.encoding.get("source")
    return short_name(path) if isinstance(path, str) else "the Dataset"


def _is_ours(dataset: xr.Dataset) -> bool:
    """Whether this is an earlier result, or a part of one, which still knows its empty slots."""
    ordered = all(i.is_monotonic_increasing and i.is_unique for i in dataset.indexes.values())
    filled = bool(dataset.data_vars) and all(dataset.sizes.values())
    return ordered and filled and all(series_of(dataset, n) for n in dataset.data_vars)
