"""What a catalogue has of what a model needs, judged from labels alone, and how to say it."""

from collections import defaultdict

import numpy as np
import xarray as xr

from graphcast_lite.weather.checks import list_levels, list_range, list_times, unconvertible
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.opening import open_catalogue
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.reading.naming import RAW, UNKNOWN_WINDOW
from graphcast_lite.weather.reading.precipitation import STATE_THE_WINDOW, TOTAL
from graphcast_lite.weather.reading.series import Series, match
from graphcast_lite.weather.times import HOUR, format_duration, format_time
from graphcast_lite.weather.units import UNCHANGED, Conversion, conversion
from graphcast_lite.weather.variables import VARIABLES, rows_named

_CANDIDATES = 64  # how far back from the end of an archive we look for data
_PRECIPITATION = (
    f"{TOTAL} at time t is made from all six hourly values of `tp` from t-5h to t, or from a "
    "forecast's totals; hourly values taken every 6 h are not enough."
)


def names_needed(needs: Needs) -> tuple[str, ...]:
    """Every variable that the input must supply."""
    return (*needs.upper_air, *needs.surface, *needs.static)


def to_model_units(series: Series, needs: Needs) -> Conversion | None:
    """The way to the units that the model was trained in, or None if there is none."""
    units = needs.facts.get(series.name, Facts()).units
    return conversion(series.facts.units, units) if units else UNCHANGED


def lacking(weather: Catalogue | xr.Dataset, needs: Needs) -> tuple[list[str], list[str]]:
    """The problems with variables and levels, and the variables that have none."""
    catalogue, faults, usable = open_catalogue(weather), defaultdict(list), []
    for name in names_needed(needs):
        if fault := _fault(catalogue, needs, name):
            faults[fault].append(name)
        else:
            usable.append(name)
    return [fault.replace("{}", ", ".join(names)) for fault, names in faults.items()], usable


def _fault(catalogue: Catalogue, needs: Needs, name: str) -> str | None:
    """A sentence with {} for the name, so that variables with the same fault share one."""
    if name not in catalogue.variables:
        units = {other: series.facts.units for other, series in catalogue.variables.items()}
        return f"Missing: {{}}.{why_missing(name, units)}"
    series, dims = catalogue.variables[name], catalogue.dims(name)
    if ("level" in dims) != (name in needs.upper_air):
        return "{}: must " + ("" if name in needs.upper_air else "not ") + "be on pressure levels."
    if "time" not in dims and name not in needs.static:
        return "{}: no time is given."
    if series.wrong_units:
        return series.wrong_units
    if to_model_units(series, needs) is None:
        return unconvertible(name, series.facts.units, needs.facts[name].units)
    if name not in needs.static and (fault := _fault_in_time(series, needs)):
        return fault
    if name in needs.upper_air:
        wanted = np.array(needs.levels)[needs.uses(name)]
        if len(absent := np.setdiff1d(wanted, series.levels)):
            return f"Missing levels of {{}}: {list_levels(absent)}."
    return None


def _fault_in_time(series: Series, needs: Needs) -> str | None:
    given, wanted = series.facts, needs.facts.get(series.name, Facts())
    if wanted.statistic == "instant":
        # A model that steps by days, and does not say so, may have been trained on daily means.
        if given.is_averaged and series.name in VARIABLES and needs.time_step < 24 * HOUR:
            return "{}: not instantaneous. Daily or monthly means cannot start this model."
    elif given.differs_in_time(wanted):
        fault = f"{given.describe_time()} in the input, but {wanted.describe_time()} in the model."
        if given.statistic == wanted.statistic:
            return f"{{}}: {fault}"
        statement = f"{series.name}.statistic={wanted.statistic}"
        return f"{{}}: {fault} If the input is mislabelled, add --assume {statement}."
    return None


def why_missing(name: str, units: dict[str, str]) -> str:
    """A sentence, after a space, on what nearly is `name` among variables with these units."""
    if name.startswith(RAW) and UNKNOWN_WINDOW in units:
        hourly = f" {_PRECIPITATION}" * (name == TOTAL)
        return (
            f"{hourly} The input does not say what period `tp` is summed over. {STATE_THE_WINDOW}"
        )
    if name == "vertical_velocity" and "upward_air_velocity" in units:
        return " It is there in m/s only, and the model needs omega, in Pa/s."
    for other in units.keys() - VARIABLES.keys():
        if {name, RAW if name == TOTAL else name} & {row.name for row in rows_named(other)}:
            return (
                f" `{other}` ({units[other] or 'no units'}) does not fit it in units or levels. "
                f"If its units are mislabelled, add --assume {other}.units=UNITS."
            )
    return f" {_PRECIPITATION}" * (name == TOTAL)


def has_times(catalogue: Catalogue, times: np.ndarray) -> np.ndarray:
    """Which of `times` are on the time axis."""
    found = np.zeros(len(times), bool)
    found[match(catalogue.axes["time"], times)[0]] = True
    return found


def held(
    catalogue: Catalogue, needs: Needs, names: list[str], times: np.ndarray
) -> dict[str, np.ndarray]:
    """For each changing variable, which of the (time, level) slots are there for every member."""
    slots = {}
    for name in names:
        if name not in needs.static:
            series, dims = catalogue.variables[name], catalogue.dims(name)
            levels = np.array(needs.levels) if "level" in dims else None
            members = catalogue.axes["number"] if "number" in dims else [None]
            present = np.all([series.holds(times, levels, member) for member in members], 0)
            slots[name] = present | ~needs.uses(name)
    return slots


def count_absent(
    catalogue: Catalogue, needs: Needs, names: list[str], starts: np.ndarray
) -> np.ndarray:
    """How many times and fields each start lacks."""
    wanted, positions = np.unique(frame_times(starts, needs), return_inverse=True)
    absent = (~has_times(catalogue, wanted)).astype(int)
    absent += sum((~slots).sum(1) for slots in held(catalogue, needs, names, wanted).values())
    return absent[positions.reshape(len(starts), -1)].sum(1)


def gaps(
    slots: dict[str, np.ndarray],
    times: np.ndarray,
    needs: Needs,
    catalogue: Catalogue | None = None,
) -> list[str]:
    """Sentences about the slots that are not held, after one on the times that are not there."""
    problems, absent = [], np.zeros(len(times), bool)
    if catalogue is not None and (absent := ~has_times(catalogue, times)).any():
        problems.append(_absent_times(times[absent], catalogue.axes["time"], needs))
    faults = defaultdict(list)
    for name, present in slots.items():
        if name in needs.static:
            faults["(every value is NaN)"].append(name)
        elif (empty := ~present & ~absent[:, None]).any():
            where = f"at {list_times(times[empty.any(1)])}"
            if not empty.any(0).all():
                where += f", on {list_levels(np.array(needs.levels)[empty.any(0)])}"
            faults[where].append(name)
    for where, names in faults.items():
        hint = f" {_PRECIPITATION}" if names == [TOTAL] else ""
        problems.append(f"Missing: {', '.join(names)} {where}.{hint}")
    return problems


def _absent_times(absent: np.ndarray, times: np.ndarray, needs: Needs) -> str:
    frames = f"{needs.frames} frames {format_duration(needs.time_step)} apart"
    need = f" A start needs {frames}, of which it is the last." if needs.frames > 1 else ""
    coarse = len(times) > 1 and np.diff(times).min() >= 24 * HOUR > needs.time_step
    means = " Daily or monthly means will not do: they are not instantaneous." if coarse else ""
    return (
        f"Missing times: {list_times(absent)}.{need} The data have {describe_times(times)}.{means}"
    )


def describe_times(times: np.ndarray) -> str:
    """How many times there are, their span and their spacing."""
    if len(times) == 1:
        return f"1 time, {format_time(times[0])}"
    span = f"from {format_time(times[0])} to {format_time(times[-1])}"
    return f"{len(times):,} times {span}, {list_range(np.diff(times))} apart"


def frame_times(starts: np.ndarray, needs: Needs) -> np.ndarray:
    """The times (start, frame) that each start needs, oldest first."""
    return starts.astype("M8[ns]")[:, None] - np.arange(needs.frames)[::-1] * needs.time_step


def trained_on(times: np.ndarray, needs: Needs) -> np.ndarray:
    """Which times are at an hour of day that the model has started from."""
    if needs.start_hours is None:
        return np.ones(len(times), bool)
    return np.isin((times - times.astype("M8[D]")) // HOUR, needs.start_hours)


def latest_starts(catalogue: Catalogue, needs: Needs, names: list[str]) -> np.ndarray:
    """The last few starts that lack nothing, latest first, or else those that lack least.

    Frames of a forecast count only if the input has nothing else.
    """
    times = catalogue.axes["time"]
    if (analysed := catalogue.source_steps == np.timedelta64(0, "ns")).any():
        times = times[analysed]
    if (trained := trained_on(times, needs)).any():
        times = times[trained]
    best: dict[int, np.ndarray] = {}
    for stop in range(len(times), 0, -2048):  # in blocks: the answer is usually in the last
        block = times[max(stop - 2048, 0) : stop][::-1]
        counts = count_absent(catalogue, needs, names, block)
        best.setdefault(counts.min(), block[counts == counts.min()][:_CANDIDATES])
        if 0 in best:
            break
    return best[min(best)]
