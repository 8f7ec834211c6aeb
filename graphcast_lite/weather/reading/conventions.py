"""From the variables of a NetCDF file, a Zarr store or a Dataset to pieces."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from graphcast_lite.weather.facts import Statements
from graphcast_lite.weather.reading import axes, timing
from graphcast_lite.weather.reading.arrays import ArrayReader, Stored, packing_step
from graphcast_lite.weather.reading.attributes import WGRIB2_LEVEL, Attributes, field_of
from graphcast_lite.weather.reading.calendars import dates, durations
from graphcast_lite.weather.reading.cycles import CYCLES
from graphcast_lite.weather.reading.layouts import Layout, rectangular, reduced
from graphcast_lite.weather.reading.pieces import (
    FORMAT,
    MAX_LEVELS,
    MAX_POINTS,
    MAX_SLABS,
    NO_FIELDS,
    NO_GRID,
    SOURCE_STEPS,
    UNFINISHED,
    UNFINISHED_RUN,
    ZERO,
    Field,
    Piece,
    Unreadable,
    check_size,
    say_once,
)
from graphcast_lite.weather.reading.timing import Run
from graphcast_lite.weather.times import HOUR
from graphcast_lite.weather.variables import canonical_name, rows_named

_POINT = Layout(NO_GRID, partial(np.expand_dims, axis=(-2, -1)))
_MONTH = 28 * 24 * HOUR  # months differ in length, so they have no one window

Clocks = tuple[tuple[str, Any], ...]  # the roles and names of time coordinates
Place = dict[Any, int]  # a position on each of some axes


def pieces_of(
    variables: Mapping[Any, Stored], attrs: Attributes, origin: str, statements: Statements = ()
) -> list[Piece]:
    """Every field that has a place in (member, time, pressure level, latitude, longitude)."""
    if UNFINISHED in attrs:
        raise Unreadable(UNFINISHED_RUN)
    if int(attrs.get("graphcast_lite_format", FORMAT)) > FORMAT:
        raise Unreadable("a newer release wrote it. Upgrade graphcast-lite.")
    if "graphcast_lite_version" in attrs and {"site", "day"} & {*variables}:
        raise Unreadable(
            "it holds values for sites or days, which are not a forecast's fields. "
            "Give the forecast that it was made from."
        )
    file = _File(timing.with_stated_units(variables, statements, origin), attrs, origin)
    pieces, reasons = [], {}
    for name in (*file.fields, *file.series):
        try:
            pieces += list(file.pieces(name))
        except Unreadable as error:
            reasons[name] = str(error)
    if not pieces or (file.fields and reasons.keys() >= {*file.fields}):
        raise Unreadable(next(iter(reasons.values()), NO_FIELDS))
    for name in reasons.keys() - file.series:  # most series beside fields are notes about those
        say_once(f"Leaving out {name}: {reasons[name]}")
    if steps := file.source_steps():
        file.about[SOURCE_STEPS] = steps
    return pieces


class _File:
    """A file's variables. What they share, such as a time axis, is worked out once."""

    def __init__(self, variables: Mapping[Any, Stored], attrs: Attributes, origin: str) -> None:
        self.variables, self.attrs, self.origin = variables, attrs, origin
        roles = {name: axes.role_of(str(name), variable) for name, variable in variables.items()}
        plane = {
            role: {dim for name in roles if roles[name] == role for dim in variables[name].dims}
            for role in ("latitude", "longitude")
        }
        self.fields = [
            name
            for name, variable in variables.items()
            if all(dims & set(variable.dims) for dims in plane.values())
            and roles[name] not in plane
            and variable.dtype.kind in "fiub"
            and not re.search("bnds|bounds", str(name))
        ]
        self.roles = {n: role for n, role in roles.items() if role and n not in self.fields}
        self.series = [
            name
            for name, variable in variables.items()
            if len(variable.dims) == 1
            and roles.get(variable.dims[0]) in ("valid", "time")
            and not roles[name]
            and variable.dtype.kind in "fiu"
        ]
        self.about = dict(attrs)
        for variable in variables.values():  # NCEP's long-term means
            period = re.findall(r"\d{4}/\d\d/\d\d", str(variable.attrs.get("climo_period", "")))
            for key, day in zip(("start", "end"), period, strict=False):
                self.about[f"time_coverage_{key}"] = day.replace("/", "-")
        self.shared: dict[Any, Any] = {}

    def once(self, method: Callable[..., Any], *names: Any) -> Any:
        if (key := (method.__name__, *names)) not in self.shared:
            self.shared[key] = method(*names)
        return self.shared[key]

    def on_axis(self, name: Any, coordinate: Any) -> bool:
        return set(self.variables[coordinate].dims) <= set(self.variables[name].dims)

    def pieces(self, name: Any) -> Iterator[Piece]:
        variable = self.variables[name]
        sizes = dict(zip(variable.dims, variable.shape, strict=True))
        if not variable.size:
            raise Unreadable("it is empty: one of its dimensions has length 0.")
        coords = self.coordinates(name)
        space, layout = (), _POINT
        if name in self.fields:
            space, layout = self.once(self.layout, coords.get("latitude"), coords.get("longitude"))
        else:
            coords = {role: coords[role] for role in ("valid", "time") if role in coords}
        cycles = tuple(c for c in CYCLES if c in sizes and c in self.variables)
        clocks = tuple((role, coords[role]) for role in timing.ROLES if role in coords)
        runs = self.once(self.runs, cycles, clocks)
        levels, level_axis = self.levels(str(name), variable, coords)
        members = self.members(coords, sizes)
        heights = self.heights(variable, coords)
        check_size("steps and members", len(runs) * len(members) * len(heights), MAX_SLABS)
        used = {*space, *runs[0].fixed, *members[0][1], *heights[0][1]}
        used |= {axis[0] for axis in (runs[0].axis, level_axis) if axis}
        spare = {dim: 0 for dim in sizes if dim not in used}
        if extra := [dim for dim in spare if sizes[dim] > 1]:
            raise Unreadable(f"its dimension {extra[0]!r} is not a time, level or member.")

        precision, leads = packing_step(variable), _has_start(clocks)
        for height, place in heights:
            stated = field_of(str(name), variable.attrs, self.attrs, height, bool(place))
            for run in runs:
                field, times = self.over_window(stated, run, clocks)
                for member, position in members:
                    fixed = spare | place | position | run.fixed
                    read = ArrayReader(
                        variable, self.origin, fixed, run.axis, level_axis, space, layout
                    )
                    yield Piece(
                        field, times, levels, layout.grid, read, self.origin, member, run.step,
                        run.preliminary, precision, self.about, run.cycles, leads, run.offsets_from,
                    )  # fmt: skip

    def coordinates(self, name: Any) -> dict[str, Any]:
        """The name of the coordinate in each role. Axes come first, then those that it lists."""
        variable = self.variables[name]
        listed = str(variable.attrs.get("coordinates") or variable.encoding.get("coordinates", ""))
        ranked = sorted(self.roles, key=lambda n: (n in variable.dims, n in listed.split()))
        return {self.roles[other]: other for other in ranked if self.on_axis(name, other)}

    def labels(self, name: Any) -> np.ndarray:
        return axes.labels(self.variables[name])

    def layout(self, north: Any, east: Any) -> tuple[tuple[Any, ...], Layout]:
        if None in (north, east) or any(len(self.variables[n].dims) != 1 for n in (north, east)):
            raise Unreadable("its grid is rotated or projected. Regrid it to latitude-longitude.")
        latitude, longitude = self.variables[north], self.variables[east]
        if {latitude.dtype.kind, longitude.dtype.kind} - set("iuf"):
            raise Unreadable("its latitudes or longitudes are not numbers.")
        if latitude.dims == longitude.dims:
            return latitude.dims, reduced(self.labels(north), self.labels(east))
        check_size("grid points", latitude.size * longitude.size, MAX_POINTS)
        return latitude.dims + longitude.dims, rectangular(self.labels(north), self.labels(east))

    def runs(self, cycles: tuple[str, ...], clocks: Clocks) -> list[Run]:
        if cycles:
            return timing.cycle_runs({cycle: self.variables[cycle] for cycle in cycles})
        coords = {role: self.variables[name] for role, name in clocks}
        return timing.runs_of(coords, self.variables, self.attrs)

    def levels(self, name: str, variable: Stored, coords: dict[str, Any]) -> tuple[Any, Any]:
        """The ascending pressures, and their axis and positions if there is an axis."""
        if stated := WGRIB2_LEVEL.fullmatch(name):
            return np.array([float(stated[2])]), None
        if "level" not in coords:
            return None, None
        coordinate = self.variables[coords["level"]]
        if coordinate.size == 1:  # tools attach a lone level to everything in a file
            rows, kind = rows_named(name), variable.attrs.get("GRIB_typeOfLevel", "isobaric")
            aloft = kind.startswith(("isobaric", "hybrid")) and self.labels(coords["level"]) != 0
            if (rows and rows[0].kind != "levels") or not aloft:
                return None, None
        pressures, positions = self.once(self.pressures, coords["level"])
        return pressures, (coordinate.dims[0], positions) if coordinate.dims else None

    def pressures(self, name: Any) -> tuple[np.ndarray, np.ndarray]:
        check_size("levels", self.variables[name].size, MAX_LEVELS)
        return np.unique(axes.pressures(self.variables[name], str(name)), return_index=True)

    def members(self, coords: dict[str, Any], sizes: dict[Any, int]) -> list[tuple[Any, Place]]:
        """Each member's number and position. Members with names, or no labels, are counted."""
        dims = [dim for dim in sizes if dim in ("number", "member", "realization", "sample")]
        numbers = None
        if "member" in coords:
            own = self.variables[coords["member"]].dims
            if not own or own == (coords["member"],):
                dims, numbers = list(own), self.once(self.labels, coords["member"])
        if numbers is not None and (numbers.dtype.kind not in "iuf" or np.isnan(numbers).any()):
            numbers = None
        if not dims:
            return [(None if numbers is None else int(numbers), {})]
        check_size("members", sizes[dims[0]], MAX_LEVELS)
        labels = range(sizes[dims[0]]) if numbers is None else numbers
        return [(int(label), {dims[0]: i}) for i, label in enumerate(labels)]

    def heights(self, variable: Stored, coords: dict[str, Any]) -> list[tuple[Any, Place]]:
        """Metres above the ground, and their positions if there are several."""
        if stated := re.fullmatch(r"(\d+) m", str(variable.attrs.get("level_desc"))):  # NCEP
            return [(float(stated[1]), {})]
        if "height" not in coords or variable.attrs.get("GRIB_typeOfLevel") == "surface":
            return [(None, {})]
        coordinate = self.variables[coords["height"]]
        check_size("heights", coordinate.size, MAX_LEVELS)
        heights = self.once(self.labels, coords["height"]).ravel().tolist()
        return [(h, {coordinate.dims[0]: i} if heights[1:] else {}) for i, h in enumerate(heights)]

    def over_window(self, field: Field, run: Run, clocks: Clocks) -> tuple[Field, Any]:
        """The field with what the times say of its window, and its valid times."""
        facts, window = field.facts, run.before + run.after
        total = not facts.is_averaged and canonical_name(field.name) == "total_precipitation"
        if run.times is None or not (total or facts.statistic != "instant"):
            return field, run.times
        if ZERO < window < _MONTH and facts.window in (None, window):
            times = run.times if facts.is_averaged else run.times + run.after
            return field._replace(facts=facts._replace(window=window)), times
        rule = self.once(self.window_rule, field.name, clocks) if total else ""
        return field._replace(window_rule=rule), run.times

    def window_rule(self, name: str, clocks: Clocks) -> str:
        """What the origin of a file tells of precipitation whose window it does not state."""
        runs, centre = self.once(self.runs, (), clocks), self.attrs.get("GRIB_centre")
        forecast = _has_start(clocks) and any(run.step for run in runs)
        if "graphcast_lite_version" in self.attrs:
            return "hour"
        if centre == "kwbc" or name.lower().startswith("apcp"):
            return "first run" if forecast else ""
        if not forecast or all(map(timing.like_era5, runs)):
            return "spacing"
        return "run" if centre == "ecmf" else ""

    def source_steps(self) -> list[tuple[np.datetime64, np.timedelta64]]:
        """For each start of one of our forecasts, the step of the forecast that it began from."""
        steps, starts = self.variables.get("source_step"), self.variables.get("time")
        if steps is None or starts is None or "step" not in self.roles.values():
            return []
        return list(zip(dates(starts, starts.attrs).flat, durations(steps).flat, strict=False))


def _has_start(clocks: Clocks) -> bool:
    """Whether steps are leads. `source_step` alone tells where frames of weather came from."""
    return "step" in dict(clocks) or "source_step" not in dict(clocks)
