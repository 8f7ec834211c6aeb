"""Resuming a run, which refuses any change to its arguments or its data."""

from dataclasses import replace
from functools import partial
from math import isclose

import jax
import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.model import ModelFile, load_model
from graphcast_lite.network import GraphCast
from graphcast_lite.runtime.cluster import is_leader, wait_for_all
from graphcast_lite.training.config.defaults import make_plan
from graphcast_lite.training.config.parsing import flatten, read_config
from graphcast_lite.training.config.plan import Period, Plan
from graphcast_lite.training.config.settings import Config, loss_name
from graphcast_lite.training.data import normalisation
from graphcast_lite.training.data.archive import Archive, read_ahead
from graphcast_lite.training.data.loader import read_unchanged
from graphcast_lite.training.data.split import Split
from graphcast_lite.training.data.supply import Supply
from graphcast_lite.training.data.survey import BLOCK, survey
from graphcast_lite.training.data.task_choice import check_data
from graphcast_lite.training.run.begin import probe_losses
from graphcast_lite.training.run.card import variable_attrs
from graphcast_lite.training.run.folder import INITIAL, RunFolder
from graphcast_lite.training.run.migration import format_1_fingerprint, migrate
from graphcast_lite.training.run.record import Record, Run, parent_checksum, times_checksum
from graphcast_lite.training.update import initial_state
from graphcast_lite.weather.checks import refuse
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import describe_times

FREE = ("checkpoint_every", "microbatch")  # these change how a run computes, not what
CHECKED_FIRST = 2**30  # bytes of frames; the loader checks the others when it reads them


def resume_run(
    folder: RunFolder,
    supply: Supply,
    given: Config,
    parent: ModelFile | None,
    complete: bool,
) -> Run:
    """The run in `folder`, as it was written down.

    Args:
        folder: Holds a run.
        supply: Must have the values that the run began with.
        given, parent: What is given of these must be what was given at first.
        complete: Whether `given` comes from a whole config, which may then leave nothing out.
    """
    record = folder.record()
    config = read_config(record.config, given.model_dump(include={*FREE}, exclude_unset=True))
    changes = _changed_settings(given, record, complete) + _changed_parent(parent, record)
    refuse("--resume cannot change a run. Begin a new one with --from to change these", changes)

    network = parent.network if parent else GraphCast
    model = load_model(folder.path / INITIAL, None, config.precision or "float32", network)
    supply, grid = supply.within(Period(config.data.start, config.data.end)), Grid.of(model.static)
    check_data(model.task, supply.catalogue, model.static)
    supply = supply.in_units_of(model.card, model.task)
    archive = supply.archive(model.task, grid, model.card)
    plan = _with_python_losses(make_plan(config, model.task, grid, archive.times, model), given)
    for stage, value in probe_losses(plan, grid).items():
        if not isclose(value, record.python_losses[stage], rel_tol=1e-4):
            raise GraphCastError(
                f"The Python loss of stage {stage} gives other values than the run began with. "
                "Give that one, or begin a new run."
            )

    usable = np.isin(np.arange(len(archive.times)), record.data.unusable_frames, invert=True)
    run = Run(plan, model, Split(plan, archive, usable), record)
    _check_labels(folder, run, supply.weather)
    if record.format_version == 1:
        return _migrated(folder, run)
    _check_frames(archive, record)
    return run


def _changed_settings(given: Config, record: Record, complete: bool) -> list[str]:
    """Each setting must be what was given at first, or what the plan made of that."""

    def settings(config: Config, exclude_unset: bool) -> dict[str, object]:
        return flatten(config.model_dump(mode="json", exclude_unset=exclude_unset, exclude={*FREE}))

    now, with_defaults = settings(given, True), settings(given, False)
    first, planned = (
        settings(read_config(record.given), True),
        settings(read_config(record.config), False),
    )
    changes = [
        f"{key} is {first.get(key, planned.get(key))} in the run, not {value}."
        for key, value in now.items()
        if value not in (first.get(key), planned.get(key))
    ]
    if complete and with_defaults != planned:
        changes += [
            f"{key} is {value} in the run, and is not given now."
            for key, value in first.items()
            if key not in now and with_defaults.get(key) != value
        ]
    return changes


def _changed_parent(parent: ModelFile | None, record: Record) -> list[str]:
    if parent is None:
        return []
    if record.parent is None:
        return ["The run began without --from."]
    known = record.parent_checksum  # format 1 has only the name
    same = known == parent_checksum(parent) if known else record.parent == parent.card.name
    return [] if same else [f"--from is not the model that the run began with, {record.parent}."]


def _with_python_losses(plan: Plan, given: Config) -> Plan:
    """The record has only their names, so the functions come from what is given now."""
    stages = []
    for number, stage in enumerate(plan.stages):
        loss = (given.stages[number].loss if given.stages else None) or given.loss
        same = callable(loss) and loss_name(loss) == stage.loss
        stages.append(stage.model_copy(update={"loss": loss}) if same else stage)
    return replace(plan, stages=tuple(stages))


def _other_data(folder: RunFolder, record: Record, difference: str) -> GraphCastError:
    return GraphCastError(
        f"These are not the data that the run began with ({record.data.source}: "
        f"{record.data.times}): {difference}. Give those, or begin a new run with --from "
        f"{folder.path}."
    )


def _check_labels(folder: RunFolder, run: Run, weather: xr.Dataset) -> None:
    """Refuse other times, static fields, units or facts."""
    archive, model, record = run.split.archive, run.model, run.record
    is_old = record.format_version == 1
    fingerprint = format_1_fingerprint(archive) if is_old else times_checksum(archive.times)
    if fingerprint != record.data.fingerprint:
        raise _other_data(folder, record, f"these have {describe_times(archive.times)}")
    static = normalisation.static_fields(model.task, weather, model.static, archive.grid)
    attrs = variable_attrs(archive, weather, model.card)
    changed = [str(name) for name in static if (static[name] != model.static[name]).any()]
    for name, first in model.card.variable_attrs.items():
        before, now = (Facts.of(each).attrs() for each in (first, attrs.get(name, {})))
        changed += [] if before.items() <= now.items() else [name]  # format 1 has fewer facts
    if changed:
        raise _other_data(folder, record, f"{', '.join(changed)} changed")


def _check_frames(archive: Archive, record: Record) -> None:
    """All the frames of a small archive, and an even sample of a large one."""
    count = int(np.clip(CHECKED_FIRST // archive.frame_bytes, 1, len(archive.times)))
    frames = np.linspace(0, len(archive.times) - 1, count).round().astype(int)
    size, checksums = max(1, BLOCK // archive.frame_bytes), record.data.frame_checksums
    blocks = [frames[first : first + size] for first in range(0, count, size)]
    check = partial(read_unchanged, archive, checksums=checksums)
    for _ in read_ahead(check, blocks, size * archive.frame_bytes):
        pass


def _migrated(folder: RunFolder, run: Run) -> Run:
    """Format 1 has no checksums of its frames. Its statistics stand in, unless a parent's."""
    archive, model, record = run.split.archive, run.model, run.record
    part = jax.process_index(), jax.process_count()
    seen = folder.pool(survey(archive, ~run.split.held_out, *part))
    measured = normalisation.measure(archive, seen, model.static)
    same = record.parent is not None or all(
        np.allclose(measured[name], model.statistics[name], 1e-6, 0) for name in archive.slices
    )
    if not (same and np.array_equal(seen.usable, run.split.usable)):
        raise _other_data(folder, record, "their statistics differ")
    record = record.model_copy(
        update={"data": record.data.with_checksums(archive.times, seen.checksums)}
    )
    if is_leader():
        migrate(folder, record, initial_state(run.plan.optimizer, model.params))
    wait_for_all("migrated")
    return run._replace(record=record)
