"""What a Dataset holds, as text."""

import numpy as np
import xarray as xr

from graphcast_lite.weather.checks import list_levels, list_range, list_some
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times, levels_of
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading import Inputs, open_inputs
from graphcast_lite.weather.reading.climatology import CYCLES
from graphcast_lite.weather.reading.merging import series_of
from graphcast_lite.weather.reading.pieces import is_averaged
from graphcast_lite.weather.starts import Starts
from graphcast_lite.weather.times import TimeLike, format_time, parse_time


def describe_weather(
    inputs: Inputs, needs: Needs | None = None, start: TimeLike | None = None
) -> str:
    """The grid, times and variables and, given a model's `needs`, everything that is missing."""
    times = None if start is None else np.array([parse_time(start)])
    weather = open_inputs(inputs, needs=needs, start=start)
    lines = [f"{label:<10}{text}" for label, text in _facts(weather).items()]
    rows = [_row(weather, str(name)) for name in sorted(weather.data_vars, key=str)]
    names, units = (max(len(row[i]) for row in rows) + 2 for i in (0, 1))
    lines += ["", *(f"  {name:<{names}}{unit:<{units}}{rest}" for name, unit, rest in rows)]
    if needs is not None:
        starts = Starts(weather, needs)
        if problems := starts.choose(times):
            lines += ["", "This input cannot start the model:", *(f"  - {p}" for p in problems)]
        else:
            starts.announce()
            lines += ["", f"Nothing is missing for a start at {format_time(starts.times[0])}."]
    return "\n".join(lines)


def _facts(weather: xr.Dataset) -> dict[str, str]:
    facts = {"Weather": str(weather.attrs.get("source", "")), "Grid": str(Grid.of(weather))}
    if "time" in weather.dims:
        facts["Times"] = describe_times(weather["time"].values)
    if "source_step" in weather.coords:
        facts["Forecast"] = f"step {list_range(weather['source_step'].values)}"
    if cycles := [f"{weather.sizes[cycle]} x {cycle}" for cycle in CYCLES if cycle in weather.dims]:
        facts["Climate"] = ", ".join(cycles)
    if "level" in weather.dims:
        facts["Levels"] = list_levels(weather["level"].values)
    if "number" in weather.dims:
        facts["Members"] = list_some(map(str, weather["number"].values))
    return facts


def _row(weather: xr.Dataset, name: str) -> tuple[str, str, str]:
    """A variable's name, its units, and how much of the Dataset's axes it really fills."""
    variable, series = weather.variables[name], series_of(weather, name)
    assert series is not None
    notes = ["static" if variable.ndim == 2 else "single level"]
    if "level" in variable.dims:
        notes = [_share(np.isin(weather["level"], levels_of(series)), "level")]
    if "time" in variable.dims:
        notes.append(_share(series.holds(weather["time"].values, None)[:, 0], "time"))
    if is_averaged(variable.attrs):
        notes.append("not instantaneous")
    return name, variable.attrs.get("units", ""), ", ".join(notes)


def _share(held: np.ndarray, noun: str) -> str:
    whole = f"{len(held):,} {noun}{'s' * (len(held) > 1)}"
    return whole if held.all() else f"{held.sum():,} of {whole}"
