"""Scoring a forecast, or a model as it runs."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.request import Names, Numbers, Request
from graphcast_lite.products.sites import SitesLike
from graphcast_lite.verification.batches import batches
from graphcast_lite.verification.caveats import caveats, in_training
from graphcast_lite.verification.climatology import Climatology
from graphcast_lite.verification.inputs import Baselines, name_baselines, open_data
from graphcast_lite.verification.matching import match
from graphcast_lite.verification.quantities import stored_names, wanted_names
from graphcast_lite.verification.regions import RegionLike, find_regions, is_several
from graphcast_lite.verification.results import as_scores
from graphcast_lite.verification.spectra import BAND, Spectra, band_rows
from graphcast_lite.verification.tables import write_csv
from graphcast_lite.verification.totals import Tally
from graphcast_lite.weather import Assume
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.writing import write_table_metadata
from graphcast_lite.weather.writing.paths import atomic_write, claim_output

if TYPE_CHECKING:
    from graphcast_lite.model import Model
    from graphcast_lite.model.rollout import Rollout

log = logging.getLogger(__name__)


def evaluate(
    forecast: "Inputs | Rollout | None" = None,
    truth: Inputs | None = None,
    *,
    model: "Model | str | Path | None" = None,
    climatology: Inputs | None = None,
    baseline: Baselines = "persistence",
    variables: Names | None = None,
    levels: Numbers | None = None,
    region: RegionLike | Sequence[RegionLike] | None = None,
    threshold: Names | None = None,
    sites: SitesLike | None = None,
    daily: bool = False,
    timezone: str | None = None,
    per_start: bool = False,
    regrid: str = "points",
    assume: Assume = None,
    output: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    **rollout: Any,
) -> xr.Dataset:
    """Score a forecast, any baselines, persistence and climatology against the truth.

    Args:
        forecast: Files or a Dataset, ours or another model's. With `model`, leave it out.
        truth: Anything that `open_weather` takes.
        model: A model or its name. It is started from the truth and scored as it runs.
        climatology: Weather, or ready-made means. Default: the truth before the first start.
        baseline: What the scorecard compares with: "persistence", "climatology" or another
            forecast; or a list of these; or a dict from names to forecasts.
        variables: Stored or derived variables. Default: all that are stored, and wind speed.
        levels: Pressure levels, in hPa.
        region: A name or a box, or a list of these, which adds the dimension `region`.
        threshold: Events to score, such as `"t2m>30degC"`.
        sites: A CSV file or a DataFrame of observations, which are then the truth.
        daily, timezone: Score values over whole days, in this time zone or else in UTC.
        per_start: Add `NAME_per_start` for each variable, along `time`.
        regrid: How finer data comes to the coarsest grid: "points" or "conservative".
        assume: Facts that the files leave open, such as "tp.window=6h".
        output, report: A CSV file and an HTML file to write.
        overwrite: Replace them if they exist.
        **rollout: With `model`: `start`, `end`, `every`, `lead` (5 days by default), `members`
            and the other options of `Model.rollout`.

    Returns:
        Each variable and threshold along `metric`, `source`, `prediction_timedelta` and, if it
        has them, `level`. The attribute `notes` says what was changed or left out.
    """
    request = Request.parse(variables, levels, daily=daily, timezone=timezone, threshold=threshold)
    against = name_baselines(baseline)
    baselines = {name: one for name, one in against.items() if one is not None}
    table = sites if isinstance(sites, str | Path) else ()
    if model is not None and truth is None:
        forecast, truth = None, forecast  # type: ignore[assignment]
    truth = None if truth is None else as_list(truth)
    inputs = [forecast, truth, climatology, table, rollout.get("forcing"), *baselines.values()]
    for path, suffixes in ((output, (".csv",)), (report, (".html", ".htm"))):
        if path is not None and Path(path).suffix.lower() not in suffixes:
            raise GraphCastError(f"Cannot write {path}. Give it the suffix {suffixes[0]}.")

    with ExitStack() as claims:
        csv, html = (
            None if path is None else claims.enter_context(claim_output(path, overwrite, inputs))
            for path in (output, report)
        )
        data = open_data(
            _source(forecast, truth, model, request, assume, rollout),
            truth,
            request.selection,
            baselines=baselines,
            climatology=climatology,
            sites=sites,
            thresholds=request.thresholds,
            assume=assume,
        )
        matchup = match(data, regrid, request.thresholds, request.timezone)
        log.info("Climatology: %s.", matchup.climatology.description)
        tally, page = Tally(matchup, find_regions(region, matchup.forecast), per_start), None
        if html is not None:
            from graphcast_lite.verification.report import Report  # matplotlib is slow to import

            page = Report(matchup)
        for batch in batches(matchup):
            tally.add(batch)
            if page is not None:
                page.add(batch)

        scores = as_scores(matchup, tally).assign_coords(in_training=in_training(matchup))
        notes = list(caveats(scores, matchup, tally))
        if data.running and data.running.rollout.skipped:
            notes += data.running.rollout.describe_skipped().splitlines()
        for note in notes:
            log.info(note)
        scores.attrs["notes"] = "\n".join([*matchup.notes, *notes])
        scores = scores if is_several(region) else scores.isel(region=0)
        if csv is not None:
            with atomic_write(csv) as file:
                write_csv(scores, file)
            write_table_metadata(csv, scores)
        if html is not None and page is not None:
            with atomic_write(html) as file:
                file.write_text(page.render(scores, list(against)), encoding="utf-8")
    return scores


def zonal_spectra(
    forecast: Inputs,
    truth: Inputs,
    *,
    variables: Names | None = None,
    levels: Numbers | None = None,
    assume: Assume = None,
) -> xr.Dataset:
    """The power of a forecast and of the truth by zonal wavenumber, from 30 to 60 degrees.

    Args:
        forecast, truth, variables, levels, assume: As for `evaluate`.

    Returns:
        Each variable along `source` ("forecast", "truth"), lead, any `level`, and `wavenumber`.
    """
    matchup = match(open_data(forecast, truth, Selection.parse(variables, levels), assume=assume))
    if not band_rows(matchup.forecast).size:
        raise GraphCastError(
            f"Spectra need whole circles of latitude between {BAND[0]} and {BAND[1]} degrees. "
            "Give a global forecast and truth."
        )
    leads = np.flatnonzero(matchup.verifiable.any(0)).tolist()
    spectra = {name: Spectra(field, leads) for name, field in matchup.forecast.items()}
    for batch in batches(replace(matchup, climatology=Climatology("none"))):
        spectra[batch.name].add(batch)
    return xr.Dataset({name: power.mean() for name, power in spectra.items()})


def _source(
    forecast: "Inputs | Rollout | None",
    truth: Inputs | None,
    model: "Model | str | Path | None",
    request: Request,
    assume: Assume,
    options: dict[str, Any],
) -> "Inputs | Rollout":
    """The forecast, or else a rollout of the model that keeps only what the scores need."""
    if (forecast is None) == (model is None):
        raise GraphCastError("Give a forecast and the truth, or else the truth and --model.")
    if model is None:
        if options:
            raise GraphCastError(f"Without --model there is no --{min(options).replace('_', '-')}.")
        return forecast  # type: ignore[return-value]
    if truth is None or options.get("start") is None:
        raise GraphCastError("--model starts from the truth. Give that, and --start and --end.")

    from graphcast_lite.model import Model, load_model
    from graphcast_lite.runtime.devices import describe_devices

    if not isinstance(model, Model):
        loading = {key: options.pop(key) for key in ("stats", "precision") if key in options}
        model = load_model(model, **loading)
    stored, selection = model.task.target_variables, request.selection
    names = stored_names(stored, wanted_names(stored, selection.variables, request.thresholds))
    options = {"lead": "5d", **options}
    run = model.rollout(truth, variables=names, levels=selection.levels, assume=assume, **options)
    log.info("%r, on %s.", run, describe_devices())
    return run
