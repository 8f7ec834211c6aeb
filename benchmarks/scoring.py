"""Time and memory of `evaluate` beside the `scores` library, on the same NetCDF files.

    python benchmarks/scoring.py [--starts 12] [--members 1] [--degrees 1.5]
        [--features | --coverage]

Both compute the area-weighted RMSE, bias and MAE of a forecast, persistence and climatology, the
anomaly correlation of the first two, and an ensemble's CRPS and spread, for 12 leads. `evaluate`
also gives intervals, ranks and the CRPS of past frames, which `scores` is spared. That has
no uncentred correlation or spread, so those are xarray's. It runs on loaded arrays and with dask.
Each run is a new process; the clock starts after the imports.

--features times each of `evaluate`'s other options on such files instead. --coverage checks the
95% intervals on synthetic, autocorrelated errors.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

LEAD, NAME = "prediction_timedelta", "mean_sea_level_pressure"
STEP = np.timedelta64(6, "h").astype("timedelta64[ns]")
LEADS, HISTORY = 12, 20


def make(folder: Path, starts: int, members: int, degrees: float) -> None:
    random = np.random.default_rng(0)
    grid = {
        "latitude": np.linspace(-90, 90, round(180 / degrees) + 1),
        "longitude": np.arange(0, 360, degrees),
    }
    times = np.datetime64("2022-01-01", "ns") + STEP * np.arange(HISTORY + starts + LEADS)
    run = {"time": times[HISTORY : HISTORY + starts], LEAD: STEP * np.arange(1, LEADS + 1)}
    if members > 1:
        run = {"number": np.arange(members), **run}
    for name, coords in (("truth", {"time": times, **grid}), ("forecast", {**run, **grid})):
        values = 1e5 + 500 * random.standard_normal([len(c) for c in coords.values()], np.float32)
        xr.DataArray(values, coords, name=NAME).to_netcdf(folder / f"{name}.nc")


def ours(folder: Path) -> dict[str, np.ndarray]:
    found = evaluate(folder / "forecast.nc", folder / "truth.nc")[NAME]
    return {
        f"{source} {metric}": found.sel(source=source, metric=metric).values
        for source in found.source.values
        for metric in found.metric.values
    }


def theirs(folder: Path, chunks: dict | None) -> dict[str, np.ndarray]:
    forecast, truth = (
        xr.open_dataarray(folder / f"{name}.nc", chunks=chunks) for name in ("forecast", "truth")
    )
    if chunks is None:
        forecast, truth = forecast.load(), truth.load()
    weights = truth.latitude.copy(data=area_weights(truth.latitude.values))
    observed = truth.rename(time="valid").sel(valid=forecast.time + forecast[LEAD])
    climate = truth[:HISTORY].astype(float).mean("time").astype(np.float32)
    space = ["latitude", "longitude"]
    over = {"reduce_dims": ["time", *space], "weights": weights}
    found = {}
    if "number" in forecast.dims:
        crps = scores.probability.crps_for_ensemble
        found["forecast crps"] = crps(forecast, observed, "number", method="fair", **over)
        variance = forecast.var("number", ddof=1)
        found["forecast spread"] = np.sqrt(variance.weighted(weights).mean(["time", *space]))
        forecast = forecast.mean("number")
    sources = {"forecast": forecast, "persistence": truth.sel(time=forecast.time)}
    for source, predicted in {**sources, "climatology": climate}.items():
        found[f"{source} rmse"] = scores.continuous.rmse(predicted, observed, **over)
        found[f"{source} mae"] = scores.continuous.mae(predicted, observed, **over)
        found[f"{source} bias"] = scores.continuous.additive_bias(predicted, observed, **over)
    b = observed - climate
    bb = (b * b).weighted(weights).sum(space)
    for source, predicted in sources.items():
        a = predicted - climate
        ab, aa = ((a * other).weighted(weights).sum(space) for other in (b, a))
        found[f"{source} acc"] = (ab / np.sqrt(aa * bb)).mean("time")
    return {name: score.values for name, score in xr.Dataset(found).compute().items()}


def stations(folder: Path) -> pd.DataFrame:
    """1,000 stations that report at four in five of the truth's times."""
    random, times = np.random.default_rng(0), xr.open_dataset(folder / "truth.nc").time.values
    places = {"latitude": random.uniform(-90, 90, 1000), "longitude": random.uniform(0, 360, 1000)}
    rows = (
        pd.DataFrame(places).reset_index(names="name").merge(pd.Series(times, name="time"), "cross")
    )
    return rows.assign(msl=1e5).sample(frac=0.8, random_state=0)


def with_feature(name: str, folder: Path) -> dict[str, np.ndarray]:
    evaluate(folder / "forecast.nc", folder / "truth.nc", **FEATURES[name](folder))
    return {}


def coverage() -> None:
    from scipy.signal import lfilter

    from graphcast_lite.verification.bootstrap import margin

    def difference(sums: np.ndarray) -> np.ndarray:
        rmse = np.sqrt(sums[..., 0] / sums[..., 1])
        return rmse[..., 0] - rmse[..., 1]

    random, correlations = np.random.default_rng(0), (0, 0.5, 0.8, 0.9)
    print("starts", *(f"{correlation:6}" for correlation in correlations))
    for starts in (10, 20, 60, 100):
        shares = []
        for r in correlations:  # two equally good forecasts, whose errors share a part
            noise = random.standard_normal((starts + 60, 4000, 3))
            series = lfilter([np.sqrt(1 - r**2)], [1, -r], noise, axis=0)[60:]
            squared = np.exp(0.3 * series[..., :1] + 0.2 * series[..., 1:])
            sums = np.stack([squared, np.ones_like(squared)], -1)
            width = margin(sums, difference, np.array(starts))
            shares.append((np.abs(difference(sums.sum(0))) < width).mean())
        print(f"{starts:6}", *(f"{share:6.0%}" for share in shares))


FEATURES = {
    "none": lambda folder: {},
    "--baseline": lambda folder: {"baseline": folder / "forecast.nc"},
    "--threshold": lambda folder: {"threshold": "msl<995hPa"},
    "--sites": lambda folder: {"sites": folder / "stations.csv"},
    "--daily": lambda folder: {"daily": True},
    "--report": lambda folder: {"report": folder / "report.html"},
}
RUNS = {
    "graphcast-lite": ours,
    "scores, loaded": lambda folder: theirs(folder, None),
    "scores, dask": lambda folder: theirs(folder, {"time": 12}),
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def child(*arguments: object) -> str:
    command = [sys.executable, __file__, *sys.argv[1:], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(starts: int, names: Iterable[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        child("--starts", starts, "--run", "make", "--folder", folder)
        results = {name: json.loads(child(f"--run={name}", "--folder", folder)) for name in names}
    for name, (seconds, megabytes, found) in results.items():
        for key, values in found.items():
            expected = results["graphcast-lite"][2][key]
            np.testing.assert_allclose(values, expected, rtol=1e-4, atol=1e-3, err_msg=key)
        print(f"{starts:6} {name:16} {seconds:8.2f} {megabytes:8.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--starts", type=int, default=12)
    parser.add_argument("--members", type=int, default=1)
    parser.add_argument("--degrees", type=float, default=1.5)
    parser.add_argument("--features", action="store_true")
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--run", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run == "make":
        make(options.folder, options.starts, options.members, options.degrees)
        stations(options.folder).to_csv(options.folder / "stations.csv", index=False)
    elif options.run:
        import dask.array  # noqa: F401 (xarray would import it on the clock)
        import netCDF4  # noqa: F401
        import scores

        from graphcast_lite.verification import evaluate
        from graphcast_lite.weather.grid import area_weights

        began, before = time.perf_counter(), peak_megabytes()
        run = RUNS.get(options.run, partial(with_feature, options.run))
        found = {key: values.tolist() for key, values in run(options.folder).items()}
        print(json.dumps([time.perf_counter() - began, peak_megabytes() - before, found]))
    elif options.coverage:
        coverage()
    else:
        print(f"{'starts':>6} {'':16} {'seconds':>8} {'added MB':>8}")
        compare(options.starts, FEATURES if options.features else RUNS)
        if not options.features:
            compare(10 * options.starts, RUNS)
