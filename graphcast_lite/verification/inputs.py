"""Opening all that is scored: forecasts, the truth, stations and a climatology."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.observations import read_observations
from graphcast_lite.products.sites import SitesLike
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.verification.matchup import REFERENCES
from graphcast_lite.verification.quantities import stored_names, wanted_names
from graphcast_lite.verification.running import Running
from graphcast_lite.weather import Assume, NotAForecast, open_catalogue, open_forecast, open_weather
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.times import HOUR

if TYPE_CHECKING:
    from graphcast_lite.model.rollout import Rollout

Baselines = Inputs | Sequence[Inputs] | Mapping[str, Inputs] | None

DELAY = 10 * HOUR  # by this long after its start, a run has been published
TAKEN = ("forecast", "truth", "baseline", *REFERENCES)  # names that a baseline's file cannot give


@dataclass(frozen=True, eq=False)
class Data:
    """Lazy datasets as they were opened, and the `names` of the variables to score."""

    forecasts: dict[str, xr.Dataset]
    truth: xr.Dataset
    names: list[str]
    climatology: xr.Dataset | None
    origin: str  # the climatology's name
    stations: xr.Dataset | None
    running: Running | None
    notes: list[str]


def open_data(
    forecast: "Inputs | Rollout",
    truth: Inputs | None,
    selection: Selection,
    *,
    baselines: Mapping[str, Inputs] | None = None,
    climatology: Inputs | None = None,
    sites: SitesLike | None = None,
    thresholds: Sequence[Threshold] = (),
    assume: Assume = None,
) -> Data:
    """Open what `evaluate` was given. Only headers and the stations' table are read."""
    running = Running(forecast) if hasattr(forecast, "by_lead") else None  # type: ignore[arg-type]
    data = running.forecast if running else open_forecast(forecast, assume)
    fields = [str(name) for name in data if {"time", LEAD, *AXES} <= set(data[name].dims)]
    names = wanted_names(fields, selection.variables, thresholds)
    if not names:
        raise GraphCastError("The forecast has no fields on a grid. Give one without products.")
    data = Selection(levels=selection.levels).apply(data)[stored_names(fields, names)]
    others = {name: _open_baseline(one, assume) for name, one in (baselines or {}).items()}

    stations, notes = None if sites is None else read_observations(sites), []
    if stations is not None and stations.data_vars:
        observed = stations
        if truth is not None and running is None:
            notes.append("The stations are the truth, so the gridded truth is not used.")
    elif truth is None:
        raise GraphCastError("Give the truth after the forecast, or observations in --sites.")
    else:
        observed = open_truth(truth, data, assume)
    climate = None if climatology is None else open_weather(climatology, assume)
    forecasts = {"forecast": data, **others}
    return Data(forecasts, observed, names, climate, name_of(climatology), stations, running, notes)


def name_baselines(baseline: Baselines) -> dict[str, Inputs | None]:
    """Each baseline by its name among the sources. Persistence and climatology need no input.

    One forecast is called `baseline`. Several take the names of their files.
    """
    if isinstance(baseline, Mapping) and not isinstance(baseline, xr.Dataset):
        if taken := set(baseline) & set(TAKEN) - {"baseline"}:
            raise GraphCastError(f"A baseline cannot be called {taken.pop()}. Choose another name.")
        return {str(name): one for name, one in baseline.items()}
    items = [] if baseline is None else as_list(baseline)
    built_in = [isinstance(item, str) and item in REFERENCES for item in items]
    named: dict[str, Inputs | None] = {}
    for number, (item, is_built_in) in enumerate(zip(items, built_in, strict=True), 1):
        if is_built_in:
            named[item] = None
        elif built_in.count(False) == 1:
            named["baseline"] = item
        else:
            stem = PurePath(name_of(item, "baseline")).stem
            named[f"{stem}_{number}" if stem in (*named, *TAKEN) else stem] = item
    return named or {"persistence": None}


def open_truth(truth: Inputs, forecast: xr.Dataset, assume: Assume = None) -> xr.Dataset:
    """Analyses, with no `number` dimension. A real-time feed is asked for the forecast's times."""
    name, *others = as_list(truth) or [None]
    if not others and isinstance(name, str) and name in ("ifs", "gfs") and not Path(name).exists():
        return _analyses(name, forecast, assume)
    weather = open_weather(truth, assume, analyses=True)
    if weather.sizes.get("number", 1) > 1:
        raise GraphCastError("The truth is an ensemble. Give one member, or the ensemble's mean.")
    return weather.isel(number=0, drop=True, missing_dims="ignore")


def name_of(source: object, unnamed: str = "the given data") -> str:
    """A file's name, without folders or credentials."""
    if isinstance(source, xr.Dataset):
        source = source.encoding.get("source")
    if isinstance(source, str | PurePath):
        return PurePath(urlsplit(str(source)).path).name
    return unnamed


def _open_baseline(baseline: Inputs, assume: Assume) -> xr.Dataset:
    try:
        return open_forecast(baseline, assume)
    except NotAForecast:
        raise GraphCastError(
            f"--baseline is persistence, climatology or a forecast, and {name_of(baseline)} is not."
        ) from None


def _analyses(name: str, forecast: xr.Dataset, assume: Assume) -> xr.Dataset:
    """The feed's own starts, at the forecast's starts and at its valid times so far."""
    from graphcast_lite.weather.sources import feeds  # slow to import

    starts = forecast.time.values
    times = np.union1d(starts, starts[:, None] + forecast[LEAD].values).astype("datetime64[ns]")
    on_cycle = times.astype(int) % feeds.CYCLE.astype(int) == 0
    times = times[on_cycle & (times <= feeds.now() - DELAY)]
    if not (times > starts.min()).any():
        raise GraphCastError(f"{name} has none of the forecast's valid times yet. Score it later.")
    usual = feeds.USUAL
    levels = tuple(level for level in usual.levels if level in forecast.coords.get("level", ()))
    upper_air = tuple(field for field in usual.upper_air if field in forecast and levels)
    surface = tuple(field for field in usual.surface if field in forecast)
    if not upper_air + surface:
        raise GraphCastError(f"{name} has none of the forecast's fields. Give other truth.")
    needs = replace(usual, upper_air=upper_air, surface=surface, levels=levels, frames=1)
    every = np.gcd.reduce((times - times[0]).astype(int)).astype("timedelta64[ns]")
    request = {"start": times[0], "end": times[-1], "every": every or None}
    return open_catalogue(name, assume, analyses=True, needs=needs, **request).weather()
