"""What the reader found, and the Datasets that it can be seen as."""

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.grid import AXES, Grid
from graphcast_lite.weather.lazy import LazyFields, lazy_variable
from graphcast_lite.weather.reading import SIMULATED
from graphcast_lite.weather.reading.analyses import only_analyses
from graphcast_lite.weather.reading.cycles import CYCLES, dates_in_cycle, labels_in_cycle
from graphcast_lite.weather.reading.leads import by_lead, with_leads
from graphcast_lite.weather.reading.merging import by_name, on_one_grid, with_static_fields
from graphcast_lite.weather.reading.netcdf import close_files
from graphcast_lite.weather.reading.pieces import NO_FIELDS, NO_GRID, Piece
from graphcast_lite.weather.reading.precipitation import with_six_hour_totals
from graphcast_lite.weather.reading.series import Series, level_axis, match, union
from graphcast_lite.weather.variables import VARIABLES

Axes = dict[str, np.ndarray]

_AXIS_ATTRIBUTES = {
    "level": {"units": "hPa", "standard_name": "air_pressure", "positive": "down"},
    "latitude": {"units": "degrees_north", "standard_name": "latitude"},
    "longitude": {"units": "degrees_east", "standard_name": "longitude"},
}


class NotAForecast(GraphCastError):
    """The data has no lead times. It may still be weather."""


class Catalogue:
    """The variables of some inputs, with their facts and the slots that they fill.

    Attributes:
        source: A short name for the inputs.
        files: The local files and stores behind them.
        variables: Each gridded variable, by valid time.
        axes: The labels that any of those has.
    """

    def __init__(
        self,
        pieces: list[Piece],
        *,
        source: str,
        files: tuple[str, ...],
        credits: Iterable[str] = (),
        analyses: bool = False,
    ) -> None:
        pieces = sorted(pieces, key=lambda piece: piece.origin)  # so that their order is no matter
        self._abouts = list({id(piece.about): piece.about for piece in pieces}.values())
        simulated = any(SIMULATED in text for text in self._stated("source"))
        self.source = f"{source} ({SIMULATED})" if simulated and SIMULATED not in source else source
        self.files = files
        self._credits = {*credits, *self._stated("license"), *self._stated("licence")}
        self._gridded = [piece for piece in pieces if piece.grid is not NO_GRID]
        self._gridless = [piece for piece in pieces if piece.grid is NO_GRID]
        self._analyses = analyses

    @cached_property
    def variables(self) -> dict[str, Series]:
        complete = only_analyses if self._analyses else with_six_hour_totals
        pieces = complete(on_one_grid(self._gridded))
        if self._gridded and not pieces:
            raise GraphCastError(
                "The input has only precipitation at step 0, which covers no time."
            )
        return {name: Series(group) for name, group in with_static_fields(by_name(pieces)).items()}

    @cached_property
    def axes(self) -> Axes:
        if not self.variables:
            raise GraphCastError(f"Cannot read {self.source}: {NO_FIELDS}")
        return _axes_of(self.variables.values())

    @property
    def grid(self) -> Grid:
        return Grid(*(self.axes[axis] for axis in AXES))

    def dims(self, name: str) -> tuple[str, ...]:
        """The axes that a variable has."""
        return tuple(_own_axes(self.variables[name], self.axes))

    @cached_property
    def source_steps(self) -> np.ndarray:
        """How far into a forecast each time is. Zero is an analysis.

        Statistics over time do not count: even a reanalysis takes them from short forecasts.
        """
        times = self.axes.get("time", np.array([], "M8[ns]"))
        states = [
            series
            for name, series in self.variables.items()
            if series.facts.statistic == "instant" and "time" in self.dims(name)
        ]
        steps = np.zeros(len(times), "m8[ns]")
        for series in [series for series in states if series.name in VARIABLES] or states:
            if series.pieces[-1].step:
                shortest = np.zeros_like(steps)
                for piece in reversed(series.pieces):
                    shortest[match(times, piece.times)[1]] = piece.step * piece.is_forecast
                steps = np.maximum(steps, shortest)
        return steps

    @property
    def attrs(self) -> dict[str, str]:
        """The source, its licences, and the period that a climatology was made from."""
        credits = {part for credit in self._credits for part in credit.split("; ") if part}
        attrs = {
            "source": self.source,
            "license": "; ".join(sorted(credits)),
            "time_coverage_start": min(self._stated("time_coverage_start"), default=""),
            "time_coverage_end": max(self._stated("time_coverage_end"), default=""),
        }
        return {key: value for key, value in attrs.items() if value}

    @property
    def has_leads(self) -> bool:
        """Whether `forecast` has anything to show."""
        return bool(self._with_leads)

    def weather(self, check: bool = True) -> xr.Dataset:
        """The gridded variables by valid time, lazily. Slots that one lacks read as NaN."""
        if not self.variables:
            return xr.Dataset(attrs=self.attrs)
        data = _by_time(self.variables, self.axes, check).assign_attrs(self.attrs)
        if self.source_steps.any():
            about = {"long_name": "forecast step of the source"}
            data.coords["source_step"] = ("time", self.source_steps, about)
        return self._with_files(data)

    def forecast(self, check: bool = True) -> xr.Dataset:
        """The forecasts by start and lead, lazily."""
        if not self.has_leads:
            raise NotAForecast(f"{self.source} is not a forecast: it has no lead times.")
        data = by_lead(self._with_leads, self.source, check)
        if "license" in self.attrs:
            data.attrs.setdefault("license", self.attrs["license"])
        return self._with_files(data)

    def series(self) -> xr.Dataset:
        """The variables that have times and no grid, such as a CO2 record, in memory."""
        variables = {name: Series(group) for name, group in by_name(self._gridless).items()}
        if not variables:
            return xr.Dataset(attrs=self.attrs)
        data = _by_time(variables, _axes_of(variables.values()), check=False).load()
        return self._with_files(data.squeeze(AXES, drop=True).assign_attrs(self.attrs))

    @cached_property
    def _with_leads(self) -> list[Piece]:
        return with_leads(self._gridded)

    def _stated(self, key: str) -> list[str]:
        return [str(about[key]) for about in self._abouts if key in about]

    def _with_files(self, data: xr.Dataset) -> xr.Dataset:
        """An encoding outlasts `load`, so that an input is never taken for a free output path."""
        for name in data.data_vars:
            data.variables[name].encoding["sources"] = self.files
        data.set_close(close_files)
        return data


def _axes_of(variables: Iterable[Series]) -> Axes:
    pieces = [piece for series in variables for piece in series.pieces]
    axes = {}
    if len(members := {piece.member for piece in pieces if piece.member is not None}) > 1:
        axes["number"] = np.array(sorted(members))
    for cycle in CYCLES:
        if dates := [p.times for p in pieces if p.times is not None and cycle in p.cycles]:
            axes[cycle] = labels_in_cycle(union(dates), cycle)
    if times := [piece.times for piece in pieces if piece.times is not None and not piece.cycles]:
        axes["time"] = union(times)
    if levels := [piece.levels for piece in pieces if piece.levels is not None]:
        axes["level"] = level_axis(levels)
    return axes | pieces[0].grid._asdict()


def _own_axes(series: Series, axes: Axes) -> Axes:
    first = series.pieces[0]
    absent = {
        "number": not series.has_members,
        **{cycle: cycle not in first.cycles for cycle in CYCLES},
        "time": first.times is None or bool(first.cycles),
        "level": first.levels is None,
    }
    return {dim: labels for dim, labels in axes.items() if not absent.get(dim)}


def _by_time(variables: dict[str, Series], axes: Axes, check: bool) -> xr.Dataset:
    fields = {}
    for name, series in variables.items():
        own = _own_axes(series, axes)
        array = LazyFields(tuple(map(len, own.values())), partial(_read, series, own, check))
        fields[name] = lazy_variable(tuple(own), array, series.attrs)
    coords = {dim: (dim, labels, _AXIS_ATTRIBUTES.get(dim)) for dim, labels in axes.items()}
    return xr.Dataset(fields, coords)


def _read(series: Series, axes: Axes, check: bool, *indices: np.ndarray) -> np.ndarray:
    """Turns positions along a Dataset's axes into the labels that a Series goes by."""
    labels = {dim: axes[dim][index] for dim, index in zip(axes, indices, strict=False)}
    cycles = {dim: labels[dim] for dim in CYCLES if dim in labels}
    times = dates_in_cycle(cycles).ravel() if cycles else labels.get("time")
    read = partial(series.read, times, labels.get("level"), check=check)
    values = np.stack([read(n) for n in labels["number"]]) if "number" in labels else read()
    return values.reshape(*map(len, indices), *values.shape[-2:])
