"""Units, as UDUNITS reads them, and the spellings of weather files that it reads otherwise."""

import re
from functools import lru_cache
from typing import NamedTuple, TypeVar

import cf_units
import numpy as np

from graphcast_lite.errors import GraphCastError

Values = TypeVar("Values")

# To UDUNITS, C is a coulomb, mb a millibarn, mph a milliphot and ms-1 one per millisecond.
_SPELLINGS = {
    r"(deg(rees?)?[ _.]*)?(c|celsius)": "degC",
    r"(deg(rees?)?[ _.]*)?(f|fahrenheit)": "degF",
    r"(deg(rees?)?[ _.]*)?(k|kelvins?)": "K",
    r"\(?0 ?- ?1\)?|fraction|proportion|dimensionless|none": "1",
    r"gpm|geopotential[ _]met(er|re)s?|m of water equivalent": "m",
    r"gpda?m": "dam",
    r"pa": "Pa",
    r"pa/s": "Pa s-1",
    r"hpa|mb": "hPa",
    r"mb(/s| s-1)": "hPa s-1",
    r"ms(\*\*|\^)?-1|m/s": "m s-1",
    r"m2s-2": "m2 s-2",
    r"kgkg-1": "1",
    r"kgm-2": "kg m-2",
    r"kn|kts?": "knot",
    r"mph": "mile/hour",
    r"kph|kmh": "km/hour",
    r"hrs": "hour",
    r"mins": "minute",
}
_WATER_DENSITY = "1000 kg m-3"


class Conversion(NamedTuple):
    """From one unit to another. Call it with numbers or arrays."""

    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Values) -> Values:
        if self == (1, 0):
            return values
        return values * self.scale + self.offset  # type: ignore[operator, return-value]


UNCHANGED = Conversion()


def is_stated(units: str) -> bool:
    """Whether this is more than a placeholder for missing units."""
    return units.strip().lower() not in ("", "unknown", "~", "-")


@lru_cache(maxsize=1024)
def conversion(units: str, target: str) -> Conversion | None:
    """The way from `units` to `target`, or None if there is none.

    A depth and a mass per area convert as liquid water: 1 mm is 1 kg m-2.
    """
    if units == target:
        return UNCHANGED
    old, new = _parse(units), _parse(target)
    if old is None or new is None:
        return None
    water = cf_units.Unit(_WATER_DENSITY)
    if old.is_convertible("m") and new.is_convertible("kg m-2"):
        old = old * water
    elif old.is_convertible("kg m-2") and new.is_convertible("m"):
        old = old / water
    # UDUNITS also converts a unit to its reciprocal, which is no straight line.
    if not (old.is_convertible(new) and (old / new).is_dimensionless()):
        return None
    offset, far = old.convert(np.array([0, 1e6]), new)
    return Conversion(float(f"{(far - offset) / 1e6:.12g}"), float(f"{offset:.12g}"))


def convert(values: Values, units: str, target: str, name: str = "the values") -> Values:
    """`values` (a number, an array or a DataArray), which are in `units`, in `target`.

    Raises GraphCastError, which calls them `name`, if the units do not convert.
    """
    if (line := conversion(units, target)) is None:
        raise GraphCastError(f"Cannot convert {name} from {units!r} to {target!r}.")
    return line(values)


def _parse(units: str) -> cf_units.Unit | None:
    text = re.sub("[{}]", "", units).strip()
    spellings = (ours for other, ours in _SPELLINGS.items() if re.fullmatch(other, text.lower()))
    text = next(spellings, text.lower() if re.fullmatch(r"[KGMS/\d *-]+", text) else text)
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(text)
    except ValueError:
        return None
    return unit if unit.is_udunits() and not unit.is_time_reference() else None
