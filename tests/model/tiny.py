"""A model small enough to compile in a moment, and weather for it."""

import jax
import numpy as np
import xarray as xr

from graphcast_lite.model import Card, Model, Stepper, Task
from graphcast_lite.model.model_file import statistics_dataset
from graphcast_lite.network import Architecture
from graphcast_lite.weather.grid import Grid

GRID = Grid.from_resolution(30)
TIMES = np.datetime64("2020-01-01T00", "ns") + np.timedelta64(6, "h") * np.arange(8)
T2M, SST = "2m_temperature", "sea_surface_temperature"
MEANS = {T2M: 280, "dust": 1, SST: 290, "co2": 400}
UNITS = {"dust": "g m-2", "co2": "ppm"}


def model(noise=0, given=()):
    targets = (T2M, "dust")
    task = Task(
        input_variables=(*targets, *given),
        target_variables=targets,
        forcing_variables=given,
        given_forcings=given,
    )
    architecture = Architecture(mesh_size=1, latent_size=8, gnn_msg_steps=1, noise=noise)
    shapes = jax.eval_shape(Stepper(task, architecture).init, jax.random.key(0))
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda w: random.normal(0, 0.5, w.shape).astype("float32"), shapes)
    statistics = {name: np.float32([MEANS[name], 5, 1]) for name in task.variables}
    attrs = {name: {"units": units} for name, units in UNITS.items() if name in task.variables}
    return Model(
        task,
        architecture,
        params,
        statistics_dataset(task, statistics),
        xr.Dataset(coords=GRID._asdict()),
        card=Card(name="tiny", license="CC0", variable_attrs=attrs),
        precision="float32",
    )


def weather(*names):
    random, fields = np.random.default_rng(1), {}
    for name in names or (T2M, "dust"):
        values = random.normal(MEANS[name], 2, (len(TIMES), *GRID.shape)).astype("float32")
        fields[name] = ("time", "latitude", "longitude"), values, {"units": UNITS.get(name, "K")}
    return xr.Dataset(fields, {"time": TIMES, **GRID._asdict()})
