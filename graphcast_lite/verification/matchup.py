"""Forecasts and truth, lined up and ready to be read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.verification.climatology import Climatology

REFERENCES = ("persistence", "climatology")
# Marks a variable that has the name of a total since the start, but holds each step's part of it.
# Its value is the length of that step.
PER_STEP = "per_step"


@dataclass(frozen=True, eq=False)
class Matchup:
    """Lazy datasets with the same variables, levels and grid points or stations."""

    forecasts: dict[str, xr.Dataset]  # "forecast", then any baselines, with the same times
    truth: xr.Dataset
    climatology: Climatology
    valid: np.ndarray  # by start and lead: the truth's time to compare with, or NaT
    persisted: np.ndarray  # by start: the truth's time that persistence repeats
    thresholds: tuple[Threshold, ...]
    notes: tuple[str, ...]  # all that was changed or left out
    # Of a model that runs as it is scored: gives each start and a few of its leads in turn.
    advance: Callable[[], Iterator[tuple[int, slice]]] | None = None

    @property
    def forecast(self) -> xr.Dataset:
        """The forecast that is being judged."""
        return self.forecasts["forecast"]

    @property
    def sources(self) -> list[str]:
        """The names of all that is scored."""
        return [*self.forecasts, *REFERENCES]

    @cached_property
    def is_ensemble(self) -> bool:
        """Whether any of the forecasts has several members."""
        return any(data.sizes.get("number", 1) > 1 for data in self.forecasts.values())

    @cached_property
    def verifiable(self) -> np.ndarray:
        """Whether the truth has the valid time, by start and lead."""
        return np.isin(self.valid, self.truth.time.values)
