"""Weather as xarray Datasets: reading, checking, regridding, fetching and writing."""

from graphcast_lite.weather.facts import Assume, Facts
from graphcast_lite.weather.grid import area_weights, is_global
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.opening import open_catalogue, open_forecast, open_weather
from graphcast_lite.weather.reading.catalogue import Catalogue, NotAForecast
from graphcast_lite.weather.regrid import regrid, regrid_conservative
from graphcast_lite.weather.starts import Starts, find_starts, missing_for
from graphcast_lite.weather.variables import canonical_name, cf_attributes, is_non_negative

__all__ = [
    "Assume",
    "Catalogue",
    "Facts",
    "Needs",
    "NotAForecast",
    "Starts",
    "area_weights",
    "canonical_name",
    "cf_attributes",
    "find_starts",
    "is_global",
    "is_non_negative",
    "missing_for",
    "open_catalogue",
    "open_forecast",
    "open_weather",
    "regrid",
    "regrid_conservative",
]
