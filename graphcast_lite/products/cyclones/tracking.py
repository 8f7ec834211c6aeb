"""Tracks as a table: all that are found, or those of storms whose first positions are given."""

import csv
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.csv_cells import times
from graphcast_lite.products.csv_input import PLACE, Table
from graphcast_lite.products.cyclones.centres import EARTH_RADIUS, find_centres, unit_vectors
from graphcast_lite.products.cyclones.linking import LONGEST_STEP, Linker, match, reach
from graphcast_lite.products.cyclones.pressure_maps import PRESSURE, Frame, pressure_frames
from graphcast_lite.products.request import Numbers
from graphcast_lite.products.site_table import as_text, iso_times
from graphcast_lite.products.sites import Sites, SitesLike
from graphcast_lite.weather import Assume
from graphcast_lite.weather.checks import list_some
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import HOUR, DurationLike, TimeLike, format_time, parse_duration
from graphcast_lite.weather.writing import output_file, write_table_metadata
from graphcast_lite.weather.writing.paths import real_path

log = logging.getLogger(__name__)


def tracks(
    data: Inputs | Iterator[xr.Dataset],
    *,
    storms: SitesLike | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    region: Numbers | None = None,
    min_depth: float = 3,
    min_duration: DurationLike = "24h",
    min_distance: float = 1000,
    assume: Assume = None,
) -> pd.DataFrame:
    """Follow the lows in sea-level pressure.

    Args:
        data: A forecast, an ensemble or analyses, as files or a Dataset, or a `Model.rollout`.
        storms: Only follow these. A CSV file, a DataFrame or a mapping, as for `sites`, with
            their positions at the start, or at the times in a column `time`.
        start, end: The first and last start of forecasts, or time of analyses, to use.
        region: South, north, west and east. Only tracks that enter this box are kept.
        min_depth: Without `storms`, how deep a track must get, in hPa below its surroundings.
        min_duration: Without `storms`, how long a track must last, or else all through the data.
        min_distance: Without `storms`, how far a track must get from where it began, in km,
            unless it gets twice as deep as `min_depth`. Drops most heat and mountain lows.
        assume: Facts that the files leave open, as for `open_weather`.

    Returns:
        A row for each track and time, with the columns name, latitude, longitude, time,
        lead_hours, valid_time, number (if there are members), mean_sea_level_pressure and depth
        (both in Pa). `name` is the storm's, or a number that no other track in the table has.
    """
    box, duration = Selection.parse(region=region).region, parse_duration(min_duration)
    if not (min_depth >= 0 and min_distance >= 0):
        raise GraphCastError("--min-depth (hPa) and --min-distance (km) must be 0 or more.")
    criteria = 100 * min_depth, duration, min_distance
    given = None if storms is None else _read_storms(storms)
    runs: defaultdict[tuple, _Run] = defaultdict(_Run)
    for frame in pressure_frames(data, start, end, assume):
        if np.isnan(frame.pressure).all():
            log.warning("The data has no pressure at %s.", format_time(frame.valid_time))
            continue
        runs[frame.start, frame.member].add(frame)
        if given is not None and "time" not in given and frame.start != next(iter(runs))[0]:
            raise GraphCastError(
                "The forecast has several starts, and --storms does not say when the storms were "
                "there. Add a column `time`, or choose one start with --start and --end."
            )
    if not runs:
        raise GraphCastError("There is no pressure to follow at these times. Choose others.")

    tables, count = [], 0
    for key in sorted(runs):
        run = runs.pop(key)
        table = run.cyclones(*criteria) if given is None else run.named(given)
        table = table if box is None else _entering(table, *box)
        if given is None:
            numbers = count + 1 + pd.factorize(table["name"])[0]
            table, count = table.assign(name=numbers.astype(str)), numbers.max(initial=count)
        tables.append(table)
    table = pd.concat(tables, ignore_index=True).astype({"name": str})
    if given is not None and len(lost := given["name"][~given["name"].isin(table["name"])]):
        log.warning("No low was found for %s.", list_some(lost.unique()))
    table.attrs = frame.credit
    return table.assign(**{f"{PRESSURE}_units": "Pa", "depth_units": "Pa"})


def write_tracks(
    table: pd.DataFrame, path: str | Path, overwrite: bool = False, inputs: object = ()
) -> None:
    """Write the result of `tracks` as CSV. No file among `inputs` is replaced."""
    text = {name: iso_times(table[name].to_numpy()) for name in ("time", "valid_time")}
    digits = {"latitude": 3, "longitude": 3, PRESSURE: 1, "depth": 1}
    table = table.assign(name=as_text(table["name"]), **text).round(digits)
    with output_file(path, overwrite, inputs) as scratch:
        table.to_csv(scratch, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    write_table_metadata(real_path(path), xr.Dataset(attrs=table.attrs))


class _Run:
    """The centres of one start and member, or of one series of analyses, as they are linked."""

    def __init__(self) -> None:
        self.linker = Linker()
        self.times: list[np.datetime64] = []
        self.found: list[np.ndarray] = []  # for each time: track, latitude, longitude and so on

    def add(self, frame: Frame) -> None:
        centres = find_centres(frame.pressure, frame.grid)
        self.start, self.member = frame.start, frame.member
        self.times.append(frame.valid_time)
        self.found.append(np.stack([self.linker.add(frame.valid_time, centres), *centres]))

    def table(self) -> pd.DataFrame:
        """Every centre, by track and then by time."""
        track, latitude, longitude, pressure, depth = np.concatenate(self.found, axis=1)
        valid = np.repeat(self.times, [found.shape[1] for found in self.found])
        start = valid if self.start is None else self.start
        columns = {"name": track, "latitude": latitude, "longitude": longitude, "time": start}
        columns |= {"lead_hours": (valid - start) / HOUR, "valid_time": valid}
        columns |= {} if self.member is None else {"number": self.member}
        table = pd.DataFrame(columns | {PRESSURE: pressure, "depth": depth})
        return table.sort_values("name", kind="stable")

    def cyclones(self, depth: float, duration: np.timedelta64, distance: float) -> pd.DataFrame:
        """The tracks that meet the criteria of `tracks`, in Pa and km."""
        table, span = self.table(), self.times[-1] - self.times[0]
        first = table.groupby("name").transform("first")
        angle = np.arccos(np.vecdot(_points(table), _points(first)).clip(-1, 1))
        reached = table.assign(km=EARTH_RADIUS * angle, age=table.valid_time - first.valid_time)
        most = reached.groupby("name")[["depth", "age", "km"]].transform("max")
        moves = (most.km >= distance) | (most.depth >= 2 * depth) | (span < duration)
        return table[(most.depth >= depth) & (most.age >= min(duration, span)) & moves]

    def named(self, storms: pd.DataFrame) -> pd.DataFrame:
        """Each storm's track, from the first of its given positions that a map follows soon."""
        table, times = self.table(), np.array(self.times)
        begin = times[0] if self.start is None else self.start
        storms = storms if "time" in storms else storms.assign(time=begin)
        storms = storms[storms.time.between(begin, times[-1])].drop_duplicates("name")
        storms = storms.assign(seen=times[np.searchsorted(times, storms.time.to_numpy())])
        parts = [table[:0]]
        for seen, group in storms[storms.seen - storms.time <= LONGEST_STEP].groupby("seen"):
            centres = table[table.valid_time == seen]
            given, found = _points(group), _points(centres)
            # A given position is an estimate, so it gets at least the reach of three hours.
            limits = reach(((seen - group.time) / HOUR).to_numpy().clip(3))
            for track, storm in zip(
                centres["name"], match(given, found, np.asarray(limits)), strict=True
            ):
                if storm >= 0:
                    onward = table[(table["name"] == track) & (table.valid_time >= seen)]
                    parts.append(onward.assign(name=group["name"].iloc[storm]))
        return pd.concat(parts[1:] or parts)


def _points(table: pd.DataFrame) -> np.ndarray:
    return unit_vectors(table.latitude.to_numpy(), table.longitude.to_numpy())


def _read_storms(storms: SitesLike) -> pd.DataFrame:
    """Names and positions, with `time` and in its order if that is given."""
    if not isinstance(storms, Sites):
        table = Table.read(storms, PLACE)
        if table.heading("time") or table.heading("date"):
            columns = dict(zip(PLACE, (table.names(), *table.positions()), strict=True))
            return pd.DataFrame(columns | {"time": times(table)}).sort_values("time", kind="stable")
        storms = Sites.of(table)
    return pd.DataFrame(dict(zip(PLACE, vars(storms).values(), strict=True)))


def _entering(
    table: pd.DataFrame, south: float, north: float, west: float, east: float
) -> pd.DataFrame:
    width = 360 if east - west >= 360 else (east - west) % 360
    within = table.latitude.between(south, north) & ((table.longitude - west) % 360 <= width)
    return table[table["name"].isin(table["name"][within])]
