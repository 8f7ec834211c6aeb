"""Events such as `t2m>30degC`: a variable, a comparison and an amount in any units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.daily import DailyValues
from graphcast_lite.products.derived import DERIVED, resolve, split_level
from graphcast_lite.products.directions import is_direction
from graphcast_lite.weather.checks import list_levels
from graphcast_lite.weather.units import conversion

COMPARISONS = {
    ">": ("above", np.greater),
    ">=": ("at_least", np.greater_equal),
    "<": ("below", np.less),
    "<=": ("at_most", np.less_equal),
}
_FORM = re.compile(
    r"(?P<variable>[^<>=]+?) *(?P<comparison>[<>]=?) *"
    r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *(?P<units>[^<>=,;.\d][^<>=,;]*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Threshold:
    """`parse` reads one as typed, and `resolve` ties it to a variable of some data."""

    text: str
    variable: str
    comparison: str
    number: float
    units: str
    level: float | None = None  # hPa. None is every level.
    statistic: str | None = None  # of a day, if one is named, as in `t2m_daily_mean`
    value: float = np.nan  # `number` in the variable's units, once resolved

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        """Read text such as `t2m>30degC`, `tp >= 10 mm` or `temperature_850<0degC`."""
        match = _FORM.fullmatch(str(text).strip().replace("\N{MINUS SIGN}", "-"))
        if not match:
            raise GraphCastError(
                f'Cannot read the threshold "{text}". Write a variable, > or <, a number and its '
                'units, like "t2m>30degC" or "tp>=0.5mm". A shell needs the quotes.'
            )
        variable, comparison, number, units = match.groups("")
        return cls(match[0], variable, comparison, float(number), units)

    def resolve(self, data: xr.Dataset, daily: bool = False) -> "Threshold":
        """This threshold with the name, level and units of its variable, stored or derivable.

        With `daily` it may name a daily statistic of that variable, for `on_days`.
        """
        named = re.fullmatch(r"(.+)_daily_(mean|min|max|total)(.*)", self.variable)
        if daily and named:
            return replace(self, variable=named[1] + named[3], statistic=named[2]).resolve(data)
        names = list(map(str, data))
        try:
            found, level = resolve(self.variable, names), self.level
        except GraphCastError:
            word, level = split_level(self.variable)
            if level is None:
                raise
            found = resolve(word, names)
        if len(found) > 1:
            raise self._error(f"it may mean {' or '.join(found)}. Name one of them")
        (name,) = found
        field = data[name if name in data else DERIVED[name].inputs_among(names)[0]]
        attrs = field.attrs if name in data else DERIVED[name].attrs
        if is_direction(name, attrs):
            raise self._error("a direction is neither above nor below another. Use the speed")
        levels = np.ravel(field.coords.get("level", []))
        if level is not None and not np.isclose(levels, level).any():
            there = f"is on {list_levels(levels)} here" if len(levels) else "has no levels"
            raise self._error(f"{name} {there}. Name another level, or none")
        value = self._value_in(attrs.get("units", ""))
        return replace(self, variable=name, level=level, value=value)

    def on_days(self, daily: DailyValues) -> "Threshold":
        """A resolved threshold, moved to the daily variable that decides whether a day passes.

        Unless it names one, that is the total, or else the extreme on the threshold's side.
        """
        names = daily.names[self.variable]
        extreme = "max" if ">" in self.comparison else "min"
        statistic = self.statistic or (extreme if extreme in names else next(iter(names)))
        if statistic not in names:
            raise self._error(f"there is no such value. Choose from: {', '.join(names.values())}")
        return replace(self, variable=names[statistic])

    def passes(self, values: np.ndarray) -> np.ndarray:
        """1 where `values` pass, 0 where they do not, and NaN where they are NaN."""
        passed = COMPARISONS[self.comparison][1](values, self.value).astype(np.float32)
        passed[np.isnan(values)] = np.nan
        return passed

    @property
    def name(self) -> str:
        """A name for a variable or a column, such as `2m_temperature_above_30degC`."""
        number = np.format_float_positional(self.number, trim="-")
        amount = number.replace("-", "minus").replace(".", "p")
        amount += self.units.replace("%", "percent").replace("°", "deg").replace("/", "_per_")
        level = "" if self.level is None else f"_{self.level:g}"
        words = f"{self.variable}{level}_{COMPARISONS[self.comparison][0]}_"
        return words + re.sub(r"\W+", "_", amount, flags=re.ASCII)

    def __str__(self) -> str:
        return self.text

    def _value_in(self, units: str) -> float:
        if not self.units:
            if units not in ("", "1"):
                raise self._error(f"the number needs units, such as {units}")
            return self.number
        if not units:
            raise self._error("the variable does not say its units. Give the number alone")
        if (convert := conversion(self.units, units)) is None:
            raise self._error(f"{self.units} does not convert to {units}. Use other units")
        return convert(self.number)

    def _error(self, reason: str) -> GraphCastError:
        return GraphCastError(f'Cannot use the threshold "{self.text}": {reason}.')


def parse_thresholds(texts: str | Iterable[str] | None) -> tuple[Threshold, ...]:
    """One threshold for each different text, and none for None."""
    texts = [texts] if isinstance(texts, str) or not isinstance(texts, Iterable | None) else texts
    return tuple(map(Threshold.parse, dict.fromkeys(texts or ())))
