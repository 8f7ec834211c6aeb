"""One HTML page that holds its own pictures."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from graphcast_lite.plots import calibration_plots, comparison_map, skill_curves
from graphcast_lite.products.daily import lead_label
from graphcast_lite.products.directions import is_direction
from graphcast_lite.verification.batches import Batch
from graphcast_lite.verification.bootstrap import FEWEST_STARTS
from graphcast_lite.verification.frames import at_stations
from graphcast_lite.verification.matchup import Matchup
from graphcast_lite.verification.scorecard import scorecard
from graphcast_lite.verification.spectra import Spectra, band_rows
from graphcast_lite.verification.statistics import near
from graphcast_lite.verification.tables import (
    Field,
    all_fields,
    by_region,
    chosen_leads,
    headline_fields,
    label,
    over_all_starts,
    pick,
    scored_leads,
    split_thresholds,
)
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.times import format_time

MOST_PICTURED = 4  # fields, and as many thresholds; the scorecard has them all
CARDS = {"rmse": "RMSE", "crps": "CRPS", "brier": "Brier score", "ets": "Equitable threat score"}


class Report:
    """Keeps what its maps and spectra need while the batches pass, and then makes the page."""

    def __init__(self, matchup: Matchup) -> None:
        forecast, self.matchup = matchup.forecast, matchup
        self.fields = headline_fields(forecast, MOST_PICTURED)
        self.leads = chosen_leads(forecast[LEAD].values, matchup.verifiable.sum(0) > 0, 3)
        levels = forecast.level.values.tolist() if "level" in forecast.dims else []
        self.places = {(n, 0 if at is None else levels.index(at)): (n, at) for n, at in self.fields}
        names = [name for name, _ in self.fields] if band_rows(forecast).size else []
        self.spectra = {name: Spectra(forecast[name], self.leads.tolist()) for name in names}
        # Of each field: the lead and start of the last case, its forecast and its truth.
        self.latest: dict[Field, tuple[tuple[int, int], np.ndarray, np.ndarray]] = {}

    def add(self, batch: Batch) -> None:
        """Take in a batch, if its field is pictured."""
        field = self.places.get((batch.name, batch.level))
        if field is None or at_stations(self.matchup.truth):
            return
        if batch.name in self.spectra:
            self.spectra[batch.name].add(batch)
        for case in np.lexsort((batch.starts, batch.leads))[::-1]:
            at, truth = (batch.leads[case], batch.starts[case]), batch.truth[case]
            if field in self.latest and at < self.latest[field][0]:
                break
            if not np.isnan(truth).all():
                members = batch.forecasts[0][:, case]
                circular = is_direction(batch.name, self.matchup.forecast[batch.name].attrs)
                mean = near(members, truth).mean(0) % 360 if circular else members.mean(0)
                self.latest[field] = at, mean, truth.copy()

    def render(self, scores: xr.Dataset, against: Sequence[str]) -> str:
        """Skill curves, calibration, maps, and scorecards against each source in `against`."""
        matchup, scores = self.matchup, over_all_starts(scores)
        regions = by_region(scores)
        first_region, main = next(iter(regions.items()))
        variables, thresholds = split_thresholds(scores)
        pictured = self.fields + headline_fields(thresholds, MOST_PICTURED)
        leads = chosen_leads(scores[LEAD].values, scored_leads(scores), 16)
        starts = matchup.forecast.time.values[matchup.verifiable.any(1)]
        seen = scores.in_training.any("source").values
        cards = {
            source: [
                (title, name, rows)
                for name, regional in regions.items()
                for metric, title in CARDS.items()
                if metric in scores.metric
                and (rows := scorecard(regional.isel({LEAD: leads}), metric, source))
            ]
            for source in against
        }
        counted = [f for f in pictured if _has_histogram(pick(main, f))]
        template = (files(__package__) / "report.html").read_text(encoding="utf-8")
        return jinja2.Template(template, autoescape=True, trim_blocks=True).render(
            about=scores.attrs,
            starts=f"{len(starts)}, from {format_time(starts[0])} to {format_time(starts[-1])}",
            too_few=FEWEST_STARTS if len(starts) < FEWEST_STARTS else None,
            members=matchup.forecast.sizes.get("number", 1),
            at_stations=at_stations(matchup.truth),
            leads=[(lead_label(scores.attrs, scores[LEAD].values[at]), seen[at]) for at in leads],
            cards=cards,
            region=first_region,
            has_spectra=bool(self.spectra),
            all_pictured=len(self.fields) == len(all_fields(variables)),
            curves=[(label(field), _embed(self._curves(main, field))) for field in pictured],
            calibration=[
                (label(f), _embed(calibration_plots(pick(main, f).isel({LEAD: self.leads}))))
                for f in counted
            ],
            maps=[(label(f), _embed(self._maps(f))) for f in self.fields if f in self.latest],
        )

    def _curves(self, scores: xr.Dataset, field: Field) -> Figure:
        spectra = self.spectra.get(field[0])
        power = None if spectra is None else pick(spectra.mean().to_dataset(), field)
        return skill_curves(pick(scores, field), power)

    def _maps(self, field: Field) -> Figure:
        (lead, start), mean, truth = self.latest[field]
        layout = pick(self.matchup.forecast, field)
        members = layout.sizes.get("number", 1)
        layout = layout.isel({"time": start, LEAD: lead, "number": 0}, missing_dims="ignore")
        layout = layout.assign_attrs(
            {"ensemble": f"mean of {members} members"} if members > 1 else {}
        )
        return comparison_map(layout.copy(data=mean), layout.copy(data=truth))


def _has_histogram(scores: xr.DataArray) -> bool:
    return bool(scores.reindex(metric=["rank_0", "issued_0"]).notnull().any())


def _embed(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
