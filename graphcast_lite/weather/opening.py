"""The one way in for weather and forecasts."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from graphcast_lite.weather.facts import Assume, parse_statements
from graphcast_lite.weather.reading import Inputs, open_inputs
from graphcast_lite.weather.reading.files import files_behind


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What some inputs hold."""

    _weather: xr.Dataset

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(sorted(files_behind(self._weather)))

    def weather(self, check: bool = True) -> xr.Dataset:
        return self._weather

    def series(self) -> xr.Dataset:
        return xr.Dataset()


def open_catalogue(
    inputs: Inputs, assume: Assume = None, *, analyses: bool = False, **request: Any
) -> Catalogue:
    """Read the headers of `inputs`."""
    parse_statements(assume)
    return Catalogue(open_inputs(inputs, scored=() if analyses else None, **request))
