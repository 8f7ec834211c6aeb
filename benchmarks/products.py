"""What each product costs: in forecasts by the demo model, and by itself at 0.25 degrees.

    python benchmarks/products.py [demo] [full] [--only WORD]

`demo` gives the best of five 10-day forecasts in one process. In `full` no model runs: the same
step is handed over repeatedly, and the times include writing the result.
"""

import argparse
import logging
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.products import Product, Request, Step
from graphcast_lite.products.cyclones import tracks
from graphcast_lite.weather.forecasts import as_forecast
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.sources.feeds import USUAL

RANDOM = np.random.default_rng(0)
SITES = {f"site {i}": (RANDOM.uniform(-90, 90), RANDOM.uniform(-180, 180)) for i in range(1000)}
AT_SITES = {
    "sites": SITES,
    "variables": "t,tp,msl,wind_speed,wind_direction,relative_humidity,dew_point,gh",
    "levels": 850,
}
OSLO = {"daily": True, "timezone": "Europe/Oslo"}
MAPS = {"variables": "t,tp", "levels": 850}
ENSEMBLE = {"members": 10, "threshold": "tp>1mm"}
CASES: dict[str, tuple[str, dict]] = {
    "2 maps, as they are": (".nc", MAPS),
    "1,000 sites, 8 variables, NetCDF": (".nc", AT_SITES),
    "1,000 sites, 8 variables, CSV": (".csv", AT_SITES),
    "1,000 sites, daily, CSV": (".csv", AT_SITES | OSLO),
    "5 derived maps": (".nc", MAPS | {"variables": "ws,wd,rh,dew_point,gh"}),
    "2 maps, daily": (".nc", MAPS | OSLO),
    "2 maps, 10 members, as they are": (".nc", MAPS | {"members": 10}),
    "2 maps, 10 members, probability": (".nc", MAPS | ENSEMBLE),
    "2 maps, 10 members, 3 quantiles": (".nc", MAPS | ENSEMBLE | {"quantiles": "0.1,0.5,0.9"}),
}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def demo(cases: dict[str, tuple[str, dict]], folder: Path) -> None:
    model, weather = gl.load_model("demo"), gl.open_weather("demo").load()

    def forecast(suffix: str, options: dict) -> None:
        chosen = gl.load_model("demo-ensemble") if "members" in options else model
        chosen.rollout(weather, "10d", **options).write(folder / f"demo{suffix}", overwrite=True)

    works = {
        name: partial(forecast, *case) for name, case in ({"all maps": (".nc", {})} | cases).items()
    }
    works["tracks"] = lambda: tracks(model.rollout(weather, "10d", variables="msl"))
    rounds = [[seconds(work) for work in works.values()] for _ in range(6)][1:]
    best = np.min(rounds, axis=0)
    for name, took in zip(works, best, strict=True):
        print(f"demo  {name:36}{took:7.3f} s {took / best[0]:7.2f} of all maps")


def full(cases: dict[str, tuple[str, dict]], folder: Path, leads: int = 12) -> None:
    grid = Grid.from_resolution(0.25)
    y, x = np.radians(grid.latitude)[:, None], np.radians(grid.longitude)
    waves = (np.sin(9 * y) * np.cos(7 * x) + 0.01 * RANDOM.normal(size=grid.shape)).astype("f4")
    maps = {"temperature": 270 + 20 * waves, "specific_humidity": 0.002 + 0.001 * waves}
    maps |= {"mean_sea_level_pressure": 1e5 + 3000 * waves}
    maps |= {
        name: waves for name in (*USUAL.upper_air, "total_precipitation_6hr") if name not in maps
    }
    step = {name: m[None] if name in USUAL.upper_air else m for name, m in maps.items()}

    def forecast(members: int | None) -> xr.Dataset:
        outer = (members,) * bool(members) + (1, leads)
        return as_forecast(
            {name: np.broadcast_to(v, outer + v.shape) for name, v in step.items()},
            starts=np.datetime64("2024-01-10T00"),
            leads=USUAL.time_step * np.arange(1, leads + 1),
            level=[850],
            time_step=USUAL.time_step,
            members=np.arange(members) if members else None,
            attrs={},
            **grid._asdict(),
        )

    def write(suffix: str, members: int | None = None, **options: object) -> None:
        product = Product(Request.parse(**options), forecast(members))
        fields = {name: step[name] for name in product.cut.variables}
        if product.points is not None:  # which the device would pick
            fields = {
                k: v.reshape(*v.shape[:-2], -1)[..., product.points] for k, v in fields.items()
            }

        def run(done: object) -> Iterator[Step]:
            return (Step(m, 0, lead, fields) for m, lead in np.ndindex(members or 1, leads))

        product.write(run, folder / f"full{suffix}", overwrite=True)

    works = {name: partial(write, suffix, **options) for name, (suffix, options) in cases.items()}
    works["tracks"] = lambda: tracks(forecast(None))
    for name, work in works.items():
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        each = seconds(work) / leads / (10 if "members" in name else 1)
        print(f"full  {name:36}{1e3 * each:7.1f} ms a step {peak / 2**20:5.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["demo", "full"])
    parser.add_argument("--only", default="", help="Only the cases with this in their name.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        for size in arguments.sizes:
            chosen = {name: case for name, case in CASES.items() if arguments.only in name}
            {"demo": demo, "full": full}[size](chosen, Path(scratch))
