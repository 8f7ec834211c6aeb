"""The data that a run is given, opened, and cut to the period and units that it uses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Card, Task
from graphcast_lite.model.given_forcings import ForcingInputs, open_forcings
from graphcast_lite.training.config.plan import Period
from graphcast_lite.training.config.settings import NO_END, Data
from graphcast_lite.training.data.archive import Archive
from graphcast_lite.weather import open_catalogue
from graphcast_lite.weather.checks import list_times
from graphcast_lite.weather.facts import Assume
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times
from graphcast_lite.weather.lazy import in_units
from graphcast_lite.weather.reading import Inputs, as_list
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.variables import canonical_name


@dataclass(frozen=True, eq=False)
class Supply:
    """`train`'s arguments of these names, what the inputs hold, and their gridded part."""

    inputs: Inputs
    forcing: ForcingInputs | None
    assume: Assume
    catalogue: Catalogue
    weather: xr.Dataset

    @classmethod
    def open(cls, inputs: Inputs, forcing: ForcingInputs | None, assume: Assume) -> "Supply":
        """Read the headers. Forecasts count only if `assume` says that they are analyses."""
        catalogue = open_catalogue(inputs, assume, analyses=True)
        return cls(inputs, forcing, assume, catalogue, catalogue.weather())

    def within(self, period: Period, inherited: bool = False) -> "Supply":
        """The part that a run may read. `inherited` says that the period's end is a parent's."""
        if "time" not in self.weather.dims:
            raise GraphCastError("The data have no times. Training needs a series of frames.")
        times = self.weather.time.values
        frames = np.flatnonzero(period.contains(times))
        if len(frames) < 2:
            limits = ", and fewer than 2 from data.start to data.end" * any(period)
            remedy = (
                f" data.end is the parent's, {period.end}: lift it with --set data.end={NO_END}"
            )
            raise GraphCastError(
                f"Training needs a series of frames. The data have "
                f"{describe_times(times)}{limits}.{remedy * inherited}"
            )
        return replace(self, weather=self.weather.isel(time=slice(frames[0], frames[-1] + 1)))

    def in_units_of(self, card: Card, task: Task) -> "Supply":
        """With the task's variables in the units that `card` states. Others are refused."""
        converted = {
            name: in_units(self.weather[name], card.attributes(name).get("units", "")).variable
            for name in task.variables
            if name in self.weather and name in card.variable_attrs
        }
        return replace(self, weather=self.weather.assign(converted))

    def implied_forcings(self, data: Data) -> set[str]:
        """The forcings beside `data.forcings`: keys of a `forcing` dict, and added series."""
        items = [self.forcing] if isinstance(self.forcing, Mapping) else as_list(self.forcing)
        tables = [x for x in items if isinstance(x, Mapping) and not isinstance(x, xr.Dataset)]
        keys = {canonical_name(str(key)) for table in tables for key in table}
        return keys | (set(data.add) & set(map(str, self.catalogue.series())))

    def archive(self, task: Task, grid: Grid, card: Card) -> Archive:
        """The task's targets and given forcings on `grid`, the forcings in the units of `card`."""
        if self.forcing is not None and not task.given_forcings:
            raise GraphCastError(
                "Name the variables to take from --forcing, as in --set data.forcings=sst"
            )
        source = open_forcings(task, grid, self.forcing, self.inputs, None, card, self.assume)
        times = self.weather.time.values
        if not (covered := source.covers(times)).all():
            raise GraphCastError(
                f"The forcings ({', '.join(task.given_forcings)}) must have every time of the "
                f"data, and lack {list_times(times[~covered])}. Interpolate them in time, or "
                "narrow the period with data.start and data.end."
            )
        return Archive(self.weather, task, grid, source)
