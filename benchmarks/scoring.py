"""Time and memory of `evaluate` beside the `scores` library, on the same NetCDF files.

    python benchmarks/scoring.py [--starts 12] [--members 1] [--degrees 1.5]

Both compute the area-weighted RMSE, bias and MAE of a forecast, persistence and climatology, the
anomaly correlation of the first two, and an ensemble's CRPS and spread, for 12 leads. `scores` has
no uncentred correlation or spread, so those are xarray's. It runs on loaded arrays and with dask.
Each run is a new process; the clock starts after the imports.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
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


def compare(starts: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        child("--starts", starts, "--run", "make", "--folder", folder)
        results = {name: json.loads(child("--run", name, "--folder", folder)) for name in RUNS}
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
    parser.add_argument("--run", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run == "make":
        make(options.folder, options.starts, options.members, options.degrees)
    elif options.run:
        import dask.array  # noqa: F401 (xarray would import it on the clock)
        import netCDF4  # noqa: F401
        import scores

        from graphcast_lite.verification import evaluate
        from graphcast_lite.weather.grid import area_weights

        began, before = time.perf_counter(), peak_megabytes()
        found = {key: values.tolist() for key, values in RUNS[options.run](options.folder).items()}
        print(json.dumps([time.perf_counter() - began, peak_megabytes() - before, found]))
    else:
        print(f"{'starts':>6} {'':16} {'seconds':>8} {'added MB':>8}")
        compare(options.starts)
        compare(10 * options.starts)
