"""Pairing forecasts with the truth by label: variables, levels, places and times."""

import datetime
import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.verification import climatology as climate
from graphcast_lite.verification.days import Days
from graphcast_lite.verification.grids import on_one_grid
from graphcast_lite.verification.inputs import Data
from graphcast_lite.verification.labels import (
    check_verifiable,
    on_levels_of,
    shared_labels,
    shared_levels,
)
from graphcast_lite.verification.matchup import Matchup
from graphcast_lite.verification.quantities import (
    shared_variables,
    stored_names,
    usable_climatology,
    with_names,
)
from graphcast_lite.verification.stations import at_sites
from graphcast_lite.verification.unit_vectors import as_directions, as_vectors
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.times import HOUR

log = logging.getLogger(__name__)


def match(
    opened: Data,
    regrid: str = "points",
    thresholds: Sequence[Threshold] = (),
    zone: datetime.tzinfo | None = None,
) -> Matchup:
    """Line everything up. Only coordinates are read. With a `zone`, its days are scored."""
    notes = list(opened.notes)
    data = _same_fields(opened, regrid, notes)
    truth, given, forecast = data.pop("truth"), data.pop("climatology", None), data["forecast"]
    resolved = [one.resolve(forecast, daily=zone is not None) for one in thresholds]
    starts, leads = forecast.time.values.astype("datetime64[ns]"), forecast[LEAD].values
    if zone is None:
        valid, persisted = starts[:, None] + leads, starts
        ready, keep = np.broadcast_to(leads, valid.shape), 0 * HOUR
    else:
        days = Days(forecast, zone)
        valid, persisted = days.ends, days.before
        ready, keep = days.ready, 25 * HOUR + days.step
        resolved = [one.on_days(days.daily) for one in resolved]
        data = {role: days.of_forecast(other) for role, other in data.items()}
        truth, given = days.of_weather(truth), _daily_climatology(days, given)
        notes.append(f"Daily values are of {days.daily.attrs['sampling']}, in the truth too.")
    check_verifiable(valid, truth.time.values, notes)

    if given is None:
        climatology = climate.from_truth(truth, starts[0])
    else:
        last = valid[np.isin(valid, truth.time.values)].max()
        climatology = climate.given(given, opened.origin, truth, starts[0], last)
    advance = partial(opened.running.advance, starts, ready, keep) if opened.running else None
    for note in notes:
        log.info(note)
    return Matchup(data, truth, climatology, valid, persisted, (*resolved,), (*notes,), advance)


def _same_fields(opened: Data, regrid: str, notes: list[str]) -> dict[str, xr.Dataset]:
    """The forecasts, the truth and any climatology, with the same variables, levels and places."""
    names, data = opened.names, dict(opened.forecasts)
    if len(data) > 1:
        data = shared_labels(data, "time", "starts", notes)
        data = shared_labels(data, LEAD, "leads", notes)
    data["truth"] = opened.truth
    if opened.climatology is not None:
        means = {f"{name}_mean": name for name in names if name not in opened.climatology}
        known = {old: new for old, new in means.items() if old in opened.climatology}
        data["climatology"] = opened.climatology.rename(known)

    # Derived variables come after the change of place, as they do in a forecast for sites.
    data = {role: as_vectors(_inputs(other, names)) for role, other in data.items()}
    if opened.stations is None:
        data = on_one_grid(data, regrid, notes)
    else:
        data = at_sites(data, opened.stations, notes)
    data = {role: with_names(as_directions(other), names, role) for role, other in data.items()}
    given = data.pop("climatology", None)
    data = shared_levels(shared_variables(data, names, opened.truth, notes), notes)
    if given is not None:
        usable = usable_climatology(given, data["forecast"], notes)
        data["climatology"] = on_levels_of(data["forecast"], usable)
    return data


def _inputs(data: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """The variables that `names` need. The grid stays even if there are none."""
    needed = stored_names(map(str, data), names)
    return data.drop_vars([name for name in data if name not in needed])


def _daily_climatology(days: Days, given: xr.Dataset | None) -> xr.Dataset | None:
    if given is not None and ("time" not in given.dims or climate.are_means(given)):
        raise GraphCastError(
            "Means do not give the climate of daily extremes. With --daily, give weather along "
            "time as --climatology, or leave it out."
        )
    return None if given is None else days.of_weather(given)
