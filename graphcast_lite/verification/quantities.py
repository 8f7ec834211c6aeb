"""Which variables are scored, and whether each means the same in every dataset."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.products.derived import (
    DERIVED,
    derivable,
    resolve,
    split_level,
    with_derived,
)
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.verification.climatology import CALENDAR
from graphcast_lite.verification.matchup import PER_STEP
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.inventory import why_missing
from graphcast_lite.weather.lazy import in_units
from graphcast_lite.weather.reading.naming import UNKNOWN_WINDOW
from graphcast_lite.weather.reading.precipitation import STATE_THE_WINDOW
from graphcast_lite.weather.times import format_duration
from graphcast_lite.weather.units import conversion

FROM_MEANS = "cannot be derived from means"
BY_DEFAULT = ("10m_wind_speed", "wind_speed")  # Good components do not make a good speed.


def wanted_names(
    stored: Iterable[str], words: Sequence[str] | None, thresholds: Sequence[Threshold]
) -> list[str]:
    """The variables to score, stored or derived: those in `words`, and those with thresholds."""
    stored = list(stored)
    if words is None:
        names = stored + [name for name in derivable(stored) if name in BY_DEFAULT]
    else:
        names = [name for word in words for name in resolve(word, stored)]
    for threshold in thresholds:
        word = re.sub(r"_daily_[a-z]+", "", threshold.variable)
        try:
            names += resolve(word, stored)
        except GraphCastError:
            names += resolve(split_level(word)[0], stored)
    return list(dict.fromkeys(names))


def stored_names(stored: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those of `stored` that are among `names`, or that one of `names` is derived from."""
    stored, needed = list(stored), set(names)
    for name in needed & set(DERIVED):
        if name not in stored or DERIVED[name].cumulative:
            needed |= set(DERIVED[name].inputs_among(stored))
    return [name for name in stored if name in needed]


def with_names(data: xr.Dataset, names: Sequence[str], role: str) -> xr.Dataset:
    """Those of `names` that `data` has or can derive."""
    stored, undated = list(map(str, data)), role == "climatology" and "time" not in data.dims
    for row in (DERIVED[name] for name in names if name in DERIVED):
        name, inputs = row.name, row.inputs_among(stored)
        if not set(inputs) <= set(stored) or (name in stored and not row.cumulative):
            continue
        facts = Facts.of(data[inputs[0]].attrs, inputs[0])
        if row.cumulative:  # It is added up as it is scored: the truth's depends on the start.
            attrs = {**row.attrs, PER_STEP: facts.window}
            data = data.assign({name: data[inputs[0]].drop_attrs().assign_attrs(attrs)})
        # The speed of a mean wind is not the mean speed.
        elif not (facts.is_averaged or facts.ensemble or undated):
            data = with_derived(data, [name])
    return data[[name for name in names if name in data]]


def shared_variables(
    data: dict[str, xr.Dataset], names: Sequence[str], truth: xr.Dataset, notes: list[str]
) -> dict[str, xr.Dataset]:
    """The variables that all can be compared in, in the forecast's units.

    `truth` is as it was opened, with all its variables.
    """
    forecast, faults = data["forecast"], {}
    for name in names:
        found = (_fault(forecast[name], other.get(name), role) for role, other in data.items())
        faults[name] = next(filter(None, found), None) if name in forecast else FROM_MEANS
    left = ", ".join(f"{name} ({fault})" for name, fault in faults.items() if fault)
    units = {str(name): str(field.attrs.get("units", "")) for name, field in truth.items()}
    hints = "".join(dict.fromkeys(why_missing(n, units) for n in names if n not in data["truth"]))
    if UNKNOWN_WINDOW in names and STATE_THE_WINDOW not in hints:
        hints += f" {STATE_THE_WINDOW}"
    if all(faults.values()):
        raise GraphCastError(
            f"No variable can be scored: {left or 'the forecast has no fields'}. "
            f"The truth has: {', '.join(units)}.{hints}"
        )
    if left:
        notes.append(advice(f"Left out {left}.{hints}"))
    kept = [name for name in names if not faults[name]]
    return {role: _in_units_of(forecast, other[kept]) for role, other in data.items()}


def usable_climatology(
    climatology: xr.Dataset, forecast: xr.Dataset, notes: list[str]
) -> xr.Dataset:
    """The variables of a climatology that serve the forecast. Its gaps cost no other score."""
    faults = {n: _fault(forecast[n], climatology.get(n), "climatology") for n in forecast}
    left = ", ".join(f"{name} ({fault})" for name, fault in faults.items() if fault)
    if all(faults.values()):
        raise GraphCastError(f"The climatology serves none of the forecast's variables: {left}.")
    if left:
        notes.append(advice(f"No climatology, and so no anomaly correlation, for {left}."))
    return _in_units_of(forecast, climatology[[name for name in faults if not faults[name]]])


def _fault(field: xr.DataArray, other: xr.DataArray | None, role: str) -> str | None:
    """Why `other` cannot be compared with the forecast's `field`."""
    if field.name == UNKNOWN_WINDOW:
        return "summed over a period that is not stated"
    if other is None:
        return f"not in the {role}"
    required = {"truth": {"time"}, "climatology": set()}.get(role, {"time", LEAD})
    allowed = {"time", *CALENDAR} if role == "climatology" else {"number"}
    if set(other.dims) - allowed != {*AXES, *required} | ({"level"} & set(field.dims)):
        return f"has dimensions {', '.join(map(str, other.dims))} in the {role}"
    name = str(field.name)
    if name in DERIVED and DERIVED[name].cumulative:
        leads, step = field[LEAD].values, other.attrs.get(PER_STEP)
        if step is None and LEAD not in other.dims:
            return f"needs the amount of each step in the {role}"
        if step is not None and not np.array_equal(leads, step * np.arange(1, len(leads) + 1)):
            return f"the {role}'s totals over {format_duration(step)} need a lead at each of them"
    ours, theirs = Facts.of(field.attrs, name), Facts.of(other.attrs, name)
    if theirs.ensemble not in ("", "mean"):
        return f"an ensemble's {theirs.ensemble} in the {role}"
    if role != "climatology" and ours.differs_in_time(theirs):  # a climatology is a mean anyway
        return (
            f"{ours.describe_time()} in the forecast, but {theirs.describe_time()} in the {role}; "
            f"if a file is wrong, state it like --assume {name}.statistic=mean"
        )
    if bool(ours.units) != bool(theirs.units):
        unstated, units = role if ours.units else "forecast", ours.units or theirs.units
        statement = f"{name}.units={units.replace(' ', '.')}"
        return f"has no units in the {unstated}; state them like --assume {statement}"
    if conversion(theirs.units, ours.units) is None:
        return f"in {ours.units} in the forecast, but {theirs.units} in the {role}"
    return None


def _in_units_of(forecast: xr.Dataset, data: xr.Dataset) -> xr.Dataset:
    units = {name: Facts.of(forecast[name].attrs).units for name in data}
    return data.assign({name: in_units(data[name], units[name]).variable for name in data})
