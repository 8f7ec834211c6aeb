"""What it costs to take frames from a large archive.

    python benchmarks/reading.py FOLDER

makes the archives in FOLDER (about 400 MB; they are kept for the next run), and measures each in
a process of its own: opening it and loading one start, then reading single frames at random.
A second table sets our NetCDF handles and our cache of chunks against plain xarray.
"""

import resource
import subprocess
import sys
import time
import timeit
from pathlib import Path

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
import zarr

from graphcast_lite.weather import Needs, find_starts, open_weather

LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
NEEDS = Needs(
    upper_air=("temperature", "u_component_of_wind"),
    surface=("mean_sea_level_pressure",),
    static=(),
    levels=LEVELS,
    time_step=np.timedelta64(6, "h"),
    frames=2,
)


def weather(times: pd.DatetimeIndex, rows: int = 32) -> xr.Dataset:
    """Noise under the Climate Data Store's names."""
    coords = {
        "valid_time": times,
        "pressure_level": list(LEVELS[::-1]),
        "latitude": np.linspace(90, -90, rows),
        "longitude": np.arange(2 * rows) * 180 / rows,
    }
    noise = np.random.default_rng(0).integers(0, 16, [len(axis) for axis in coords.values()])
    aloft = xr.DataArray(noise.astype("float32"), coords)
    surface = aloft.isel(pressure_level=0, drop=True)
    return xr.Dataset({"t": aloft + 250, "u": aloft, "msl": surface + 1e5})


def make_folder(path: Path, files: int) -> None:
    """One compressed file a day."""
    path.mkdir()
    day = weather(pd.date_range("2000-01-01", periods=4, freq="6h"))
    day = day.assign_coords(number=0, expver=("valid_time", ["0001"] * 4))
    encoding = {name: {"zlib": True, "complevel": 1} for name in day}
    encoding["valid_time"] = {"units": "hours since 2000-01-01"}
    day.to_netcdf(path / "0.nc", encoding=encoding)
    content = (path / "0.nc").read_bytes()
    for i in range(1, files):
        (path / f"{i}.nc").write_bytes(content)
        with netCDF4.Dataset(path / f"{i}.nc", "a") as file:
            file["valid_time"][:] = 24 * i + np.arange(0, 24, 6)


def make_grib_folder(path: Path, files: int) -> None:
    """One file for each time, of 27 messages."""
    path.mkdir()
    message = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    grid = {"Ni": 64, "Nj": 33, "latitudeOfFirstGridPointInDegrees": 90}
    grid |= {"latitudeOfLastGridPointInDegrees": -90, "longitudeOfLastGridPoint": 354_375_000}
    grid |= {"iDirectionIncrement": 5_625_000, "jDirectionIncrement": 5_625_000}
    eccodes.codes_set_key_vals(message, grid)
    fields = [(name, 200, "isobaricInhPa", level) for name in "tu" for level in LEVELS]
    messages = []
    for name, value, kind, level in [*fields, ("msl", 1e5, "meanSea", 0)]:
        eccodes.codes_set_key_vals(
            message, {"typeOfLevel": kind, "level": level, "shortName": name}
        )
        eccodes.codes_set_values(message, value + np.random.default_rng(0).random(64 * 33))
        messages.append(eccodes.codes_clone(message))
    for run in pd.date_range("2000-01-01", periods=files, freq="6h"):
        with (path / f"{run:%Y%m%d%H}.grib2").open("wb") as file:
            for message in messages:
                eccodes.codes_set(message, "dataDate", int(f"{run:%Y%m%d}"))
                eccodes.codes_set(message, "hour", run.hour)
                eccodes.codes_write(message, file)


def make_store(path: Path, years: int) -> None:
    """Six-hourly, a chunk for each frame. All chunks are links to the same bytes."""
    first = weather(pd.date_range("1960-01-01", periods=1)).chunk()
    encoding = {"valid_time": {"units": "hours since 1960-01-01", "chunks": 100_000}}
    first.to_zarr(path, zarr_format=2, consolidated=False, encoding=encoding)
    frames, group = years * 1461, zarr.open_group(path)
    for name in (*first, "valid_time"):
        group[name].resize((frames, *group[name].shape[1:]))
    group["valid_time"][:] = 6 * np.arange(frames)
    for name, array in first.items():
        rest = ".0" * (array.ndim - 1)
        for i in range(1, frames):
            (path / name / f"{i}{rest}").symlink_to(f"0{rest}")
    zarr.consolidate_metadata(path)


def make_chunked(path: Path, frames: int) -> None:
    """A hundred times in each chunk, as in WeatherBench 2's coarsest store."""
    data = weather(pd.date_range("1960-01-01", periods=frames, freq="6h"))
    encoding = {name: {"chunks": (100, *data[name].shape[1:])} for name in data}
    data.to_zarr(path, zarr_format=2, encoding=encoding)


def against_xarray(folder: Path) -> None:
    """Print the cost of opening many files, and of single frames from long chunks."""
    files, store = sorted((folder / "1000 NetCDF files").iterdir())[:200], folder / "chunked.zarr"
    if not store.exists():
        make_chunked(store, 400)
    ours, plain = open_weather(store)["temperature"], xr.open_zarr(store, chunks=None)["t"]
    frames = np.random.default_rng(0).integers(400, size=100)
    jobs = {
        "open 200 NetCDF files": (
            lambda: open_weather(files),
            lambda: [xr.open_dataset(file).close() for file in files],
        ),
        "100 frames from chunks of 100": (
            lambda: [ours.variable[i].values for i in frames],
            lambda: [plain.variable[i].values for i in frames],
        ),
    }
    print("\n| job | ours | xarray |")
    for name, pair in jobs.items():
        print(f"| {name} |", *(f"{timeit.timeit(job, number=1):.2f} s |" for job in pair))


def measure(path: Path) -> None:
    """Print one row of the table."""
    began = time.perf_counter()
    data = open_weather(path)
    starts = find_starts(data, NEEDS)
    starts.load(starts.times[0])
    start = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    began = time.perf_counter()
    for i in np.random.default_rng(0).integers(data.sizes["time"], size=100):
        data["temperature"].isel(time=i).to_numpy()
    frame = (time.perf_counter() - began) / 100
    print(f"| {path.name} | {start:.2f} s | {peak:.0f} MB | {frame * 1000:.1f} ms |")


def main(folder: Path) -> None:
    """Make what is not there yet, and measure it all."""
    folder.mkdir(parents=True, exist_ok=True)
    archives = {f"{n} NetCDF files": (make_folder, n) for n in (10, 1000)}
    archives |= {f"{n} GRIB files": (make_grib_folder, n) for n in (10, 1000)}
    archives |= {f"{n} years.zarr": (make_store, n) for n in (1, 60)}
    print("| archive | open and load a start | peak memory | one random frame |", flush=True)
    for name, (make, size) in archives.items():
        if not (folder / name).exists():
            make(folder / name, size)
        subprocess.run([sys.executable, __file__, "--measure", folder / name], check=True)
    against_xarray(folder)


if __name__ == "__main__":
    (measure if "--measure" in sys.argv else main)(Path(sys.argv[-1]))
