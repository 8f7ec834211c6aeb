"""Whether training waits for its data, and whether its memory grows with them.

    python benchmarks/training_data.py [FOLDER] [--frames 250] [--updates 100] [--format zarr|nc]

Writes compressed random weather (5.625 degrees, 3 variables on 13 levels), once with `frames` and
once with ten times as many, and trains the `laptop` preset on each in a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

GRID = {
    "level": [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000],
    "latitude": np.arange(-87.1875, 90, 5.625),
    "longitude": np.arange(0, 360, 5.625),
}


def write_weather(path: Path, frames: int) -> int:
    """Returns the size in memory. Each frame is a chunk, as `graphcast-lite prepare` has it."""
    frame = tuple(map(len, GRID.values()))
    values = dask.array.random.default_rng(0).random((frames, *frame), "f4", chunks=(50, *frame))
    weather = xr.Dataset(
        dict.fromkeys(("a", "b", "c"), (("time", *GRID), values)),
        {"time": pd.date_range("2000", periods=frames, freq="6h"), **GRID},
    )
    if path.suffix == ".zarr":
        encoding = {name: {"chunks": (1, *frame)} for name in weather}
        weather.to_zarr(path, zarr_format=2, encoding=encoding)
    else:
        packing = {"chunksizes": (1, *frame), "zlib": True, "complevel": 1}
        weather.to_netcdf(path, encoding=dict.fromkeys(weather, packing))
    return weather.nbytes


def train(data: Path, run: Path, updates: int) -> int:
    """Returns the peak resident memory in bytes."""
    settings = [f"stages=[{{updates={updates}}}]", "validation.fraction=0", "data.forcings=[]"]
    command = [sys.executable, "-m", "graphcast_lite", "train", data, "-o", run]
    command += ["--config", "laptop", *(f"--set={setting}" for setting in settings)]
    _, status, usage = os.wait4(
        subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL).pid, 0
    )
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="where to write; default: a temporary folder")
    parser.add_argument("--frames", type=int, default=250)
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--format", choices=["zarr", "nc"], action="append")
    options = parser.parse_args()
    print("format  frames  data MiB  samples/s  waiting  peak MiB")
    cases = [(f, n * options.frames) for f in options.format or ["zarr", "nc"] for n in (1, 10)]
    # The first case runs twice: compiling, which the cache then spares, has a peak of its own.
    for number, (suffix, frames) in enumerate([cases[0], *cases]):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            data, run = Path(folder, f"weather.{suffix}"), Path(folder, "run")
            size = write_weather(data, frames)
            peak = train(data, run, options.updates if number else 1)
            rows = pd.read_csv(run / "training.csv")[1:]  # the first row includes compiling
        if number:
            seconds = 1 / rows["samples_per_second"]
            waiting = np.average(rows["waiting_for_data"], weights=seconds)
            print(
                f"{suffix:6}  {frames:6}  {size / 2**20:8.0f}  {1 / seconds.mean():9.1f}  "
                f"{waiting:7.1%}  {peak / 2**20:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
