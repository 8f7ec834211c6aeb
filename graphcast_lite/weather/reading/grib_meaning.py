"""What the values of a GRIB message mean. A message that we cannot vouch for is `Unreadable`.

ecCodes gives a probability of frost or an analysis increment the name of the temperature itself,
so every header entry that changes the meaning is looked at here. The numbers are WMO's codes.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.reading.pieces import MODEL_LEVELS, ZERO, Field, Unreadable
from graphcast_lite.weather.variables import rows_named

if TYPE_CHECKING:
    from cfgrib import Message

_PRESSURE = {"isobaricInhPa": 1, "isobaricInPa": 0.01}  # to hPa
_SURFACES = ("surface", "meanSea", "heightAboveGround", "entireAtmosphere", "atmosphere")

# Product templates (table 4.0): plain, member, reforecast and post-processed fields, each at an
# instant and over time; then gases and aerosols.
_FIELD_TEMPLATES = (0, 8, 1, 11, 60, 61, 70, 72, 71, 73, *range(40, 49))
_ENSEMBLE_TEMPLATES = (2, 12)
_OVER_MEMBERS = {0: "mean", 1: "mean", 2: "spread", 4: "spread", 8: "minimum", 9: "maximum"}
_OTHER_TEMPLATES = {
    **dict.fromkeys((3, 4, 13, 14), "a cluster of members"),
    **dict.fromkeys((5, 9), "a probability"),
    **dict.fromkeys((6, 10), "a percentile"),
    7: "an error estimate",
    15: "a statistic over an area",
}
_OTHER_PROCESSES = {  # table 4.3
    5: "a probability",
    **dict.fromkeys((6, 7), "an error estimate"),
    9: "a climatological value",
    18: "a difference of two forecasts",
    **dict.fromkeys((21, 22), "an increment"),
}
# ECMWF says these things in its own section, and in GRIB 1 only there.
_MARS_OVER_MEMBERS = {"em": "mean", "es": "spread"}
_OTHER_MARS_TYPES = {
    **dict.fromkeys(("ep", "fp", "pb", "pd", "efi", "efic", "sot"), "a probability or index"),
    **dict.fromkeys(("ea", "ef", "eme", "me", "ses"), "an error estimate"),
    **dict.fromkeys(("cm", "cs", "cr", "ci", "tu"), "a cluster of members"),
    **dict.fromkeys(("4i", "icp", "sv", "sg", "bi"), "an increment, perturbation or bias"),
    **dict.fromkeys(("cd", "cl", "taem", "taes"), "a climatological or time-averaged value"),
}
_OVER_TIME = {  # by ecCodes' stepType; its several kinds of mean all start with "avg"
    "instant": "instant",
    "avg": "mean",
    "accum": "sum",
    "sum": "sum",
    "max": "maximum",
    "min": "minimum",
    "sd": "standard_deviation",
}
_CALENDAR_UNITS = range(3, 8)  # months to centuries (table 4.4), which ecCodes gives fixed lengths
_LONGEST_STEP = 100 * 365 * 86400  # seconds


class Meaning(NamedTuple):
    """All that a header says of the values, but for their grid and the time of their run."""

    field: Field
    pressure: float | None  # hPa
    member: int | None
    step: np.timedelta64  # from the run's time to the end of the field's window
    preliminary: bool  # ERA5 that is not final yet


def meaning_of(message: "Message") -> Meaning | None:
    """None for a field that is neither on a pressure level nor near the surface."""
    level_type = message["typeOfLevel"]
    if level_type == "hybrid":
        raise Unreadable(MODEL_LEVELS)
    if level_type not in (*_PRESSURE, *_SURFACES):
        return None
    name, units, long_name = _parameter(message)
    try:
        ensemble = _over_members(message)
        statistic, window, step = _over_time(message, name)
    except Unreadable as error:
        raise Unreadable(f"its {name} is {error}, which cannot be used as weather.") from None
    height = message["level:float"] if level_type == "heightAboveGround" else None
    return Meaning(
        Field(name, Facts(units, statistic, window, ensemble), long_name, "", height, level_type),
        _pressure(message) if level_type in _PRESSURE else None,
        None if ensemble else message.get("number"),
        step,
        message.get("experimentVersionNumber") == "0005",
    )


def _parameter(message: "Message") -> tuple[str, str, str]:
    """The name, units and long name. ecCodes knows precipitation only from some centres."""
    if message["edition"] == 1:
        codes: tuple[int, ...] = (message["indicatorOfParameter:int"],)
        is_total = codes == (61,) and message["table2Version"] < 128
    else:
        keys = ("discipline", "parameterCategory", "parameterNumber", "constituentType")
        codes = tuple(message[f"{key}:int"] for key in keys if key in message)
        # The amount, or one of two rates that is accumulated.
        is_rate = codes in [(0, 1, 7), (0, 1, 52)]
        is_total = codes == (0, 1, 8) or (is_rate and message.get("stepType") == "accum")
    if is_total:
        return "tp", "kg m-2", "Total precipitation"
    name = message["cfVarName"]
    if name in ("unknown", "~"):
        name = "_".join(["grib", *map(str, codes)])
    return name, message["units"], message["name"]


def _pressure(message: "Message") -> float:
    if message["edition"] == 1:
        return round(message["level:float"] * _PRESSURE[message["typeOfLevel"]], 5)
    # ecCodes' `level` drops the half of 12.5 hPa.
    value, power = (message[f"{key}OfFirstFixedSurface"] for key in ("scaledValue", "scaleFactor"))
    return round(value / 10.0**power / 100, 5)


def _over_members(message: "Message") -> str:
    """The statistic of an ensemble, or "" for one forecast or analysis."""
    mars_type = message.get("marsType")
    other = _OTHER_MARS_TYPES.get(mars_type)
    statistic = _MARS_OVER_MEMBERS.get(mars_type, "")
    if message["edition"] == 2:
        template = message["productDefinitionTemplateNumber:int"]
        other = other or _OTHER_PROCESSES.get(message.get("typeOfGeneratingProcess:int"))
        if template in _ENSEMBLE_TEMPLATES:
            statistic = _OVER_MEMBERS.get(code := message["derivedForecast:int"], "")
            other = other if statistic else f"an ensemble statistic of code {code}"
        elif template not in _FIELD_TEMPLATES:
            other = _OTHER_TEMPLATES.get(template, f"a product of template 4.{template}")
    if other:
        raise Unreadable(other)
    return statistic


def _over_time(message: "Message", name: str) -> tuple[str, np.timedelta64 | None, np.timedelta64]:
    """The statistic over time, its window, and the step at which that ends."""
    step_type = str(message.get("stepType"))
    statistic = _OVER_TIME.get("avg" if step_type.startswith("avg") else step_type)
    if statistic is None:
        raise Unreadable(f"a statistic over time of the kind `{step_type}`")
    units = [message.get(f"indicatorOfUnit{of}TimeRange:int") for of in ("Of", "For")]
    message["stepUnits"] = "s"  # which also rewrites those units
    first, last = message["startStep:int"], message["endStep:int"]
    if not (first <= last and max(-first, last) < _LONGEST_STEP):
        raise Unreadable("for an impossible range of time")
    if last and message.get("significanceOfReferenceTime:int") == 2:
        raise Unreadable("labelled with its valid time, not with the start of its forecast")
    if last and any(unit in _CALENDAR_UNITS for unit in units):
        if first or statistic != "mean":
            raise Unreadable("at a step that is counted in months or years")
        return statistic, None, ZERO  # A monthly mean goes by its first day.
    # A sum of several ranges, or over several runs, is no total over one unbroken window.
    in_parts = (
        message.get("numberOfTimeRange", 1) > 1 or message.get("typeOfTimeIncrement:int") == 1
    )
    step, window = (np.timedelta64(seconds * 10**9, "ns") for seconds in (last, last - first))

    if name == "tp" and statistic in ("instant", "sum"):
        if in_parts:
            return "sum", None, step
        # ECMWF's GRIB 1 labels a total since the start of the run with its end alone.
        since_start = message["edition"] == 1 and message["table2Version"] == 128
        return "sum", window or (step if since_start or not step else None), step
    if statistic == "instant" and window:  # NCEP's older files do not say which statistic.
        statistic = {"tmax": "maximum", "tmin": "minimum"}.get(name, "unknown")
    if statistic in ("sum", "unknown") and any(row.units != "J m-2" for row in rows_named(name)):
        raise Unreadable("a sum or an unnamed statistic over time")
    return statistic, None if in_parts else window or None, step
