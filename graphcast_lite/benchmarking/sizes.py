"""GraphCast at the official sizes and one more, with random weights and random weather."""

from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from graphcast_lite.model import Card, Model, Task
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.forcings import FORCINGS
from graphcast_lite.model.model_file import statistics_dataset
from graphcast_lite.model.step import Stepper
from graphcast_lite.network import Architecture

LEVELS_13 = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
LEVELS_37 = (1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 250, 25), *range(250, 750, 50))
LEVELS_37 += tuple(range(750, 1001, 25))

# A typical value and a small spread, which keep random weather within the plausible ranges.
UPPER_AIR = {
    "temperature": (250, 1),
    "geopotential": (0, 100),
    "u_component_of_wind": (0, 1),
    "v_component_of_wind": (0, 1),
    "vertical_velocity": (0, 0.1),
    "specific_humidity": (1e-3, 1e-4),
}
SURFACE = {
    "2m_temperature": (280, 1),
    "mean_sea_level_pressure": (101_000, 100),
    "10m_u_component_of_wind": (0, 1),
    "10m_v_component_of_wind": (0, 1),
    "total_precipitation_6hr": (1e-3, 1e-4),
}
STATIC = {"geopotential_at_surface": (3000, 300), "land_sea_mask": (0.5, 0.1)}


class Size(NamedTuple):
    """A grid's spacing in degrees, its pressure levels, and the network."""

    resolution: float
    levels: tuple[int, ...]
    architecture: Architecture


SIZES = {
    "full": Size(0.25, LEVELS_37, Architecture()),
    "small": Size(1, LEVELS_13, Architecture(mesh_size=5)),
    "laptop": Size(2.5, LEVELS_13, Architecture(mesh_size=4, latent_size=128, gnn_msg_steps=8)),
}


def random_model(size: Size, precision: str = "bfloat16") -> Model:
    """A model of this size with seeded random weights, which keep a forecast finite."""
    task = Task(
        input_variables=(*UPPER_AIR, *SURFACE, *STATIC, *FORCINGS),
        target_variables=(*UPPER_AIR, *SURFACE),
        forcing_variables=FORCINGS,
        static_variables=tuple(STATIC),
        upper_air_variables=tuple(UPPER_AIR),
        levels=size.levels,
    )
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: Stepper(task, size.architecture).init(jax.random.key(0)))
    params = jax.tree.map(
        lambda w: random.standard_normal(w.shape, np.float32) / len(w) ** 0.5, shapes
    )
    for mlp in params.values():
        if "scale" in mlp:
            mlp["scale"] += 1
    statistics = {}
    for name in task.variables:
        mean, spread = _typical(name, task)
        statistics[name] = np.array(np.broadcast_arrays(mean, spread, spread / 10), np.float32)
    rows = round(180 / size.resolution)
    grid = np.linspace(-90, 90, rows + 1), np.arange(2 * rows) * size.resolution
    static = xr.Dataset(
        {name: (GRID, _noise(name, task, (rows + 1, 2 * rows))) for name in STATIC},
        dict(zip(GRID, grid, strict=True)),
    )
    parts = task, size.architecture, params, statistics_dataset(task, statistics), static
    return Model(*parts, card=Card(name="random"), precision=precision)


def random_weather(model: Model, frames: int = 2) -> xr.Dataset:
    """So many frames of seeded noise, which `model` accepts as weather."""
    task, grid = model.task, tuple(model.static.sizes[axis] for axis in GRID)
    fields: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        name: (("time", *GRID), _noise(name, task, (frames, *grid))) for name in SURFACE
    }
    for name in UPPER_AIR:
        shape = frames, len(task.levels), *grid
        fields[name] = ("time", "level", *GRID), _noise(name, task, shape)
    times = np.datetime64("2022-01-01T00", "ns") + task.step * np.arange(frames)
    return xr.Dataset(fields, {"time": times, "level": list(task.levels), **model.static.coords})


def _typical(name: str, task: Task) -> tuple[np.ndarray, float]:
    """A variable's mean, on each level if it has any, and its spread."""
    others = {"toa_incident_solar_radiation": (1e6, 1.4e6), **SURFACE, **STATIC}
    mean, spread = {**others, **UPPER_AIR}.get(name, (0, 0.7))
    levels = np.array(task.levels)
    if name == "geopotential":
        return 9.81 * 7200 * np.log(1013 / levels), spread
    return np.full(levels.shape if name in UPPER_AIR else (), mean), spread


def _noise(name: str, task: Task, shape: tuple[int, ...]) -> np.ndarray:
    mean, spread = _typical(name, task)
    values = np.random.default_rng(len(name)).random(shape, np.float32)
    values *= 2 * spread
    values += np.asarray(mean - spread, np.float32)[..., None, None]
    return values
