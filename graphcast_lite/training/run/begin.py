"""Beginning a run: all that is checked, measured and written down before the first update."""

import logging
from dataclasses import replace

import haiku as hk
import jax
import numpy as np
import xarray as xr

from graphcast_lite.model import Card, Model, ModelFile, Stepper
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training import initial_weights
from graphcast_lite.training.config.defaults import make_plan
from graphcast_lite.training.config.parsing import read_config
from graphcast_lite.training.config.plan import Period, Plan, loss_of
from graphcast_lite.training.config.settings import NO_END, Config
from graphcast_lite.training.data import normalisation
from graphcast_lite.training.data.augment import check_augment
from graphcast_lite.training.data.split import Split
from graphcast_lite.training.data.supply import Supply
from graphcast_lite.training.data.survey import survey
from graphcast_lite.training.data.task_choice import (
    check_data,
    choose_grid,
    choose_task,
)
from graphcast_lite.training.freezing import frozen_modules
from graphcast_lite.training.memory_plan import plan_memory
from graphcast_lite.training.objective import loss_weights, probe
from graphcast_lite.training.run.card import make_card
from graphcast_lite.training.run.folder import RunFolder
from graphcast_lite.training.run.record import (
    FORMAT_VERSION,
    DataRecord,
    Record,
    Run,
    parent_checksum,
)
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times

log = logging.getLogger(__name__)


def begin_run(
    folder: RunFolder,
    supply: Supply,
    given: Config,
    parent: Model | None,
    memory: str | int | None,
) -> Run:
    """Check all that labels can tell, survey the data, and write the run down in `folder`."""
    inherited_end = None if given.data.end else _data_end(parent)
    data = given.data.model_copy(update={"end": given.data.end or inherited_end})
    config = given.model_copy(update={"data": data, "name": given.name or folder.name})
    if inherited_end:
        log.info("Keeping the parent's data.end, %s; data.end=%s lifts it.", data.end, NO_END)
    supply = supply.within(Period(data.start, data.end), bool(inherited_end))
    carried, inherited = (parent.static, parent.card) if parent else (xr.Dataset(), Card())
    task = choose_task(data, supply.weather, parent, supply.implied_forcings(data))
    check_data(task, supply.catalogue, carried)
    supply = supply.in_units_of(inherited, task)
    weather = supply.weather
    grid = choose_grid(data, weather, parent)
    check_augment(given.augment, task, grid)
    archive = supply.archive(task, grid, inherited)
    plan = make_plan(config, task, grid, archive.times, parent)
    if parent:
        initial_weights.check_inheritable(parent.architecture, plan.architecture)
    initial_weights.check_frozen(frozen_modules(plan), task, parent)
    split = Split(plan, archive, np.ones(len(archive.times), bool))
    split.check()
    plan_memory(plan, grid, memory)  # a run that cannot fit is refused before the survey
    python_losses = probe_losses(plan, grid)
    static = normalisation.static_fields(task, weather, carried, grid)

    seen = folder.pool(survey(archive, ~split.held_out, jax.process_index(), jax.process_count()))
    normalisation.check_survey(archive, seen)
    split = replace(split, usable=seen.usable)
    split.check()
    params, statistics = _initial(plan, parent, normalisation.measure(archive, seen, static))
    nan_mask, card = normalisation.find_nan_mask(archive, seen), make_card(split, weather, parent)
    parts = params, statistics, static, nan_mask, card
    model = Model(task, plan.architecture, *parts, plan.precision, network=plan.network)
    record = Record(
        format_version=FORMAT_VERSION,
        config=plan.as_config().model_dump(mode="json"),
        given=given.model_dump(mode="json", exclude_unset=True),
        parent=parent.card.name if parent else None,
        parent_checksum=parent_checksum(parent) if parent else None,
        parent_noise=parent.architecture.noise if parent else 0,
        python_losses=python_losses,
        data=DataRecord(
            source=weather.attrs.get("source"),
            times=describe_times(archive.times),
            fingerprint="",
            unusable_frames=np.flatnonzero(~seen.usable).tolist(),
        ).with_checksums(archive.times, seen.checksums),
    )
    if is_leader():
        folder.begin(plan.as_config(), model, record)
    wait_for_all("begun")
    return Run(plan, model, split, record)


def probe_losses(plan: Plan, grid: Grid) -> dict[int, float]:
    """`objective.probe` of each stage that has a Python loss, by the stage's position."""
    for stage in plan.stages:
        loss_of(stage)  # refuses a Python loss of which only the name is given
    stages = {number: stage for number, stage in enumerate(plan.stages) if callable(stage.loss)}
    if not stages:
        return {}
    weighting = loss_weights(plan.task, grid, harmonics=True)
    return {
        number: probe(loss_of(stage), weighting, grid, plan.members_of(stage) or 1)
        for number, stage in stages.items()
    }


def _data_end(parent: Model | None) -> str | None:
    """A model file of format 1 does not record it, but the run folder around one does."""
    if parent is None or parent.card.data_end or not parent.files:
        return parent.card.data_end if parent else None
    folder = RunFolder(parent.files[0].parent)
    if folder.model != parent.files[0] or not folder.has_run:
        return None
    end = read_config(folder.record().config).data.end
    return None if end == NO_END else end


def _initial(
    plan: Plan, parent: ModelFile | None, measured: xr.Dataset
) -> tuple[hk.Params, xr.Dataset]:
    """The weights to begin with, and the statistics that go with them."""
    task, architecture, seed = plan.task, plan.architecture, plan.seed
    if parent:
        params = initial_weights.inherit_weights(parent, task, architecture, seed)
        return params, initial_weights.inherit_statistics(parent, task, measured)
    if plan.initial_weights == "plain":
        return initial_weights.plain_weights(Stepper(task, architecture), seed), measured
    return initial_weights.random_weights(task, architecture, measured, seed), measured
