"""Our side of `speed.py`, which runs this as `speed_cases.py FOLDER CASE SETTINGS`."""

import json
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from graphcast_lite.benchmarking.sizes import SIZES, random_model, random_weather

import graphcast_lite as gl
from graphcast_lite.geometry import build_graph, mesh_hierarchy
from graphcast_lite.geometry.layout import lay_out
from graphcast_lite.model.channels import pack
from graphcast_lite.model.forcings import read_clock
from graphcast_lite.runtime.compiling import jit
from graphcast_lite.runtime.memory import choose_schedule
from graphcast_lite.training.allocator import reuse_freed_memory
from graphcast_lite.training.loss import forecast_loss, loss_weights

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
        """The pace of a rollout that hands over next to nothing."""
        lead = self.model.task.step * (self.repeats + 2)
        options = {"start": START, "memory": self.memory, "variables": "t2m", "region": "0,9,0,9"}
        moments = [perf_counter() for _ in self.model.rollout(self.weather, lead, **options)]
        return float(np.median(np.diff(moments)[1:]))

    def gradient(self) -> float:
        reuse_freed_memory()  # as `train` does
        model, weather = self.model, self.weather
        job = model.stepper().job(prod(model.static.sizes.values()), steps=1)
        schedule = choose_schedule(job, jax.devices()[0], self.memory)
        loss = partial(forecast_loss, model.stepper(schedule))
        arguments = jax.device_put(
            (
                model.params,
                model.static_inputs(schedule),
                pack(model.task, weather, model.nan_mask),
                read_clock(weather.time.values),
                loss_weights(model.task, weather.latitude.values),
            )
        )
        gradient = jit(jax.value_and_grad(lambda *arguments: loss(*arguments).sum()))
        return self._warm(lambda: jax.block_until_ready(gradient(*arguments)), self.repeats)

    def rollout(self) -> float:
        return self._whole(
            lambda *given, **options: deque(self.model.rollout(*given, **options), 0)
        )

    def forecast(self) -> float:
        return self._whole(self.model.forecast)

    def cold(self) -> float:
        shutil.rmtree(os.environ["GRAPHCAST_LITE_CACHE"], ignore_errors=True)
        return self._command()

    def warm(self) -> float:
        return self._warm(self._command, 1)

    def graph(self) -> float:
        grid = self.model.static.latitude.values, self.model.static.longitude.values

        def build() -> None:
            mesh_hierarchy.cache_clear()
            lay_out(build_graph(*grid, self.model.architecture.mesh_size))

        return self._warm(build, self.repeats)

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
                seconds = self._warm(lambda p=product, x=x, w=w: p(x, w).block_until_ready(), 21)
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

    def _whole(self, run: Callable[..., Any]) -> float:
        weather, step = self.weather.isel(time=slice(2)).load(), self.model.task.step
        run(weather, step, memory=self.memory)
        return _seconds(lambda: run(weather, self.steps * step, memory=self.memory))

    def _command(self) -> float:
        command = [sys.executable, "-m", "graphcast_lite", "forecast", "weather.nc", "--lead=6h"]
        command += ["--model=model.safetensors", f"--precision={self.precision}"]
        command += ["-o", "out.nc", "--overwrite", *(["--memory", self.memory] * bool(self.memory))]
        run = partial(subprocess.run, command, cwd=self.folder, check=True, capture_output=True)
        return _seconds(run)

    @staticmethod
    def _warm(run: Callable[[], Any], repeats: int) -> float:
        run()
        return median(_seconds(run) for _ in range(repeats))


def _seconds(run: Callable[[], Any]) -> float:
    began = perf_counter()
    run()
    return perf_counter() - began


def main(folder: Path, case: str, settings: str) -> None:
    if case == "prepare":
        model = random_model(SIZES[settings])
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
