"""Is the forecast any good?"""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.verification.matching import match
from graphcast_lite.verification.scoring import REFERENCES, score
from graphcast_lite.verification.spectra import spectrum
from graphcast_lite.verification.tables import write_csv
from graphcast_lite.weather.writing.paths import atomic_write, check_output, real_path


def evaluate(
    forecast: Any,
    truth: Any,
    *,
    climatology: Any = None,
    baseline: Any = "persistence",
    variables: Any = None,
    levels: Any = None,
    region: Any = None,
    output: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Score a forecast, persistence and climatology against the truth.

    Each variable of the result lies along `metric`, `source`, `prediction_timedelta` and, if it
    has them, `level`. `region` is a name, a box, or a list of these, which adds a dimension.
    `baseline` is what the report's scorecard compares with: "persistence", "climatology", or a
    second forecast, which is then scored on the same cases as the source "baseline".
    `output` is a CSV file to write, and `report` an HTML file.
    """
    second = None if isinstance(baseline, str) and baseline in REFERENCES else baseline
    inputs = [data for data in (forecast, truth, climatology, second) if data is not None]
    for path, suffixes in ((output, (".csv",)), (report, (".html", ".htm"))):
        if path is not None:
            if Path(path).suffix.lower() not in suffixes:
                raise GraphCastError(f"Cannot write {path}. Give it the suffix {suffixes[0]}.")
            check_output(path, overwrite, inputs)

    matchup = match(
        forecast,
        truth,
        climatology=climatology,
        baseline=second,
        variables=variables,
        levels=levels,
    )
    scores = score(matchup, region)
    if output is not None:
        with atomic_write(real_path(output)) as file:
            write_csv(scores, file)
    if report is not None:
        from graphcast_lite.verification.report import render  # matplotlib is slow to import

        against = "baseline" if second is not None else baseline or "persistence"
        with atomic_write(real_path(report)) as file:
            file.write_text(render(scores, matchup, against), encoding="utf-8")
    return scores


def zonal_spectra(
    forecast: Any, truth: Any, *, variables: Any = None, levels: Any = None
) -> xr.Dataset:
    """Power from 30 to 60 degrees by `source` ("forecast", "truth"), lead, level and wavenumber."""
    matchup = match(forecast, truth, variables=variables, levels=levels)
    leads = np.flatnonzero(matchup.verifiable.any(0)).tolist()
    return xr.Dataset({name: spectrum(matchup, str(name), leads) for name in matchup.forecast})
