"""What some inputs hold, as text."""

import numpy as np

from graphcast_lite.errors import advice
from graphcast_lite.weather.checks import list_levels, list_range, list_some
from graphcast_lite.weather.facts import Assume
from graphcast_lite.weather.inventory import describe_times
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.opening import open_catalogue
from graphcast_lite.weather.reading import Inputs
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.reading.cycles import CYCLES
from graphcast_lite.weather.reading.naming import UNKNOWN_WINDOW
from graphcast_lite.weather.reading.precipitation import STATE_THE_WINDOW
from graphcast_lite.weather.starts import Starts
from graphcast_lite.weather.times import TimeLike, format_time, parse_time


def describe_weather(
    inputs: Inputs,
    needs: Needs | None = None,
    start: TimeLike | None = None,
    assume: Assume = None,
    allow_coarse: bool = False,
) -> str:
    """The grid, times and variables and, given a model's `needs`, everything that is missing.

    The other arguments are as in `find_starts`.
    """
    times = None if start is None else np.array([parse_time(start)])
    catalogue = open_catalogue(inputs, assume, needs=needs, start=start)
    lines = [f"{label:<10}{text}" for label, text in _overview(catalogue).items()]
    rows = [_row(catalogue, name) for name in sorted(catalogue.variables)]
    for name, series in catalogue.series().items():
        when = describe_times(series.dropna("time").time.values) if series.count() else "empty"
        rows.append((str(name), series.attrs.get("units", ""), f"no grid, {when}"))
    names, units = (max((len(row[i]) for row in rows), default=0) + 2 for i in (0, 1))
    lines += ["", *(f"  {name:<{names}}{unit:<{units}}{rest}" for name, unit, rest in rows)]
    if needs is not None:
        starts = Starts(catalogue, needs)
        if problems := starts.choose(times, allow_coarse):
            lines += ["", "This input cannot start the model:", *(f"  - {p}" for p in problems)]
        else:
            starts.announce()
            lines += ["", f"Nothing is missing for a start at {format_time(starts.times[0])}."]
    elif UNKNOWN_WINDOW in catalogue.variables:
        lines += ["", f"The period of the precipitation is not known. {STATE_THE_WINDOW}"]
    return advice("\n".join(lines))


def _overview(catalogue: Catalogue) -> dict[str, str]:
    lines = {"Weather": catalogue.source}
    if not catalogue.variables:
        return lines
    axes, lines["Grid"] = catalogue.axes, str(catalogue.grid)
    if "time" in axes:
        lines["Times"] = describe_times(axes["time"])
    if catalogue.source_steps.any():
        lines["Forecast"] = f"step {list_range(catalogue.source_steps)}"
    if cycles := [f"{len(axes[cycle])} x {cycle}" for cycle in CYCLES if cycle in axes]:
        lines["Climate"] = ", ".join(cycles)
    if "level" in axes:
        lines["Levels"] = list_levels(axes["level"])
    if "number" in axes:
        lines["Members"] = list_some(map(str, axes["number"]))
    return lines


def _row(catalogue: Catalogue, name: str) -> tuple[str, str, str]:
    """A variable's name, its units, how much of the axes it fills, and its other facts."""
    series, dims, axes = catalogue.variables[name], catalogue.dims(name), catalogue.axes
    notes = ["static" if len(dims) == 2 else "single level"]
    if "level" in dims:
        notes = [_share(np.isin(axes["level"], series.levels), "level")]
    if "time" in dims:
        notes.append(_share(series.holds(axes["time"], None)[:, 0], "time"))
    if series.facts.statistic != "instant":
        notes.append(series.facts.describe_time())
    if series.facts.ensemble:
        notes.append(f"ensemble {series.facts.ensemble}")
    return name, series.facts.units, ", ".join(notes)


def _share(held: np.ndarray, noun: str) -> str:
    whole = f"{len(held):,} {noun}{'s' * (len(held) > 1)}"
    return whole if held.all() else f"{held.sum():,} of {whole}"
