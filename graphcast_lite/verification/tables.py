"""Scores as rows: a tidy CSV for programs, and a short table for people."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from rich import box
from rich.table import Table
from rich.text import Text

from graphcast_lite.products.daily import lead_label
from graphcast_lite.products.site_table import as_text
from graphcast_lite.verification.metrics import DIMENSIONAL
from graphcast_lite.verification.results import COMPARISONS, PER_START
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.times import HOUR

Field = tuple[str, float | None]  # a variable and its level

# The fields that forecasters compare first.
HEADLINE: tuple[Field, ...] = (
    ("geopotential", 500),
    ("temperature", 850),
    ("mean_sea_level_pressure", None),
    ("2m_temperature", None),
    ("specific_humidity", 700),
    ("total_precipitation_6hr", None),
    ("10m_wind_speed", None),
    ("wind_speed", 850),
    ("u_component_of_wind", 850),
)
# The metrics in the short table, and whether it has them for every source.
PRINTED = {"rmse": True, "acc": False, "crps": True, "spread_skill": False}
PRINTED |= {"brier": True, "frequency_bias": False, "ets": True}
TRAINED = "* includes dates that a model was trained on"
UNCLEAR = "~ is not significantly different from the forecast"
CUSTOMARY_LEADS = np.array([6, 12, 24, 48, 72, 120, 168, 240]) * HOUR
COLUMNS = ["variable", "level", "region", "source", "lead_hours", "metric"]
COLUMNS += ["value", "units", "starts", "in_training", "coverage", *COMPARISONS]


def over_all_starts(scores: xr.Dataset) -> xr.Dataset:
    """Without the scores of single starts."""
    return scores.drop_dims("time", errors="ignore")


def split_thresholds(scores: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """The scores of variables, and those of thresholds."""
    names = [name for name, field in scores.items() if "threshold_of" in field.attrs]
    return scores.drop_vars(names), scores[names]


def all_fields(scores: xr.Dataset) -> list[Field]:
    """Every variable on each of its levels."""
    return [
        (str(name), level)
        for name, field in scores.items()
        for level in (field.level.values.tolist() if "level" in field.dims else [None])
    ]


def headline_fields(scores: xr.Dataset, most: int) -> list[Field]:
    """All the fields if they are few, or else one level of each of the best-known variables."""
    fields = all_fields(scores)
    known = [field for field in HEADLINE if field in fields]
    if len(fields) <= most:
        return list(dict.fromkeys([*known, *fields]))
    chosen: dict[str, Field] = {}
    for field in [*known, *sorted(fields, key=lambda field: abs((field[1] or 500) - 500))]:
        chosen.setdefault(field[0], field)
    return list(chosen.values())[:most]


def pick(data: xr.Dataset, field: Field) -> xr.DataArray:
    """One variable on one level."""
    name, level = field
    return data[name] if level is None else data[name].sel(level=level, method="nearest")


def by_region(scores: xr.Dataset) -> dict[str, xr.Dataset]:
    """The scores of each region, by its name."""
    if "region" in scores.dims:
        return {str(name): scores.sel(region=name) for name in scores.region.values}
    return {str(scores.region.item()): scores}


def scored_leads(scores: xr.Dataset) -> np.ndarray:
    """Whether anything was scored, for each lead."""
    starts = scores.sel(metric="starts", source="forecast")
    return np.any([field.any(set(field.dims) - {LEAD}) for field in starts.values()], 0)


def chosen_leads(leads: np.ndarray, scored: np.ndarray, most: int) -> np.ndarray:
    """The places of at most `most` of the leads that are `scored`, the last among them."""
    places = np.flatnonzero(scored)
    if len(places) <= most:
        return places
    leads = leads[places]
    ends = np.isin(leads, leads[[0, -1]])
    daily = places[ends | (leads % (24 * HOUR) == 0 * HOUR)]
    customary = places[ends | np.isin(leads, CUSTOMARY_LEADS)]
    places = daily if len(customary) <= len(daily) <= most else customary
    return places[np.linspace(0, len(places) - 1, min(most, len(places))).round().astype(int)]


def tidy(scores: xr.Dataset) -> Iterator[pd.DataFrame]:
    """For each region and variable, one row for each score that exists."""
    columns = COLUMNS + ["start"] * ("time" in scores.dims)
    beside = ("starts", "coverage")
    metrics = [m for m in scores.metric.values if m not in beside and "_difference" not in m]
    for region, regional in by_region(scores).items():
        for name, field in regional.items():
            values = field.sel(metric=metrics).transpose(..., "source", "metric", LEAD)
            extras = {metric: field.sel(metric=metric, drop=True) for metric in beside}
            for kind in COMPARISONS:
                compared = field.reindex(metric=[f"{metric}_{kind}" for metric in metrics])
                extras[kind] = compared.assign_coords(metric=metrics)
            rows = values.assign_coords(extras).to_dataframe("value").dropna(subset="value")
            rows = rows.reset_index()
            units, variable = as_text([field.attrs.get("units", ""), str(name)])
            if "time" in field.dims:
                rows["start"] = np.datetime_as_string(rows["time"].to_numpy(), "m")
                variable, rows["in_training"] = variable.removesuffix(PER_START), None
            yield rows.assign(
                variable=variable,
                region=as_text([region])[0],
                source=as_text(rows.source),
                lead_hours=rows[LEAD] / HOUR,
                units=np.where(rows.metric.isin(DIMENSIONAL), units, "1"),
                starts=rows.starts.astype(int),
            ).reindex(columns=columns)


def write_csv(scores: xr.Dataset, path: Path) -> None:
    """Write the `tidy` rows."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for rows in tidy(scores):
            rows.to_csv(file, header=not file.tell(), index=False, float_format="%.9g")


def summary(scores: xr.Dataset) -> list[Table]:
    """The main scores of the main fields and thresholds, as one table for each region."""
    scores = over_all_starts(scores)
    scores = scores.isel({LEAD: chosen_leads(scores[LEAD].values, scored_leads(scores), 8)})
    variables, thresholds = split_thresholds(scores)
    fields = headline_fields(variables, 8) + headline_fields(thresholds, 8)
    rows = [
        (metric, str(source))
        for metric in PRINTED
        if metric in scores.metric
        for source in (scores.source.values if PRINTED[metric] else ["forecast"])
    ]
    seen, tables = scores.in_training.any("source").values, []
    for region, regional in by_region(scores).items():
        table = Table(
            "" if region == "all" else region,
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
            caption_justify="left",
        )
        captions = {TRAINED} if seen.any() else set()
        for lead, marked in zip(scores[LEAD].values, seen, strict=True):
            table.add_column(lead_label(scores.attrs, lead) + "*" * bool(marked), justify="right")
        for name, level in fields:
            field = pick(regional, (name, level))
            table.add_row(Text(label((name, level), field.attrs.get("units")), "bold"))
            for metric, source in rows:
                cells = _cells(field.sel(source=source), metric)
                if set(cells) != {"-"}:
                    text = f"  {metric}" + ("" if source == "forecast" else f" of {source}")
                    table.add_row(Text(text), *cells)
                    captions |= {UNCLEAR for cell in cells if cell.startswith("~")}
        table.caption = "\n".join(sorted(captions)) or None
        tables.append(table)
    return tables


def _cells(scores: xr.DataArray, metric: str) -> list[str]:
    """One source's score at each lead, marked if its interval on the difference includes zero."""
    wanted = [metric, f"{metric}_difference_low", f"{metric}_difference_high"]
    columns = scores.reindex(metric=wanted).values.T
    return ["~" * bool(low <= 0 <= high) + number(value) for value, low, high in columns]


def label(field: Field, units: str | None = None) -> str:
    """Such as `temperature 850 hPa (K)`."""
    name, level = field
    return name + ("" if level is None else f" {level:g} hPa") + (f" ({units})" if units else "")


def number(value: float) -> str:
    """Three significant digits, and no exponent for thousands."""
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:#.3g}"
