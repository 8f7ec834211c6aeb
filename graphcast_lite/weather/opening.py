"""The one way in for starts, training data, truth, climatologies and forecasts."""

import logging
import os
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.facts import Assume, Statements, parse_statements
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading import SIMULATED, Input, Inputs, as_list, files
from graphcast_lite.weather.reading.analyses import without_our_results
from graphcast_lite.weather.reading.catalogue import Catalogue, NotAForecast
from graphcast_lite.weather.reading.conventions import pieces_of
from graphcast_lite.weather.reading.naming import name_pieces
from graphcast_lite.weather.reading.pieces import NO_FIELDS, Piece, naming
from graphcast_lite.weather.times import DurationLike, TimeLike

log = logging.getLogger(__name__)

Request = tuple[Needs | None, TimeLike | None, TimeLike | None, DurationLike | None]


class _Part(NamedTuple):
    """One file, URL or Dataset."""

    content: Path | str | xr.Dataset
    name: str  # of the input that it belongs to
    named: bool = True  # not just found in a folder or by a glob
    credit: str = ""


def open_weather(
    inputs: Inputs, assume: Assume = None, *, analyses: bool = False, check: bool = True
) -> xr.Dataset:
    """Open weather as one lazy Dataset.

    Args:
        inputs: Files, folders, globs, URLs, Datasets, or `era5`, `ifs`, `gfs` or `demo`.
        assume: Facts that the files leave open or get wrong, such as `"tp.window=6h"`.
        analyses: Pass over forecasts, and refuse if there is nothing else.
        check: Refuse a field whose values are implausible, when it is read.

    Returns:
        Dimensions (time, level, latitude, longitude), all ascending, with longitude in 0..360,
        levels in hPa, and our names and units. An ensemble has a leading `number`.
    """
    catalogue = open_catalogue(inputs, assume, analyses=analyses)
    if not catalogue.variables:
        raise GraphCastError(f"Cannot read {catalogue.source}: {NO_FIELDS}")
    return catalogue.weather(check)


def open_forecast(inputs: Inputs, assume: Assume = None, *, check: bool = True) -> xr.Dataset:
    """Open a forecast, ours or another model's, as one lazy Dataset.

    The arguments are those of `open_weather`. The result has dimensions ([number,] time,
    prediction_timedelta, level, latitude, longitude), where `time` is the start. Raises
    NotAForecast for data without lead times.
    """
    items = as_list(inputs)
    for item in items:
        if isinstance(item, str) and not (files.is_url(item) or files.matches(item)):
            raise NotAForecast(f"There is no file or folder {item!r} that holds a forecast.")
    return open_catalogue(items, assume, results=True).forecast(check)


def open_catalogue(
    inputs: Inputs | Catalogue,
    assume: Assume = None,
    *,
    analyses: bool = False,
    results: bool = False,
    needs: Needs | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
) -> Catalogue:
    """Read the headers of `inputs`, and return what they hold. A Catalogue is returned as it is.

    `assume` and `analyses` are as in `open_weather`. Our own results, in a folder that also holds
    weather, are passed over unless `results` is set. The other arguments tell a source such as
    `ifs` what to fetch.
    """
    if isinstance(inputs, Catalogue):
        return inputs
    statements, items = parse_statements(assume), as_list(inputs)
    parts: dict[object, _Part] = {}  # an input that is given twice counts once
    for item in items:
        for part in _resolve(item, (needs, start, end, every), alone=len(items) == 1):
            key = id(part.content) if isinstance(part.content, xr.Dataset) else part.content
            if part.named or key not in parts:
                parts[key] = part
    if not parts:
        raise GraphCastError("No input was given. Name at least one file, folder or source.")

    pieces, paths = [], set()
    wanted: set[str] = set()  # origins that are read even if they are our results
    for part in progress(parts.values(), desc="Opening", unit=" files"):
        found = name_pieces(_read(part.content, statements), statements)
        pieces += found
        wanted |= {piece.origin for piece in found if part.named or results}
        if isinstance(part.content, xr.Dataset):
            paths |= files.files_behind(part.content)
        elif isinstance(part.content, Path):
            paths.add(str(part.content.absolute()))
    return Catalogue(
        without_our_results(pieces, wanted),
        source=list_some(dict.fromkeys(part.name for part in parts.values()), 3),
        files=tuple(sorted(paths)),
        credits={part.credit for part in parts.values()},
        analyses=analyses,
    )


def _read(content: Path | str | xr.Dataset, statements: Statements) -> list[Piece]:
    if isinstance(content, xr.Dataset):
        with naming(origin := _dataset_name(content)):
            return pieces_of(content.variables, content.attrs, origin, statements)
    if isinstance(content, str):
        return files.url_pieces(content, statements)
    return files.file_pieces(content, str(content), statements)


def _resolve(item: Input, request: Request, alone: bool) -> Iterator[_Part]:
    if isinstance(item, xr.DataArray) and item.name is not None:
        item = item.to_dataset()
    if isinstance(item, xr.Dataset):
        yield _Part(item, _dataset_name(item))
    elif not isinstance(item, str | os.PathLike):
        raise GraphCastError(
            f"Cannot open a {type(item).__name__} as weather or as a forecast. Give a path, a URL, "
            "a Dataset or a named DataArray."
        )
    elif files.is_url(text := str(item)):
        yield _Part(text, files.short_name(text))
    elif item == "demo":
        if Path(text).exists():
            log.warning("`demo` is the bundled weather. For the one in this folder, write ./demo.")
        bundled = resources.files("graphcast_lite") / "demo" / "weather.nc"
        yield _Part(Path(str(bundled)), f"demo ({SIMULATED})")
    elif is_source(item):
        from graphcast_lite.weather.sources import CREDITS, fetch_source  # slow to import

        for content in as_list(fetch_source(text, *request)):
            yield _Part(content, text, credit=CREDITS[text])
    elif alone or not files.is_sidecar(text):
        name, named = files.short_name(text), files.as_path(text)
        yield from (_Part(path, name, path == named) for path in files.expand(text))


def is_source(item: Input) -> bool:
    """Whether this names a public source, and no file or folder."""
    return isinstance(item, str) and item in ("era5", "ifs", "gfs") and not Path(item).exists()


def _dataset_name(dataset: xr.Dataset) -> str:
    if isinstance(path := dataset.encoding.get("source"), str):
        return files.short_name(path)
    opened_by_us = any("sources" in variable.encoding for variable in dataset.variables.values())
    return str((opened_by_us and dataset.attrs.get("source")) or "the Dataset")
