"""Everything that a trained model consists of."""

from dataclasses import dataclass, field

import haiku as hk
import numpy as np
import xarray as xr
from pydantic import BaseModel, ConfigDict

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model.channels import GRID, STATISTICS
from graphcast_lite.model.step import parameter_shapes
from graphcast_lite.model.task import Task
from graphcast_lite.network import Architecture, GraphCast
from graphcast_lite.weather import Facts, Needs, cf_attributes, open_weather, regrid
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading import Inputs

LARGEST_GRID = 30_000_000  # nodes; 0.05 degrees has 26 million


class Card(BaseModel):
    """A model's name, licence and origin, and the units of its variables."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "unnamed"
    description: str = ""
    license: str = ""
    training_period: str | None = None  # "1979-01-01T00:00/2017-12-31T18:00"
    data_end: str | None = None  # the `data.end` of its training, which fine-tuning keeps
    start_hours: tuple[int, ...] | None = None  # the hours of day that it was trained to start at
    variable_attrs: dict[str, dict[str, str]] = {}  # CF attributes: units, cell_methods and so on

    def attributes(self, name: str) -> dict[str, str]:
        """The units and other CF attributes that a variable has in this model."""
        return cf_attributes(name) | self.variable_attrs.get(name, {})


@dataclass(frozen=True, eq=False, repr=False)
class ModelFile:
    """The contents of a model file. They are checked here, before anything is compiled.

    `statistics` has each variable along `statistic` (see `STATISTICS`) and the task's levels.
    `static` has the grid as its coordinates, unless the model runs on any, and the static fields
    that the model carries. `nan_mask` is True where a variable was always missing in training.
    `network` is `GraphCast` or a subclass, of which a file holds only the name.
    """

    task: Task
    architecture: Architecture
    params: hk.Params
    statistics: xr.Dataset
    static: xr.Dataset = field(default_factory=xr.Dataset)
    nan_mask: xr.Dataset = field(default_factory=xr.Dataset)
    card: Card = field(default_factory=Card)
    network: type[GraphCast] = field(default=GraphCast, kw_only=True)

    def __post_init__(self) -> None:
        if faults := [*self._weight_faults(), *self._statistics_faults(), *self._grid_faults()]:
            more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
            raise GraphCastError(f"{'; '.join(faults[:3])}{more}")

    @property
    def needs(self) -> Needs:
        """What the input of a forecast must hold."""
        task = self.task
        changing = [name for name in task.input_variables if name in task.target_variables]
        latitude, longitude = (
            self.static[axis].values if axis in self.static.coords else None for axis in GRID
        )
        return Needs(
            upper_air=tuple(name for name in changing if name in task.upper_air_variables),
            surface=tuple(name for name in changing if name not in task.upper_air_variables),
            static=tuple(name for name in task.static_variables if name not in self.static),
            levels=task.levels,
            time_step=task.step,
            frames=task.frames,
            latitude=latitude,
            longitude=longitude,
            start_hours=self.card.start_hours,
            masked=tuple(map(str, self.nan_mask)),
            facts={n: Facts.of(self.card.attributes(n), n) for n in self.card.variable_attrs},
            absent=frozenset(
                (name, level)
                for name in task.upper_air_variables
                if name in self.nan_mask
                for level, mask in zip(task.levels, self.nan_mask[name].values, strict=True)
                if mask.all()
            ),
        )

    def with_own_static(self, weather: xr.Dataset) -> xr.Dataset:
        """`weather` with the static fields that the model carries, on which it was trained."""
        return weather.assign(self.static.data_vars.variables)

    def grid_and_static(self, weather: Inputs | None = None) -> xr.Dataset:
        """`static`, and from `weather` any grid or static field that the model does not carry.

        The grid is that of the model's frames, whichever way the axes of `weather` run.
        """
        wanted = self.needs.static
        if self.static.coords and (weather is None or not wanted):
            return self.static
        if weather is None:
            raise GraphCastError("The model has no grid of its own. Give weather= that has one.")
        opened = open_weather(weather)
        grid = Grid.of(self.static if self.static.coords else opened)
        fields = {
            name: regrid(opened[name], *grid, allow_coarse=True).variable
            for name in wanted
            if name in opened
        }
        return self.with_own_static(xr.Dataset(fields, grid._asdict()))

    def _weight_faults(self) -> list[str]:
        expected = parameter_shapes(self.task, self.architecture, self.network)
        found = {f"{m}/{name}": w for m, name, w in hk.data_structures.traverse(self.params)}
        faults = [f"the weight {key} is unknown" for key in found.keys() - expected.keys()]
        for key, shape in expected.items():
            if key not in found:
                faults.append(f"the weight {key} is missing")
            elif found[key].shape != shape:
                faults.append(f"the weight {key} has shape {found[key].shape}, not {shape}")
            elif not np.isfinite(found[key]).all():
                faults.append(f"the weight {key} is not finite")
        return faults

    def _statistics_faults(self) -> list[str]:
        faults = []
        for name in self.task.variables:
            shape = (len(STATISTICS), len(self.task.levels_of(name)))
            if name not in self.statistics or self.statistics[name].size != np.prod(shape):
                faults.append(f"the statistics of {name} are missing")
                continue
            values = self.statistics.variables[name].values
            if not (np.isfinite(values).all() and (values[1:] > 0).all()):
                faults.append(f"the statistics of {name} are not finite, or have no spread")
        return faults

    def _grid_faults(self) -> list[str]:
        fields = self.static.variables.items()
        faults = [f"{name} is not finite" for name, v in fields if not np.isfinite(v.values).all()]
        if np.prod(list(self.static.sizes.values())) > LARGEST_GRID:
            faults.append(f"the grid has more than {LARGEST_GRID:,} points")
        return faults


def statistics_dataset(task: Task, values: dict[str, np.ndarray]) -> xr.Dataset:
    """Label arrays of shape `[3]`, or `[3, levels]` for an upper-air variable."""
    return xr.Dataset(
        {name: (("statistic", "level")[: array.ndim], array) for name, array in values.items()},
        {"statistic": list(STATISTICS), "level": list(task.levels)},
    )
