"""From a survey of the data to what a model carries: statistics, static fields and NaN mask."""

import logging

import numpy as np
import xarray as xr

from graphcast_lite.model import Task
from graphcast_lite.model.channels import GRID
from graphcast_lite.model.forcings import COMPUTED
from graphcast_lite.model.model_file import statistics_dataset
from graphcast_lite.training.data.archive import Archive
from graphcast_lite.training.data.survey import Moments, Survey, moments
from graphcast_lite.weather import regrid
from graphcast_lite.weather.checks import refuse
from graphcast_lite.weather.grid import Grid

log = logging.getLogger(__name__)

SUNLIGHT = (1.1e6, 1.4e6, 1.4e6)  # J/m2: a whole year's, so that any season stays in range
WAVE = (0.0, 0.5**0.5, 0.5**0.5)  # a sine or cosine


def check_survey(archive: Archive, seen: Survey) -> None:
    """Refuse a variable that is all NaN, and say how many frames NaN makes unusable."""
    problems, varying = [], []
    for name, channels in archive.slices.items():
        if not seen.values[0, channels].any():
            problems.append(f"{name} is all NaN. Leave it out with --set data.drop={name}")
        if (seen.most_missing[channels] > seen.nan_mask[channels].sum(axis=(1, 2))).any():
            varying.append(name)
    refuse("The data cannot train this model", problems)
    if varying:
        log.info(
            "%d of %d frames are left out, for values missing from %s. Only NaN that are in the "
            "same places in every frame can be trained around.",
            (~seen.usable).sum(),
            len(seen.usable),
            ", ".join(varying),
        )


def measure(archive: Archive, seen: Survey, static: xr.Dataset) -> xr.Dataset:
    """The statistics of every variable of the task, as a model has them."""
    task, columns = archive.task, _columns(seen.values, seen.changes)
    values = {
        name: columns[:, channels if name in task.upper_air_variables else channels.start]
        for name, channels in archive.slices.items()
    }
    for name in task.static_variables:
        fixed = moments(static[name].values[None, None])
        values[name] = _columns(fixed, fixed)[:, 0]
    for name in set(task.variables) & set(COMPUTED):
        values[name] = np.array(SUNLIGHT if name == "toa_incident_solar_radiation" else WAVE)
    return statistics_dataset(task, {name: v.astype(np.float32) for name, v in values.items()})


def _columns(values: Moments, changes: Moments) -> np.ndarray:
    """Mean, spread and spread of changes. Where there is no spread, any positive scale will do."""
    mean, drift = values[1], np.abs(changes[1])
    spread, of_changes = (np.sqrt(m[2] / np.maximum(m[0], 1)) for m in (values, changes))
    spread = np.where(spread > 1e-7 * np.abs(mean), spread, np.where(mean, np.abs(mean), 1))
    steady = np.maximum(drift, 1e-3 * spread)
    return np.array([mean, spread, np.where(of_changes > 1e-3 * drift, of_changes, steady)])


def find_nan_mask(archive: Archive, seen: Survey) -> xr.Dataset:
    """Where each variable is NaN in every frame, for those that have such points."""
    task = archive.task
    masks = {
        name: (("level", *GRID), mask) if name in task.upper_air_variables else (GRID, mask[0])
        for name, channels in archive.slices.items()
        if (mask := seen.nan_mask[channels]).any()
    }
    for name, (_, mask) in masks.items():
        log.info(
            "%s is always NaN at %.0f%% of its points, which stay NaN.", name, 100 * mask.mean()
        )
    return xr.Dataset(masks, archive.grid._asdict())


def static_fields(task: Task, weather: xr.Dataset, carried: xr.Dataset, grid: Grid) -> xr.Dataset:
    """The data's static fields, or else the `carried` ones. NaN becomes the field's mean."""
    fields, problems = xr.Dataset(coords=grid._asdict()), []
    for name in task.static_variables:
        values = regrid((weather if name in weather else carried)[name], *grid, True).values
        if (known := np.isfinite(values)).any():
            fields[name] = GRID, np.where(known, values, values[known].mean())
        else:
            problems.append(f"{name} is all NaN. Leave it out with --set data.drop={name}")
    refuse("The data cannot train this model", problems)
    return fields
