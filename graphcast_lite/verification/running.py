"""A model that is scored while it runs, with no field stored."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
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
        self, starts: np.ndarray, ready: np.ndarray, keep: int
    ) -> Iterator[tuple[int, int]]:
        """Run the model, and pause whenever something can be scored.

        Args:
            starts: The times of the starts that are scored.
            ready: For each of them and each scored lead, the model's lead that completes it.
            keep: How many of a start's latest steps a scored lead needs.

        Yields:
            A position in `ready`.
        """
        rows = {time: row for row, time in enumerate(starts)}
        times, leads = self.forecast.time.values, self.forecast[LEAD].values
        for step in self.rollout.by_lead():
            time, period = step.time.values[0], step[LEAD].values[0]
            start, lead = int(np.searchsorted(times, time)), int(np.searchsorted(leads, period))
            latest = self._steps.setdefault(start, {})
            latest[lead] = step
            if time in rows:
                yield from ((rows[time], at) for at in np.flatnonzero(ready[rows[time]] == period))
            latest.pop(lead + 1 - keep, None)
            if period == leads[-1]:
                del self._steps[start]

    def _read(self, name: str, dims: tuple[str, ...], *indices: np.ndarray) -> np.ndarray:
        place = dict(zip(dims, indices, strict=False))
        (start,), leads = place.pop("time"), place.pop(LEAD)
        where = {dim: as_slice(index) for dim, index in place.items()}
        parts = [self._steps[start][lead].variables[name].isel(where).values for lead in leads]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, dims.index(LEAD))
