"""Mean, spread, quantiles and probabilities of an ensemble whose members come one by one."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.directions import is_direction, to_degrees, to_vectors
from graphcast_lite.products.steps import Attributes, Fields, Step
from graphcast_lite.products.thresholds import Threshold

BLOCK = 2**20  # values that are worked on together
CELL_METHODS = {"mean": "mean", "spread": "standard_deviation"}  # CF has none for a quantile


def is_perturbed(attrs: Mapping[str, Any]) -> bool:
    """Whether an ensemble with these attributes is of perturbed starts, with too little spread.

    Our first release made such ensembles without saying so.
    """
    unstated = "graphcast_lite_version" in attrs and "ensemble" not in attrs
    return unstated or "perturbation" in attrs or attrs.get("ensemble") == "perturbed starts"


def check_calibrated(attrs: Mapping[str, Any], what: str) -> None:
    """Refuse to compute `what`, such as `--quantiles`, from an ensemble of perturbed starts."""
    if is_perturbed(attrs):
        raise GraphCastError(
            f"{what} would mislead: these members are perturbed starts, which lie far too close "
            "together. Forecast with a model that has noise; "
            "`graphcast-lite train DATA --from MODEL --config ensemble -o RUN` makes one."
        )


class _Rows:
    """Rows of `width` float32 values in a temporary file, which vanishes with the process."""

    def __init__(self, width: int, folder: Path | None) -> None:
        self.width, self.file = width, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def write(self, row: int, first: int, values: np.ndarray) -> None:
        self.file.seek(4 * (row * self.width + first))
        self.file.write(values.data)

    def read(self, row: int, first: int, into: np.ndarray) -> np.ndarray:
        self.file.seek(4 * (row * self.width + first))
        self.file.readinto(into.data)
        return into


class EnsembleStatistics:
    """Turns the steps of all members into one step of statistics for each start and lead.

    Running sums, and for quantiles the members, wait in a temporary file until a lead's last
    member has come. `variables` has the attributes of each variable to summarise, and `levels`
    the labels of the fields' first axis, for thresholds on one level.
    """

    def __init__(
        self,
        variables: Mapping[str, Attributes],
        members: int,
        leads: int,
        quantiles: Sequence[float],
        thresholds: Sequence[Threshold],
        levels: np.ndarray,
    ) -> None:
        self.inputs, self.members, self.leads = variables, members, leads
        self.quantiles, self.levels = quantiles, levels
        self.thresholds = {f"probability_{threshold.name}": threshold for threshold in thresholds}
        self.directions = {name for name, attrs in variables.items() if is_direction(name, attrs)}

    @property
    def variables(self) -> dict[str, tuple[str, Attributes]]:
        """For each statistic, the variable that it is made of, and its attributes."""
        described = {}
        for name, attrs in self.inputs.items():
            statistics = {"mean": "mean", "spread": "spread"}
            if name not in self.directions:
                statistics |= {_suffix(q): f"{q:g} quantile" for q in self.quantiles}
            for suffix, statistic in statistics.items():
                long_name = f"{attrs.get('long_name', name)}, {statistic} of {self.members} members"
                changed = {"long_name": long_name, "ensemble_statistic": statistic}
                if method := CELL_METHODS.get(statistic):
                    methods = f"{attrs.get('cell_methods', '')} realization: {method}"
                    changed["cell_methods"] = methods.strip()
                described[f"{name}_{suffix}"] = name, attrs | changed
        for name, threshold in self.thresholds.items():
            long_name = f"Share of {self.members} members with {threshold}"
            attrs = {"units": "1", "long_name": long_name, "ensemble_statistic": "probability"}
            described[name] = threshold.variable, attrs
        return described

    @property
    def rows_per_lead(self) -> int:
        """How many copies of a step the temporary file holds for each lead."""
        return 2 + self.members * bool(self.quantiles)

    def __call__(self, steps: Iterable[Step], folder: Path | None = None) -> Iterator[Step]:
        """The statistics, as member 0. The temporary files go in `folder`."""
        files: dict[int, _Rows] = {}
        counts: Counter[tuple[int, int]] = Counter()
        try:
            for step in steps:
                parts = self._parts(step.fields)
                if step.start not in files:
                    files[step.start] = _Rows(sum(part.size for part in parts.values()), folder)
                counts[step.start, step.lead] += 1
                count = counts[step.start, step.lead]
                results: Fields = {}
                first = 0
                for name, part in parts.items():
                    results |= self._add(files[step.start], step.lead, first, count, name, part)
                    first += part.size
                if count == self.members:
                    del counts[step.start, step.lead]
                    if step.lead == self.leads - 1:
                        files.pop(step.start).file.close()
                    yield step._replace(member=0, fields=results)
        finally:
            for rows in files.values():
                rows.file.close()

    def _parts(self, fields: Fields) -> Fields:
        """What is averaged: values, directions as vectors, and 0 or 1 for thresholds."""
        parts = {name: fields[name] for name in self.inputs}
        parts |= {name: to_vectors(fields[name]) for name in self.directions}
        for name, threshold in self.thresholds.items():
            values = fields[threshold.variable]
            if threshold.level is not None:
                values = values[np.abs(self.levels - threshold.level).argmin()]
            parts[name] = threshold.passes(values)
        return parts

    def _add(
        self, rows: _Rows, lead: int, first: int, count: int, name: str, part: np.ndarray
    ) -> Fields:
        """Take in the `count`th member of one part. After the last, return its statistics."""
        row, values = lead * self.rows_per_lead, np.ravel(part.astype(np.float32, copy=False))
        mean: np.ndarray = np.zeros_like(values)
        squares = np.zeros_like(values)
        if count > 1:
            rows.read(row, first, mean)
            rows.read(row + 1, first, squares)
        difference = values - mean  # Welford's update, which is accurate in float32
        mean += difference / count
        squares += difference * (values - mean)
        ranked = bool(self.quantiles) and name in self.inputs and name not in self.directions
        if ranked:
            rows.write(row + 1 + count, first, values)
        if count < self.members:
            rows.write(row, first, mean)
            rows.write(row + 1, first, squares)
            return {}

        mean, variance = mean.reshape(part.shape), squares.reshape(part.shape) / (count - 1)
        if name in self.thresholds:
            return {name: np.rint(mean * count) / count}
        if name in self.directions:
            return {f"{name}_mean": to_degrees(*mean), f"{name}_spread": _angular_spread(mean)}
        results = {f"{name}_mean": mean, f"{name}_spread": np.sqrt(variance)}
        if ranked:
            quantiles = self._quantiles(rows, row + 2, first, values.size)
            for quantile, result in zip(self.quantiles, quantiles, strict=True):
                results[f"{name}_{_suffix(quantile)}"] = result.reshape(part.shape)
        return results

    def _quantiles(self, rows: _Rows, row: int, first: int, size: int) -> np.ndarray:
        """Linear between the sorted members, as `numpy.quantile`, which is several times slower."""
        results = np.empty((len(self.quantiles), size), np.float32)
        below, share = np.divmod(np.multiply(self.quantiles, self.members - 1), 1)
        lower = below.astype(int)
        upper = np.minimum(lower + 1, self.members - 1)
        stride = max(1, BLOCK // self.members)
        for offset in range(0, size, stride):
            block = np.empty((self.members, min(stride, size - offset)), np.float32)
            for member, values in enumerate(block):
                rows.read(row + member, first + offset, values)
            block.sort(axis=0)  # NaN comes last
            values = block[lower] + share[:, None] * (block[upper] - block[lower])
            results[:, offset : offset + stride] = np.where(np.isnan(block[-1]), np.nan, values)
        return results


def _suffix(quantile: float) -> str:
    return f"q{100 * quantile:g}".replace(".", "p")


def _angular_spread(mean_vector: np.ndarray) -> np.ndarray:
    """The circular standard deviation in degrees, up to 180."""
    squared_length = np.square(mean_vector).sum(0).clip(np.exp(-(np.pi**2)), 1)
    return np.degrees(np.sqrt(np.abs(np.log(squared_length)))).astype(np.float32)
