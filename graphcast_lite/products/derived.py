"""The variables that are computed from others, in one table."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.directions import to_degrees
from graphcast_lite.products.steps import Fields, Step
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable
from graphcast_lite.weather.selection import find_variables
from graphcast_lite.weather.times import format_duration
from graphcast_lite.weather.variables import GRAVITY, accumulation_window

DRY_AIR, VAPOUR = 287.0475, 461.5231  # gas constants, J/kg/K
DRIEST = 1e-8  # kg/kg. A model's humidity can be zero or negative, which has no dew point.


def wind_speed(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The length of the wind vector."""
    return np.sqrt(u * u + v * v)


def wind_direction(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Where the wind comes from, in degrees."""
    return to_degrees(-u, -v)


def vapour_pressure(specific_humidity: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """In the units of `pressure`."""
    ratio, humidity = DRY_AIR / VAPOUR, np.maximum(specific_humidity, DRIEST)
    return pressure * humidity / (ratio + (1 - ratio) * humidity)


def saturation_pressure(temperature: np.ndarray) -> np.ndarray:
    """Over liquid water, in hPa, from kelvin (Ambaum 2020)."""
    triple_point, latent_heat, heat_capacity_gap = 273.16, 2.50084e6, 4219.4 - 1860.08
    heat = latent_heat - heat_capacity_gap * (temperature - triple_point)
    exponent = latent_heat / triple_point - heat / temperature
    exponent = exponent + heat_capacity_gap * np.log(triple_point / temperature)
    return 6.112 * np.exp(exponent / VAPOUR)


def relative_humidity(
    temperature: np.ndarray, specific_humidity: np.ndarray, pressure: np.ndarray
) -> np.ndarray:
    """Over liquid water, in percent. `pressure` is in hPa."""
    return 100 * vapour_pressure(specific_humidity, pressure) / saturation_pressure(temperature)


def humidity_from_dew_point(temperature: np.ndarray, dew_point: np.ndarray) -> np.ndarray:
    """Relative humidity over liquid water, in percent."""
    return 100 * saturation_pressure(dew_point) / saturation_pressure(temperature)


def dew_point(specific_humidity: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """In kelvin (Bolton 1980). `pressure` is in hPa."""
    logarithm = np.log(vapour_pressure(specific_humidity, pressure) / 6.112)
    return 273.15 + 243.5 * logarithm / (17.67 - logarithm)


@dataclass(frozen=True)
class Derived:
    """One row of the table."""

    name: str
    units: str
    standard_name: str
    inputs: tuple[str, ...]
    formula: Callable[..., np.ndarray]
    aliases: str = ""
    uses_pressure: bool = False  # the formula's last argument is the level, in hPa
    cumulative: bool = False  # the formula's results are added up over the leads

    @property
    def circular(self) -> bool:
        """Whether the values are compass directions."""
        return self.units == "degree"

    @property
    def attrs(self) -> dict[str, str]:
        """The CF attributes."""
        long_name = self.name.replace("_", " ").capitalize()
        attrs = {"units": self.units, "long_name": long_name, "standard_name": self.standard_name}
        if self.cumulative:
            attrs["cell_methods"] = f"{LEAD}: sum (from the start to valid_time)"
        return attrs

    def inputs_among(self, names: Iterable[str]) -> tuple[str, ...]:
        """The inputs, by the names that they have in data with these variables."""
        totals = [name for name in names if self.cumulative and accumulation_window(name)]
        return self.inputs if not totals or self.inputs[0] in totals else (totals[0],)

    def compute(self, fields: Mapping[str, np.ndarray], pressure: np.ndarray | None) -> np.ndarray:
        """Apply the formula. `pressure` holds the levels, shaped to broadcast with the fields."""
        arguments = [fields[name] for name in self.inputs_among(fields)]
        return self.formula(*arguments, *[pressure] * self.uses_pressure)


_WIND = ("u_component_of_wind", "v_component_of_wind")
_WIND_10M = ("10m_u_component_of_wind", "10m_v_component_of_wind")
# fmt: off
TABLE = (
    Derived("10m_wind_speed", "m s-1", "wind_speed", _WIND_10M, wind_speed,
            "ws10 si10 10si wind10 sfcwind"),
    Derived("10m_wind_direction", "degree", "wind_from_direction", _WIND_10M, wind_direction,
            "wd10 wdir10 10wdir"),
    Derived("wind_speed", "m s-1", "wind_speed", _WIND, wind_speed, "ws wspd"),
    Derived("wind_direction", "degree", "wind_from_direction", _WIND, wind_direction, "wd wdir"),
    Derived("relative_humidity", "%", "relative_humidity", ("temperature", "specific_humidity"),
            relative_humidity, "r rh", uses_pressure=True),
    Derived("2m_relative_humidity", "%", "relative_humidity",
            ("2m_temperature", "2m_dewpoint_temperature"), humidity_from_dew_point, "r2 2r rh2m"),
    Derived("dewpoint_temperature", "K", "dew_point_temperature", ("specific_humidity",),
            dew_point, "td dpt dewpoint dew_point dew_point_temperature", uses_pressure=True),
    Derived("geopotential_height", "m", "geopotential_height", ("geopotential",),
            lambda geopotential: geopotential / GRAVITY, "gh hgt zg"),
    Derived("total_precipitation_since_start", "m", "lwe_thickness_of_precipitation_amount",
            ("total_precipitation_6hr",), lambda total: total,
            "precipitation_since_start accumulated_precipitation", cumulative=True),
)
# fmt: on
DERIVED = {row.name: row for row in TABLE}
_BY_WORD = {word: row for row in TABLE for word in (row.name, *row.aliases.split())}


def derived_name(word: str) -> str | None:
    """The name of the derived variable that `word` is a name or an alias of, if any."""
    row = _BY_WORD.get(word.lower().replace(" ", "_"))
    return row.name if row else None


def derivable(names: Iterable[str]) -> list[str]:
    """The variables that can be derived from `names` and are not among them."""
    names = list(names)
    possible = [row.name for row in TABLE if set(row.inputs_among(names)) <= set(names)]
    return [name for name in possible if name not in names]


def resolve(word: str, names: Iterable[str]) -> list[str]:
    """The variables, among `names` or derivable from them, that a user means by `word`."""
    names = list(names)
    choices = names + derivable(names)
    name = word if word in names else derived_name(word)
    if name is None:
        return list(find_variables([word], choices))
    if name not in choices:
        missing = " and ".join(need for need in DERIVED[name].inputs if need not in names)
        raise GraphCastError(
            f"Cannot derive {name} without {missing}. Choose from: {', '.join(choices)}."
        )
    return [name]


def split_level(word: str) -> tuple[str, float | None]:
    """The variable and the level in hPa of `temperature_850` or `t850`; else `word` and None."""
    match = re.fullmatch(r"(.*?[a-z])[_@ ]?(\d+(?:\.\d+)?) ?(?:hPa)?", word, re.IGNORECASE)
    return (match[1], float(match[2])) if match else (word, None)


def check_derivable(name: str, data: xr.Dataset) -> None:
    """Refuse data that has the inputs of the derived variable `name`, but not in a usable form."""
    row = DERIVED[name]
    first = row.inputs_among(map(str, data))[0]
    facts = Facts.of(data[first].attrs, first)
    if facts.ensemble or facts.is_averaged:
        over = "members" if facts.ensemble else "time"
        raise GraphCastError(
            f"Cannot derive {name}: {first} is a statistic over {over}. Derive it from the values "
            "that the statistic was made of."
        )
    if row.uses_pressure and "level" not in data[first].coords:
        raise GraphCastError(f"Cannot derive {name}: {first} is not on pressure levels.")
    if row.cumulative:
        window = accumulation_window(first)
        leads = data[LEAD].values if LEAD in data.dims else np.empty(0, "m8[ns]")
        assert window is not None
        if not (len(leads) and np.array_equal(leads, window * np.arange(1, len(leads) + 1))):
            raise GraphCastError(
                f"{name} needs a forecast with a lead every {format_duration(window)}, from "
                f"{format_duration(window)} on. Use the forecast with all its leads."
            )


def derive(
    steps: Iterable[Step], names: Iterable[str], pressure: np.ndarray, last_lead: int
) -> Iterator[Step]:
    """Add the derived variables `names` to each step. `pressure` is as for `Derived.compute`."""
    rows = [DERIVED[name] for name in names]
    totals: dict[tuple[int, int], Fields] = {}  # of the runs that are under way
    for step in steps:
        before = totals.pop((step.member, step.start), {})
        new = {row.name: row.compute(step.fields, pressure) for row in rows}
        new |= {name: total + new[name] for name, total in before.items()}
        if step.lead < last_lead:
            totals[step.member, step.start] = {r.name: new[r.name] for r in rows if r.cumulative}
        yield step._replace(fields=step.fields | new)


def with_derived(data: xr.Dataset, names: Iterable[str]) -> xr.Dataset:
    """Weather or a forecast, with those of `names` added that are derived and that it lacks.

    Maps are computed when they are read. Values at sites are computed at once.
    """
    added = {}
    for name in names:
        if name in DERIVED and name not in data:
            resolve(name, map(str, data))
            check_derivable(name, data)
            added[name] = _derived_variable(DERIVED[name], data)
    return data.assign(added)


def _derived_variable(row: Derived, data: xr.Dataset) -> xr.Variable:
    inputs = {name: data.variables[name] for name in row.inputs_among(map(str, data))}
    first = next(iter(inputs.values()))

    def compute(place: dict) -> np.ndarray:
        leads = place.pop(LEAD, slice(None)) if row.cumulative else None
        if isinstance(leads, np.ndarray):  # the sum needs the leads before them too
            place[LEAD] = slice(leads.max() + 1)
        place = {dim: as_slice(i) if isinstance(i, np.ndarray) else i for dim, i in place.items()}
        parts = {
            name: part.isel(place).load().transpose(*first.dims).values
            for name, part in inputs.items()
        }
        pressure = None
        if row.uses_pressure:
            level = data.variables["level"].isel(place, missing_dims="ignore")
            pressure = level.set_dims(first.dims).values.astype(np.float32)
        values = row.compute(parts, pressure)
        if row.cumulative:
            axis = first.dims.index(LEAD)
            values = values.cumsum(axis)[(slice(None),) * axis + (leads,)]
        return values

    if first.dims[-2:] != AXES:
        return xr.Variable(first.dims, compute({}), row.attrs)
    lazy = LazyFields(first.shape, lambda *at: compute(dict(zip(first.dims, at, strict=False))))
    return lazy_variable(first.dims, lazy, row.attrs)
