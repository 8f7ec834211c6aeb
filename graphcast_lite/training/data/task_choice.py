"""What to read and predict: from the config, else from the parent model, else from the data."""

import logging
from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np
import xarray as xr
from pydantic import ValidationError

from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.model import ModelFile, Task
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.forcings import COMPUTED
from graphcast_lite.training.config.parsing import nearest
from graphcast_lite.training.config.plan import describe_task
from graphcast_lite.training.config.settings import Data
from graphcast_lite.weather.checks import list_levels, refuse
from graphcast_lite.weather.grid import TOLERANCE, Grid
from graphcast_lite.weather.inventory import lacking
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.reading.naming import UNKNOWN_WINDOW
from graphcast_lite.weather.reading.precipitation import STATE_THE_WINDOW, TOTAL
from graphcast_lite.weather.times import HOUR, format_duration, parse_duration

log = logging.getLogger(__name__)

LISTS = ("variables", "outputs", "static", "forcings")
DAY = 24 * HOUR


def choose_task(
    data: Data, weather: xr.Dataset, parent: ModelFile | None, supplied: Collection[str] = ()
) -> Task:
    """The task that `data` asks for. The names in `supplied` are forcings as well."""
    step = data.time_step or (parent.task.time_step if parent else _time_step(weather.time.values))
    usual = describe_task(parent.task) if parent else _offered(weather, parse_duration(step))
    chosen = usual.model_copy(update=data.model_dump(exclude_none=True))
    lists = _edited(chosen, data, weather, set(supplied))
    targets = lists["variables"] | lists["outputs"]
    upper_air = {name for name in targets if name in weather and "level" in weather[name].dims}
    known_ahead = lists["forcings"]
    if parent:
        upper_air |= targets & set(parent.task.upper_air_variables)
        # A parent may see a forcing only at the frames that it reads, or only at the next.
        past_only = set(parent.task.input_variables) - set(parent.task.forcing_variables)
        next_only = set(parent.task.forcing_variables) - set(parent.task.input_variables)
        known_ahead, lists["forcings"] = known_ahead - past_only, known_ahead - next_only
    if not lists["variables"]:
        raise GraphCastError("There is nothing to predict. Give a variable that changes in time.")
    try:
        task = Task(
            input_variables=tuple(lists["variables"] | lists["static"] | lists["forcings"]),
            target_variables=tuple(targets),
            forcing_variables=tuple(known_ahead),
            given_forcings=tuple((lists["forcings"] | known_ahead) - set(COMPUTED)),
            static_variables=tuple(lists["static"]),
            upper_air_variables=tuple(upper_air),
            levels=(chosen.levels or ()) if upper_air else (),
            time_step=step,
            frames=chosen.frames or 2,
        )
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise GraphCastError(f"The config's [data] cannot be trained: {cause}.") from None
    return task


def _edited(
    chosen: Data, given: Data, weather: xr.Dataset, supplied: set[str]
) -> dict[str, set[str]]:
    """The four lists of names, after `add` and `drop`."""
    lists = {key: set(getattr(chosen, key) or ()) for key in LISTS}
    named = {name for key in LISTS for name in getattr(given, key) or ()} | supplied
    for key in LISTS:
        if getattr(given, key) is None:  # a name that the user has placed leaves the other lists
            lists[key] -= named
    lists["forcings"] |= supplied
    for name in set(given.add) - named:
        dims = set(weather[name].dims) if name in weather else {"time", *GRID}
        if name in COMPUTED or dims == {"time"}:
            lists["forcings"].add(name)
        else:
            lists["variables" if "time" in dims else "static"].add(name)
    known = {*map(str, weather), *COMPUTED}.union(*lists.values())
    for name in set(given.drop) - known:
        raise GraphCastError(f"data.drop: there is no variable {name}.{nearest(name, known)}")
    return {key: names - set(given.drop) for key, names in lists.items()}


def _offered(weather: xr.Dataset, step: np.timedelta64) -> Data:
    """All that the data hold, and the computed forcings whose cycles they sample."""
    fields = {str(name): v for name, v in weather.items() if set(GRID) <= set(v.dims)}
    changing = {name for name, v in fields.items() if "time" in v.dims} - set(COMPUTED)
    if UNKNOWN_WINDOW in changing:
        changing.remove(UNKNOWN_WINDOW)
        log.info(advice(f"Leaving out tp, whose period is not stated. {STATE_THE_WINDOW}"))
    if TOTAL in changing:
        changing.discard("total_precipitation")  # the hourly values that it was added up from
    times = weather.time.values
    sampled = {"day": bool(step % DAY), "year": times[-1] - times[0] >= 360 * DAY}
    return Data(
        variables=tuple(changing),
        static=tuple(name for name, v in fields.items() if v.ndim == 2),
        forcings=tuple(name for name, row in COMPUTED.items() if all(map(sampled.get, row.cycles))),
        levels=tuple(weather.level.values.tolist()) if "level" in weather.dims else (),
    )


def _time_step(times: np.ndarray) -> str:
    """The commonest spacing, or the paper's six hours if finer data hold plenty of those."""
    gaps, counts = np.unique(np.diff(times), return_counts=True)
    step, usual = gaps[counts.argmax()], 6 * HOUR
    return format_duration(usual if not usual % step and np.ptp(times) >= 40 * usual else step)


def choose_grid(data: Data, weather: xr.Dataset, parent: ModelFile | None) -> Grid:
    """The grid that `data` asks for. A parent keeps its own if the data are at least as fine."""
    own = Grid.of(weather)
    grid = _asked_grid(data, own, parent)
    if own.too_coarse_for(grid):
        raise GraphCastError(
            f"The data's grid ({own.spacing:.3g} degrees) is more than twice as coarse as the "
            f"{grid.spacing:.3g} degrees of data.grid. Use finer data, or --set data.grid=data"
        )
    return grid


def _asked_grid(data: Data, own: Grid, parent: ModelFile | None) -> Grid:
    inherited = Grid.of(parent.static) if parent and "latitude" in parent.static.coords else None
    if isinstance(data.grid, float):
        return Grid.from_resolution(data.grid)
    if data.grid == "model" and not inherited:
        raise GraphCastError('data.grid = "model" needs --from, and a model with a grid.')
    if not inherited or data.grid == "data":
        return own
    if data.grid is None and own.spacing > inherited.spacing + TOLERANCE:
        return own
    if data.grid is None and not own.matches(inherited):
        log.info(advice("Keeping the model's grid; --set data.grid=data takes the data's."))
    return inherited


def check_data(task: Task, catalogue: Catalogue, carried: xr.Dataset) -> None:
    """One error for all that the task needs and neither the data nor `carried` has."""
    weather = catalogue.weather()
    surface = tuple(sorted(set(task.target_variables) - set(task.upper_air_variables)))
    static = tuple(name for name in task.static_variables if name not in carried)
    needs = Needs(task.upper_air_variables, surface, static, task.levels, task.step, task.frames)
    # A level that only some variables have is NaN in the others.
    offered = weather.level.values.tolist() if "level" in weather.dims else []
    optional = frozenset(product(task.upper_air_variables, offered))
    problems, usable = lacking(catalogue, replace(needs, absent=optional))
    if absent := sorted({*task.target_variables, *static} - set(map(str, weather))):
        problems.append(
            f"The data have {', '.join(map(str, weather))}. "
            f"To train without the rest: --set data.drop={','.join(absent)}"
        )
    if offered and set(task.levels) - set(offered):
        problems.append(
            f"The data have {list_levels(offered)}. Choose among them with data.levels."
        )
    for name in usable:
        if "number" in weather[name].dims:
            problems.append(f"{name} is an ensemble. Give one member.")
        elif name in static and "time" in weather[name].dims:
            problems.append(f"{name} changes in time, so it cannot be in data.static.")
    if not (grid := Grid.of(weather)).is_global:
        problems.append(f"The data cover only {grid}. The model needs global data.")
    refuse("The data cannot train this model", problems)
