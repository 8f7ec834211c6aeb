"""Our side of `speed.py`, which runs this as `speed_cases.py FOLDER CASE SETTINGS`."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import graphcast_lite as gl
from graphcast_lite.benchmarking import timers
from graphcast_lite.benchmarking.sizes import LEVELS_13, SIZES, Size, random_model, random_weather
from graphcast_lite.geometry import build_graph, mesh_hierarchy
from graphcast_lite.network import Architecture, Schedule
from graphcast_lite.training.allocator import reuse_freed_memory

# No setting was tuned on this size.
OTHER = Size(2, LEVELS_13, Architecture(mesh_size=4, latent_size=192, gnn_msg_steps=6))
START = "2022-01-01T06"


@dataclass
class Cases:
    folder: Path
    precision: str = "bfloat16"
    memory: str | None = None
    repeats: int = 5
    steps: int = 40
    note: str = ""

    @cached_property
    def model(self) -> gl.Model:
        return gl.load_model(self.folder / "model.safetensors", precision=self.precision)

    @cached_property
    def weather(self) -> xr.Dataset:
        return gl.open_weather(self.folder / "weather.nc")

    def step(self) -> float:
        return timers.step_seconds(self.model, self.weather, self.repeats, self.memory)

    def gradient(self) -> float:
        if self.memory is None:
            reuse_freed_memory()  # as `train` does
        return timers.gradient_seconds(self.model, self.weather, self.repeats, self.memory)

    def rollout(self) -> float:
        return timers.rollout_seconds(self.model, self._warm_start(), self.steps, self.memory)

    def forecast(self) -> float:
        lead, start = self.steps * self.model.task.step, self._warm_start()
        return timers.seconds(partial(self.model.forecast, start, lead, memory=self.memory))

    def cold(self) -> float:
        shutil.rmtree(os.environ["GRAPHCAST_LITE_CACHE"], ignore_errors=True)
        return self._command()

    def warm(self) -> float:
        return timers.warm_seconds(self._command, 1)

    def graph(self) -> float:
        grid = self.model.static.latitude.values, self.model.static.longitude.values

        def build() -> None:
            mesh_hierarchy.cache_clear()
            graph = build_graph(*grid, self.model.architecture.mesh_size)
            Schedule(gradient=False).lay_out(graph, self.precision)

        return timers.warm_seconds(build, self.repeats)

    def limit(self) -> float:
        """The rate is the best of several heights and both result types, at the model's width."""
        task, architecture = self.model.task, self.model.architecture
        width, grid = architecture.latent_size, prod(self.model.static.sizes.values())
        mesh = 10 * 4**architecture.mesh_size + 2
        rows = (1.56 + 3 + 9) * grid + 5 * mesh + architecture.gnn_msg_steps * (16 + 5) * mesh
        flop = 2 * width * (rows * width + grid * (len(task.inputs) + len(task.outputs)))
        rates = {}
        for height in (2**11, 2**16):
            x = jax.random.normal(jax.random.key(0), (height, width), self.precision)
            w = x[:width] + 1
            for result in dict.fromkeys([self.precision, "float32"]):
                product = jax.jit(partial(jnp.dot, preferred_element_type=result))
                seconds = timers.warm_seconds(partial(product, x, w), 21)
                rates[f"{height} rows to {result}"] = 2 * height * width**2 / seconds
        shown = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
        self.note = f"{flop / 1e12:.2f} TFLOP; GFLOP/s: {shown}"
        return flop / max(rates.values())

    def compare(self) -> float:
        """How far a peer's step, in our names and layout, is from ours."""
        theirs = xr.load_dataset(self.folder / "step.nc")
        (self.folder / "step.nc").unlink()
        ours = self.model.forecast(self.weather, "6h", start=START, clip=False).squeeze(drop=True)
        errors = (ours - theirs) / self.model.statistics.sel(statistic="diffs_stddev", drop=True)
        error = np.abs(np.concatenate([each.values.ravel() for each in errors.values()]))
        typical, rms = np.median(error), np.sqrt(np.mean(error**2))
        self.note = f"off ours by {typical:.1e} (median), {rms:.1e} (RMS) of a typical change"
        return 0

    def _warm_start(self) -> xr.Dataset:
        """Two frames in memory, for which the step has been compiled."""
        weather = self.weather.isel(time=slice(2)).load()
        timers.rollout_seconds(self.model, weather, 1, self.memory)
        return weather

    def _command(self) -> float:
        command = [sys.executable, "-m", "graphcast_lite", "forecast", "weather.nc", "--lead=6h"]
        command += ["--model=model.safetensors", f"--precision={self.precision}"]
        command += ["-o", "out.nc", "--overwrite", *(["--memory", self.memory] * bool(self.memory))]
        run = partial(subprocess.run, command, cwd=self.folder, check=True, capture_output=True)
        return timers.seconds(run)


def main(folder: Path, case: str, settings: str) -> None:
    if case == "prepare":
        model = random_model((SIZES | {"other": OTHER})[settings])
        model.save(folder / "model.safetensors")
        model.export(folder)
        random_weather(model, frames=3).to_netcdf(folder / "weather.nc")
        print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, jax {jax.__version__}")
        return
    cases = Cases(folder, **json.loads(settings))
    seconds = getattr(cases, case)()
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    print(json.dumps({"seconds": seconds, "device_bytes": peak, "note": cases.note}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
