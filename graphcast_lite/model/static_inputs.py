"""Building the arrays that stay the same through a forecast, the graph among them."""

from functools import lru_cache

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.geometry import build_graph
from graphcast_lite.geometry.layout import Layout
from graphcast_lite.model.channels import GRID, pack_static, scales
from graphcast_lite.model.model_file import ModelFile
from graphcast_lite.model.step import StaticInputs, Stepper
from graphcast_lite.network import Architecture, Schedule


def make_static_inputs(model: ModelFile, stepper: Stepper, fields: xr.Dataset) -> StaticInputs:
    """The static inputs on the grid of `fields`, which has all the task's static variables."""
    if absent := [name for name in (*GRID, *model.task.static_variables) if name not in fields]:
        raise GraphCastError(
            f"The model does not carry {', '.join(absent)}. Give weather= that has them."
        )
    latitude, longitude = (fields[axis].values for axis in GRID)
    return StaticInputs(
        _layout(
            model.architecture,
            stepper.schedule,
            stepper.precision,
            tuple(latitude),
            tuple(longitude),
        ),
        scales(model.task, model.statistics),
        pack_static(model.task, fields),
        latitude.astype(np.float32),
        longitude.astype(np.float32),
    )


@lru_cache(maxsize=2)
def _layout(
    architecture: Architecture,
    schedule: Schedule,
    precision: str,
    latitude: tuple[float, ...],
    longitude: tuple[float, ...],
) -> Layout:
    graph = build_graph(
        np.array(latitude),
        np.array(longitude),
        architecture.mesh_size,
        architecture.radius_query_fraction_edge_length,
        architecture.mesh2grid_edge_normalization_factor,
        architecture.mesh_levels,
    )
    return schedule.lay_out(graph, precision)
