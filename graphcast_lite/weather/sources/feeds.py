"""Real-time GRIB feeds: find a run, and fetch just the needed messages with the help of indexes."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather import remote
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.cache import cache_folder, digest
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.times import HOUR, format_time

log = logging.getLogger(__name__)

CYCLE = 6 * HOUR
RUNS_SEARCHED = 16  # four days
RAIN = "total_precipitation_6hr"
STATIC = ("geopotential_at_surface", "land_sea_mask")
LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
USUAL = Needs(
    upper_air=(
        "geopotential",
        "specific_humidity",
        "temperature",
        "u_component_of_wind",
        "v_component_of_wind",
        "vertical_velocity",
    ),
    surface=(
        "10m_u_component_of_wind",
        "10m_v_component_of_wind",
        "2m_temperature",
        "mean_sea_level_pressure",
        RAIN,
    ),
    static=(),
    levels=LEVELS,
    time_step=CYCLE,
    frames=2,
)

Field = tuple[str, float | None]  # our name, and the level in hPa if it has one
Files = list[tuple[str, str]]  # addresses of GRIB files and their indexes, in the order to look in


@dataclass(frozen=True)
class Feed:
    """Where a provider keeps a run's files, and how to read its indexes."""

    name: str
    # For a run and a step in hours: each layout that its files may have, the likeliest first.
    layouts: Callable[[pd.Timestamp, int], list[Files]]
    read_index: Callable[[str], dict[Field, slice]]
    advice: str  # for someone who asked for a run that is not there


class Order(NamedTuple):
    """Fields from one step of one run. They are cached together, as one GRIB file."""

    run: pd.Timestamp
    step: int
    fields: tuple[Field, ...]


class Lacking(GraphCastError):
    """A run is there, without all that is needed."""


def download_frames(
    feed: Feed,
    needs: Needs | None,
    start: np.datetime64 | None,
    end: np.datetime64 | None,
    every: np.timedelta64 | None,
) -> list[Path]:
    """GRIB files with the frames for these starts, or else for the latest complete run."""
    needs = needs or USUAL
    if start is None or end is None:
        return _download_latest(feed, needs)
    if end > now():
        raise GraphCastError(f"{format_time(end)} is in the future, in UTC. {feed.advice}")
    starts = np.arange(start, end + np.timedelta64(1, "s"), every or needs.time_step)
    return _download(feed, _orders(feed, needs, starts))


def now() -> np.datetime64:
    return np.datetime64("now", "ns")


def _download_latest(feed: Feed, needs: Needs) -> list[Path]:
    newest = pd.Timestamp(now()).floor("6h")
    lacking: list[Lacking] = []
    for run in pd.date_range(end=newest, periods=RUNS_SEARCHED, freq="6h")[::-1]:
        if needs.start_hours is not None and run.hour not in needs.start_hours:
            continue
        try:
            files = _download(feed, _orders(feed, needs, [run.to_datetime64()]))
        except remote.NotFound:
            continue
        except Lacking as error:  # It may still be on its way to the server.
            lacking.append(error)
            continue
        log.info(f"The latest complete {feed.name} run is {run:%Y-%m-%dT%H:%M}.")
        return files
    if lacking:
        raise lacking[-1]
    raise GraphCastError(
        f"Found no {feed.name} run from the last {RUNS_SEARCHED // 4} days at "
        f"{remote.shown(remote.base_url(feed.name.upper()))}. Give an earlier --start, "
        f"or another server in GRAPHCAST_LITE_{feed.name.upper()}_URL."
    )


def _orders(feed: Feed, needs: Needs, starts: Iterable[np.datetime64]) -> list[Order]:
    fields: list[Field] = [(name, float(p)) for name in needs.upper_air for p in needs.levels]
    fields += [(name, None) for name in (*needs.surface, *needs.static) if name != RAIN]
    times = {start - back * needs.time_step for start in starts for back in range(needs.frames)}
    orders = []
    for time in map(pd.Timestamp, sorted(times, reverse=True)):  # the likeliest to be absent first
        if time != time.floor("6h"):
            raise GraphCastError(
                f"{feed.name} runs at 00, 06, 12 and 18 UTC, so not at {time:%Y-%m-%dT%H:%M}."
            )
        if fields:
            orders.append(Order(time, 0, tuple(sorted(fields))))
        if RAIN in needs.surface:  # An analysis has none: take what the run before it forecast.
            orders.append(Order(time - CYCLE, 6, ((RAIN, None),)))
    return orders


def _download(feed: Feed, orders: list[Order]) -> list[Path]:
    paths = [_cache_path(feed, order) for order in orders]
    # Requests run in threads, which leaves this one free to take Ctrl-C.
    threads = ThreadPoolExecutor(remote.CONNECTIONS)
    try:
        # Every index is read first, so that nothing is fetched for a request that cannot be met.
        plans = {
            path: threads.submit(_locate, feed, order).result()
            for path, order in progress(list(zip(paths, orders, strict=True)), desc="indexes")
            if not path.exists()
        }
        parts = [part for plan in plans.values() for _, part in plan]
        size = sum(part.stop - part.start for part in parts if part.stop)
        if plans:
            log.info(f"Downloading {format_size(size)} of {feed.name} data.")
        with progress(desc=feed.name, total=size, unit="B", unit_scale=True) as bar:
            for path, plan in plans.items():
                with atomic_write(path) as scratch, scratch.open("wb") as file:
                    for message in threads.map(_fetch_message, plan):
                        bar.update(file.write(message))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return paths


def _cache_path(feed: Feed, order: Order) -> Path:
    name = f"{order.run:%Y%m%d%H}-{order.step}h-{digest(repr(order.fields))}.grib2"
    return cache_folder() / feed.name / name


def _locate(feed: Feed, order: Order) -> list[tuple[str, slice]]:
    """The file and the bytes of each field, in the first layout that the server has."""
    absent = []
    for files in feed.layouts(order.run, order.step):
        try:
            return _locate_in(files, feed, order)
        except (remote.NotFound, remote.Forbidden) as error:
            absent.append(error)
    if isinstance(absent[0], remote.Forbidden):
        raise remote.NotFound(f"{absent[0]}\n{feed.advice}")
    raise absent[0]


def _locate_in(files: Files, feed: Feed, order: Order) -> list[tuple[str, slice]]:
    run = f"{order.run:%Y-%m-%dT%H:%M}"
    found: dict[Field, tuple[str, slice]] = {}
    for url, index_url in files:
        try:
            index = feed.read_index(
                remote.fetch(index_url, check=partial(_is_index, feed)).decode()
            )
        except remote.NotFound:
            raise remote.NotFound(
                f"The {feed.name} run of {run} is not there ({remote.shown(index_url)}).\n"
                f"{feed.advice}"
            ) from None
        except remote.Damaged:
            raise Lacking(
                f"Cannot read the index {remote.shown(index_url)}. Try again later."
            ) from None
        found = {field: (url, index[field]) for field in order.fields if field in index} | found
        if len(found) == len(order.fields):
            return [found[field] for field in order.fields]
    missing = [field for field in order.fields if field not in found]
    raise Lacking(
        f"The {feed.name} run of {run} lacks:\n{_listed(missing)}\n"
        "Use another source (era5 has the most), or a model that needs less."
    )


def _listed(fields: list[Field]) -> str:
    """A line for each group of variables that lack the same levels."""
    groups: dict[str, list[str]] = {}
    for name in dict(fields):
        levels = ", ".join(f"{level:g}" for other, level in fields if other == name and level)
        groups.setdefault(levels and f" at {levels} hPa", []).append(name)
    return "\n".join(f"  {', '.join(names)}{levels}" for levels, names in groups.items())


def _is_index(feed: Feed, content: bytes) -> bool:
    try:
        feed.read_index(content.decode())
    except (ValueError, LookupError, TypeError):
        return False
    return True


def _fetch_message(place: tuple[str, slice]) -> bytes:
    return remote.fetch(*place, check=_is_message)


def _is_message(content: bytes) -> bool:
    """A part of a file has no checksum, but GRIB 2 states its own length, and marks both ends."""
    length = int.from_bytes(content[8:16])
    return content.startswith(b"GRIB") and content.endswith(b"7777") and length == len(content)
