"""All that is settled before the first update, for a new run and for one that resumes."""

import logging
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import Card, Model, ModelFile, load_model
from graphcast_lite.model.step import Stepper
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training import statistics, weights
from graphcast_lite.training.archive import Archive, within
from graphcast_lite.training.augment import check_augment
from graphcast_lite.training.config import Config
from graphcast_lite.training.config_files import flatten, read_config
from graphcast_lite.training.defaults import resolve
from graphcast_lite.training.fitting import fit
from graphcast_lite.training.folder import INITIAL, RunFolder
from graphcast_lite.training.split import Split
from graphcast_lite.training.survey import survey
from graphcast_lite.training.tasks import check_data, choose_grid, choose_task
from graphcast_lite.weather import cf_attributes
from graphcast_lite.weather.checks import refuse
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times
from graphcast_lite.weather.times import HOUR, format_time

log = logging.getLogger(__name__)

DESCRIPTIVE = ("units", "long_name", "standard_name")
FREE_ON_RESUME = ("checkpoint_every", "microbatch")  # they change how, not what, a run computes


def begin_run(
    folder: RunFolder, weather: xr.Dataset, given: Config, parent: ModelFile | None, memory: Any
) -> tuple[Model, Split]:
    """Check all that labels can tell, survey the data, and write the run down."""
    weather = within(weather, given.data)
    carried = parent.static if parent else xr.Dataset()
    task, grid = choose_task(given.data, weather, parent), choose_grid(given.data, weather, parent)
    check_data(task, weather, carried)
    check_augment(given.augment, task, grid)
    archive = Archive(weather, task, grid)
    config = resolve(given, task, grid, archive.times, parent)
    if parent:
        weights.check_inheritable(parent.architecture, config.model)
    split = Split(config, archive, np.ones(len(archive.times), bool))
    split.check()
    stepper = Stepper(task, config.model, str(config.precision))
    fit(stepper, config, grid, memory)  # a run that cannot fit is refused before the survey
    static = statistics.static_fields(task, weather, carried, grid)

    seen = folder.pool(survey(archive, ~split.held_out, jax.process_index(), jax.process_count()))
    statistics.check_survey(task, seen)
    split = replace(split, usable=seen.usable)
    split.check()
    measured = statistics.measure(task, seen, static)
    if parent:
        params = weights.inherit_weights(parent, task, config.model, config.seed)
        measured = weights.inherit_statistics(parent, task, measured)
    else:
        params = weights.random_weights(task, config.model, measured, config.seed)
    holes = statistics.find_holes(task, seen, grid)
    card = _card(config.name or folder.path.resolve().name, split, weather, parent)
    model = Model(task, config.model, params, measured, static, holes, card, str(config.precision))
    if is_leader():
        folder.begin(
            config,
            model,
            given=given.model_dump(mode="json", exclude_unset=True),
            parent=parent and parent.card.name,
            data={
                "source": weather.attrs.get("source"),
                "times": describe_times(archive.times),
                "fingerprint": archive.fingerprint(),
                "unusable_frames": np.flatnonzero(~seen.usable).tolist(),
            },
        )
    wait_for_all("begun")
    return model, split


def resume_run(folder: RunFolder, weather: xr.Dataset, given: Config) -> tuple[Model, Split]:
    """The run as it was written down. A config or data that differ from it are refused."""
    record = folder.record()
    config = read_config(
        record["config"], given.model_dump(include={*FREE_ON_RESUME}, exclude_unset=True)
    )
    _check_same(given, record)
    model = load_model(folder.path / INITIAL, precision=str(config.precision))
    weather = within(weather, config.data)
    check_data(model.task, weather, model.static)
    archive = Archive(weather, model.task, Grid.of(model.static))
    data = record["data"]
    if archive.fingerprint() != data["fingerprint"]:
        raise GraphCastError(
            f"These are not the data that the run began with ({data['source']}: {data['times']}). "
            f"Give those, or begin a new run with --from {folder.path}."
        )
    usable = np.isin(np.arange(len(archive.times)), data["unusable_frames"], invert=True)
    return model, Split(config, archive, usable)


def _check_same(given: Config, record: dict[str, Any]) -> None:
    """Each setting that is given must be what was given at first, or what came of that."""
    first, resolved = flatten(record["given"]), flatten(record["config"])
    changes = [
        f"{key} is {first.get(key, resolved.get(key))} in the run, not {value}."
        for key, value in flatten(given.model_dump(mode="json", exclude_unset=True)).items()
        if key not in FREE_ON_RESUME and value not in (first.get(key), resolved.get(key))
    ]
    refuse("--resume cannot change a run. Begin a new one with --from to change these", changes)


def _card(name: str, split: Split, weather: xr.Dataset, parent: ModelFile | None) -> Card:
    times, task = split.archive.times, split.archive.task
    inherited = parent.card if parent else Card()
    # The validation weeks chose the model, so they are part of what it has seen.
    ends = [*map(format_time, times[[0, -1]]), *(inherited.training_period or "").split("/")]
    ends = sorted(filter(None, ends))
    starts = times[split.training[min(split.training)][:, task.frames - 1]]
    hours = np.unique((starts - starts.astype("datetime64[D]")) / HOUR)
    return Card(
        name=name,
        description=f"Fine-tuned from {inherited.name}" if parent else "",
        license=inherited.license,
        training_period=f"{ends[0]}/{ends[-1]}",
        start_hours=None if (hours % 1).any() else tuple(map(int, hours)),
        variable_attrs={
            name: {k: str(v) for k, v in weather[name].attrs.items() if k in DESCRIPTIVE}
            for name in task.target_variables
            if not cf_attributes(name)
        },
    )
