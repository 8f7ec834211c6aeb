"""A model that is scored while it runs, with no field stored."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.verification.frames import slices
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES
from graphcast_lite.weather.lazy import LazyFields, as_slice, lazy_variable

if TYPE_CHECKING:  # Scoring a file need not wait for JAX.
    from graphcast_lite.model.rollout import Rollout


class Running:
    """`forecast` is laid out like a stored one, but only its latest steps can be read."""

    def __init__(self, rollout: "Rollout") -> None:
        self.rollout, whole = rollout, rollout.template
        if not {LEAD, *AXES} <= set(whole.dims):
            raise GraphCastError("Give --sites and --daily to evaluate, and not to the rollout.")
        self._steps: dict[int, dict[int, xr.Dataset]] = {}  # by the positions of start and lead
        fields = {
            name: lazy_variable(
                field.dims,
                LazyFields(field.shape, partial(self._read, name, field.dims)),
                field.attrs,
            )
            for name, field in whole.items()
        }
        self.forecast = whole.assign(fields)

    def advance(
        self, starts: np.ndarray, ready: np.ndarray, keep: np.timedelta64
    ) -> Iterator[tuple[int, slice]]:
        """Run the model, and pause whenever something can be scored.

        Args:
            starts: The times of the starts that are scored.
            ready: For each of them and each scored lead, the model's lead that completes it.
            keep: How far back a scored lead needs steps, from the one that completes it.

        Yields:
            A row of `ready`, and some of its columns.
        """
        rows = {time: row for row, time in enumerate(starts)}
        times, leads = self.forecast.time.values, self.forecast[LEAD].values
        # Small steps are scored several at a time, which spreads the cost of each request.
        size = sum(field.size for field in self.forecast.values()) // (len(times) * len(leads))
        groups = {group.stop - 1: leads[group] for group in slices(len(leads), size)}
        for step in self.rollout.by_lead():
            time, period = step.time.values[0], step[LEAD].values[0]
            start, lead = int(np.searchsorted(times, time)), int(np.searchsorted(leads, period))
            latest = self._steps.setdefault(start, {})
            latest[lead] = step
            if lead not in groups:
                continue
            if (
                time in rows
                and (found := np.flatnonzero(np.isin(ready[rows[time]], groups[lead]))).size
            ):
                yield rows[time], slice(found[0], found[-1] + 1)
            del self._steps[start]
            if period < leads[-1]:
                oldest = leads[lead + 1] - keep
                self._steps[start] = {at: latest[at] for at in latest if leads[at] > oldest}

    def _read(self, name: Hashable, dims: tuple[Hashable, ...], *indices: np.ndarray) -> np.ndarray:
        place = dict(zip(dims, indices, strict=False))
        (start,), leads = place.pop("time"), place.pop(LEAD)
        where = {dim: as_slice(index) for dim, index in place.items()}
        parts = [self._steps[start][lead].variables[name].isel(where).values for lead in leads]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, dims.index(LEAD))
