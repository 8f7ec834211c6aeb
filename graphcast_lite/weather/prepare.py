"""Any weather, cut and regridded into a local Zarr store that is quick to train on."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite import __version__
from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.cache import digest
from graphcast_lite.weather.checks import list_times
from graphcast_lite.weather.facts import Assume, parse_statements
from graphcast_lite.weather.grid import Grid, is_global
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.opening import is_source, open_catalogue
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.reading.pieces import FORMAT, ZERO
from graphcast_lite.weather.regrid import regrid
from graphcast_lite.weather.selection import Selection, extent
from graphcast_lite.weather.sources.feeds import RAIN, STATIC, USUAL
from graphcast_lite.weather.times import (
    DurationLike,
    TimeLike,
    format_time,
    parse_duration,
    parse_time,
)
from graphcast_lite.weather.variables import VARIABLES, canonical_name
from graphcast_lite.weather.writing import check_output, fingerprint
from graphcast_lite.weather.writing.prepared_store import write_store

log = logging.getLogger(__name__)

BLOCK_BYTES = 2**27  # of input, read between two records of progress
FINEST = 0.05  # degrees


class _Task(Protocol):
    @property
    def given_forcings(self) -> tuple[str, ...]: ...


class HasNeeds(Protocol):
    """A model, which this package cannot import."""

    @property
    def needs(self) -> Needs: ...
    @property
    def task(self) -> _Task: ...


def prepare(
    inputs: Inputs,
    output: str | Path,
    *,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    every: DurationLike | None = None,
    variables: str | Iterable[str] | None = None,
    levels: str | float | Iterable[float] | None = None,
    region: str | Iterable[float] | None = None,
    resolution: float | str | None = None,
    model: HasNeeds | None = None,
    allow_coarse: bool = False,
    assume: Assume = None,
    overwrite: bool = False,
) -> Path:
    """Write part of `inputs` to a Zarr store. After an interruption, the same call resumes.

    Args:
        inputs: Anything that `open_weather` takes.
        output: A path that ends in .zarr.
        start, end: The first and last time, in UTC. A source without `end` gives `start` alone.
        every: The spacing of the times to keep, such as "12h".
        variables, levels, region: What to keep: names, hPa, and south, north, west, east.
        resolution: The spacing in degrees of a grid to regrid to.
        model: From `load_model`. It sets the grid, variables, levels and time step that are not
            given, and adds the earlier frames that it needs to forecast from `start`.
        allow_coarse: Accept data that is over twice as coarse as that grid.
        assume: Facts that the input leaves open, such as "tp.window=6h".
        overwrite: Replace an existing store, or an unfinished one of another request.

    Returns:
        The path of the store.
    """
    if Path(output).suffix != ".zarr":
        raise GraphCastError(f"prepare writes a Zarr store: end {output} in .zarr.")
    if isinstance(model, str | Path):
        raise GraphCastError(f"Give prepare the model itself: model=load_model({str(model)!r}).")
    inputs = as_list(inputs)
    check_output(output, overwrite, inputs)
    selection = Selection.parse(variables, levels, region)
    first, last = (None if time is None else parse_time(time) for time in (start, end))
    spacing = None if every is None else parse_duration(every)
    needs = _needs(model, selection, resolution, spacing)

    catalogue = open_catalogue(inputs, assume, needs=needs, start=first, end=last, every=spacing)
    weather = catalogue.weather()
    if not weather:
        raise GraphCastError(f"There are no fields on a grid in {catalogue.source} to prepare.")
    if series := ", ".join(map(str, catalogue.series())):
        log.info(f"Not copied, for lack of a grid: {series}. Give that input beside the store.")
    if fetched := any(map(is_source, inputs)):
        last = first if last is None else last  # A download does not run on to the present.
    if model or fetched:
        spacing = spacing or needs.time_step
        selection = _as_needed(
            selection, needs, weather, model.task.given_forcings if model else ()
        )
    data = replace(selection, region=None).apply(weather)
    if "time" in data.dims:
        data = data.sel(time=_times(data.time.values, first, last, spacing, needs))
    frames_a_block = max(1, BLOCK_BYTES * data.sizes.get("time", 1) // data.nbytes)
    if needs.latitude is not None and needs.longitude is not None:
        data = _on_grid(data, needs.latitude, needs.longitude, allow_coarse)
    data = Selection(region=selection.region).apply(data)
    data.attrs = {
        "source": weather.attrs.get("source", "the Dataset"),
        **{key: weather.attrs[key] for key in ["license"] if key in weather.attrs},
        "graphcast_lite_version": __version__,
        "graphcast_lite_format": FORMAT,
    }
    log.info(_summary(data))

    write_store(data, output, _recipe(data, inputs, assume), frames_a_block, overwrite)
    return Path(output)


def _needs(
    model: HasNeeds | None,
    selection: Selection,
    resolution: float | str | None,
    spacing: np.timedelta64 | None,
) -> Needs:
    """The grid, and what a source such as `era5` is to fetch."""
    needs = model.needs if model else replace(USUAL, frames=1, time_step=spacing or USUAL.time_step)
    if selection.variables:
        names = [canonical_name(name) for name in selection.variables]
        names = [RAIN if name == "total_precipitation" else name for name in names]
        kinds = {name: VARIABLES[name].kind if name in VARIABLES else "surface" for name in names}
        upper_air, surface, static = (
            tuple(name for name in kinds if kinds[name] == kind)
            for kind in ("levels", "surface", "static")
        )
        needs = replace(needs, upper_air=upper_air, surface=surface, static=static)
    if selection.levels:
        needs = replace(needs, levels=tuple(sorted(set(selection.levels))))
    if resolution is not None:
        degrees = pd.to_numeric(resolution, errors="coerce")
        rows = 180 / degrees if FINEST <= degrees <= 90 else 0.5
        if abs(rows - round(rows)) > 1e-3:
            raise GraphCastError(
                f"--resolution must divide 180 degrees and be at least {FINEST}, like 0.25 or 1.5."
            )
        needs = replace(needs, **Grid.from_resolution(degrees)._asdict())
    return needs


def _as_needed(
    selection: Selection, needs: Needs, weather: xr.Dataset, forcings: tuple[str, ...]
) -> Selection:
    names = [*needs.upper_air, *needs.surface, *needs.static]
    # A forcing may come from elsewhere. Training and scoring use the others, if no model does.
    names += [name for name in (*forcings, RAIN, *STATIC) if name in weather]
    levels = needs.levels if needs.levels and "level" in weather.dims else None
    return Selection(selection.variables or tuple(names), levels, selection.region)


def _on_grid(
    data: xr.Dataset, latitude: np.ndarray, longitude: np.ndarray, allow_coarse: bool
) -> xr.Dataset:
    """Regional data gets the part of the grid that it covers."""
    if not is_global(data):
        cut = extent(data).indices([], None, latitude, longitude)
        latitude, longitude = cut.latitude, np.sort(cut.longitude % 360)
    return regrid(data, latitude, longitude, allow_coarse)


def _times(
    held: np.ndarray,
    first: np.datetime64 | None,
    last: np.datetime64 | None,
    spacing: np.timedelta64 | None,
    needs: Needs,
) -> np.ndarray:
    """Those of the input's times that are asked for. They count from --start, or from 00 UTC."""
    wanted = inside = held[pd.DatetimeIndex(held).slice_indexer(first, last)]
    if spacing and len(inside):
        origin = inside[0].astype("datetime64[D]") if first is None else first
        wanted = inside[(inside - origin) % spacing == ZERO]
    if not len(wanted):
        raise GraphCastError(
            f"None of the input's times ({format_time(held[0])} to {format_time(held[-1])}) is "
            "among those asked for. Change --start, --end or --every."
        )
    if spacing:
        span = np.arange(wanted[0], wanted[-1], spacing)
        if len(absent := np.setdiff1d(span, wanted)):
            log.info(f"The input has no {list_times(absent)}.")
    frames = wanted[:, None] - needs.time_step * np.arange(needs.frames)
    return np.intersect1d(held, frames)


def _summary(data: xr.Dataset) -> str:
    counts = ", ".join(f"{dim} {size:,}" for dim, size in data.sizes.items())
    if "time" in data.dims:
        counts += "; " + " to ".join(map(format_time, data.time.values[[0, -1]]))
    size = format_size(sum(field.nbytes for field in data.values()))
    return f"Preparing {size}: {', '.join(map(str, data))} ({counts})."


def _recipe(data: xr.Dataset, inputs: Inputs, assume: Assume) -> str:
    """Changes with the options, and with any input file: no store is a mix of two requests."""
    made = fingerprint([inputs, data.coords.to_dataset()])
    return digest(repr([made, list(data), parse_statements(assume)]))
