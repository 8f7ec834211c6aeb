"""The units, colours and contour intervals in which forecasters read each variable."""

import re
from dataclasses import dataclass

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from graphcast_lite.plots.canvas import plain
from graphcast_lite.products.derived import DERIVED
from graphcast_lite.weather.variables import GRAVITY, cf_attributes

RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
RAIN = ["white", "#b4e6f0", "#4aa5dc", "#1f5fbf", "#2ea84f", "#f2e035", "#f07c1e", "#b0157a"]
HUMIDITY = ["#bf812d", "#f6e8c3", "white", "#c7eae5", "#35978f"]
COMPASS = ["#7fb3e0", "#8fd19e", "#f7e27a", "#ee8f8f", "#7fb3e0"]  # from north round to north
SHORT_TOTALS = (0.2, 0.5, 1, 2, 4, 7, 10, 15, 25, 50)  # mm
LONG_TOTALS = (1, 2, 5, 10, 20, 30, 50, 75, 100, 200)
# What daily values and ensemble statistics add to a variable's name.
SUFFIXES = re.compile(r"(?P<base>.+?)(_daily_(?P<day>[a-z]+))?(_(?P<members>mean|spread|q[\dp]+))?")


@dataclass(frozen=True)
class Style:
    """How one variable is drawn."""

    units: str
    scale: float = 1  # shown = stored * scale + offset
    offset: float = 0
    colours: str | list[str] = "YlGnBu"
    centre: float | None = None  # the value in the middle of the colours
    interval: float | None = None  # customary spacing of contour lines
    bounds: tuple[float, ...] = ()  # fixed colour steps
    bars: bool = False  # each value is a total over the step before it
    circular: bool = False  # 360 is next to 0, so nothing may be drawn between values

    def shown(self, values: np.ndarray) -> np.ndarray:
        """Stored values in `units`."""
        return values * self.scale + self.offset

    @property
    def colormap(self) -> Colormap:
        """The colours from the lowest value to the highest."""
        if isinstance(self.colours, list):
            return LinearSegmentedColormap.from_list("custom", self.colours)
        # The darkest ends would hide coastlines and contour lines.
        lighter = matplotlib.colormaps[self.colours](np.linspace(0.08, 0.92, 65))
        return LinearSegmentedColormap.from_list(self.colours, lighter)

    def steps(self, shown: np.ndarray) -> np.ndarray:
        """Round values between which the colour changes. They leave out the rarest extremes."""
        if self.bounds:
            return np.array(self.bounds)
        finite = shown[np.isfinite(shown)]
        low, high = np.percentile(finite, [0.2, 99.8]) if finite.size else (0, 1)
        if self.centre == 0:
            return symmetric_steps(np.percentile(np.abs(finite), 99) if finite.size else 1)
        if self.interval is None or not high - low > 2 * self.interval:
            return round_values(low, high, 16, [1, 2, 2.5, 4, 5, 10])
        step = self.interval * max(1, np.ceil((high - low) / self.interval / 20))
        return step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)

    def lines(self, shown: np.ndarray) -> np.ndarray:
        """`steps`, carried on to the extremes: the deepest low is what a forecaster looks for."""
        steps = self.steps(shown)
        if self.interval is None:
            return steps
        more = (steps[1] - steps[0]) * np.arange(1, 11)
        return np.concatenate([steps[0] - more[::-1], steps, steps[-1] + more])


def round_values(low: float, high: float, most: int, spacings: list[float]) -> np.ndarray:
    """About `most` values that span the range, one of `spacings` times a power of ten apart."""
    return np.asarray(MaxNLocator(most, steps=spacings).tick_values(low, high))


def symmetric_steps(limit: float) -> np.ndarray:
    """Steps on both sides of zero, with none at zero, so that small values are left pale."""
    above = round_values(0, limit if limit > 0 else 1, 8, [1, 2, 2.5, 5, 10])[1:]
    return np.concatenate([-above[::-1], above])


# The first of these that is part of a variable's name decides.
STYLES = {
    "mean_sea_level_pressure": Style("hPa", 0.01, colours="RdBu_r", centre=1012, interval=4),
    "surface_pressure": Style("hPa", 0.01),
    "geopotential_at_surface": Style("m", 1 / GRAVITY, colours="YlOrBr"),
    "geopotential_height": Style("dam", 0.1, colours="Spectral_r", interval=6),
    "geopotential": Style("dam", 0.1 / GRAVITY, colours="Spectral_r", interval=6),
    "temperature": Style("°C", offset=-273.15, colours="RdYlBu_r"),
    "precipitation_since_start": Style("mm", 1000, colours=RAIN, bounds=LONG_TOTALS),
    "precipitation_daily": Style("mm", 1000, colours=RAIN, bounds=LONG_TOTALS, bars=True),
    "total_precipitation": Style("mm", 1000, colours=RAIN, bounds=SHORT_TOTALS, bars=True),
    "relative_humidity": Style("%", colours=HUMIDITY, bounds=(10, 20, 30, 40, 50, 60, 70, 80, 90)),
    "wind_direction": Style("°", colours=COMPASS, bounds=(*range(0, 361, 30),), circular=True),
    "specific_humidity": Style("g kg⁻¹", 1000, colours="YlGnBu"),
    "wind_speed": Style("m s⁻¹", colours="YlOrRd"),
    "component_of_wind": Style("m s⁻¹", colours="PuOr_r", centre=0),
    "vertical_velocity": Style("Pa s⁻¹", colours="BrBG_r", centre=0),
    "vorticity": Style("10⁻⁵ s⁻¹", 1e5, colours="RdBu_r", centre=0),
}
PROBABILITY = Style("%", 100, colours=["white", *RAIN[1:4], "#7b52c7"], bounds=(*range(5, 96, 10),))


def style_of(field: xr.DataArray) -> Style:
    """A variable that we do not know, such as an index or an anomaly, is shown as it is stored."""
    name = str(field.name)
    if is_probability(field):
        return PROBABILITY
    styles = (style for part, style in STYLES.items() if part in name and _is_known(name))
    style = next(styles, Style(typeset(field.attrs.get("units", ""))))
    if name.endswith("_spread"):  # a difference, which takes no offset
        return Style(style.units, style.scale, colours="YlOrRd")
    return style


def is_probability(field: xr.DataArray) -> bool:
    """Whether this is the share of an ensemble that passes a threshold."""
    return str(field.name).startswith("probability_") and field.attrs.get("units") == "1"


def title_of(field: xr.DataArray, stored: bool = False) -> str:
    """Such as `Temperature at 850 hPa`; for the values in their style's units, or as `stored`."""
    name, parts = str(field.name), SUFFIXES.fullmatch(str(field.name))
    level = f" at {float(field.level):g} hPa" if "level" in field.coords else ""
    if is_probability(field) or "threshold_of" in field.attrs:
        return plain(field.attrs.get("long_name", name) + level)
    if not (parts and _is_known(name)):
        return plain(name + level)
    name = (
        parts["base"] if stored else re.sub("^geopotential$", "geopotential height", parts["base"])
    )
    name = re.sub(r"total_precipitation_(\d+)hr", r"\1-hour precipitation", name)
    title = name[0].upper() + name[1:].replace("_", " ") + level
    if day := parts["day"]:
        title += ", daily " + {"min": "minimum", "max": "maximum"}.get(day, day)
    if members := parts["members"]:
        percent = members[1:].replace("p", ".")
        title += f", {percent}% quantile" if members[0] == "q" else f", ensemble {members}"
    return plain(title)


def _is_known(name: str) -> bool:
    parts = SUFFIXES.fullmatch(name)
    return bool(parts and (cf_attributes(parts["base"]) or parts["base"] in DERIVED))


def typeset(units: str) -> str:
    """`m s-1` as `m s⁻¹`."""
    return plain(re.sub(r"(?<=[a-zA-Z])-?\d\b", lambda power: power[0].translate(RAISED), units))


def power_of_ten(largest: float) -> tuple[float, str]:
    """A power of ten to take out of numbers that are too long to read, and how it is written."""
    if not 0 < largest < np.inf or 1e-2 < largest < 1e5:
        return 1, ""
    power = int(np.floor(np.log10(largest)))
    return 10.0**power, f"10{str(power).translate(RAISED)} "


def with_units(text: str, units: str) -> str:
    """`text (units)`, unless there are none."""
    return f"{text} ({units.strip()})" if units not in ("", "1") else text
