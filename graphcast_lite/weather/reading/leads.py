"""Pieces of forecasts, laid out by start and lead instead of by valid time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.forecasts import as_forecast
from graphcast_lite.weather.grid import is_global
from graphcast_lite.weather.lazy import LazyFields, lazy_variable
from graphcast_lite.weather.reading.arrays import ArrayReader, read_together
from graphcast_lite.weather.reading.merging import by_name
from graphcast_lite.weather.reading.pieces import FIRST, SOURCE_STEPS, ZERO, Piece
from graphcast_lite.weather.reading.precipitation import with_six_hour_totals
from graphcast_lite.weather.reading.series import Series, level_axis, union
from graphcast_lite.weather.selection import extent


def with_leads(pieces: list[Piece]) -> list[Piece]:
    """The pieces that lie ahead of their start, or none if the rest are analyses."""
    pieces = [part for piece in pieces if piece.has_start for part in _by_offset(piece)]
    # Statistics over time count only when alone: even a reanalysis has them from short forecasts.
    states = [piece for piece in pieces if piece.facts.statistic == "instant"]
    if not any(piece.step for piece in states or pieces):
        return []
    return [
        piece for piece in with_six_hour_totals(pieces) if piece.step > ZERO and piece.has_start
    ]


def _by_offset(piece: Piece) -> list[Piece]:
    """DeepMind's forecasts give their leads as offsets, as their weather gives its times."""
    if piece.offsets_from is None or piece.times is None:
        return [piece]
    leads = piece.times - piece.offsets_from
    return [replace(piece.at(FIRST + i), step=lead) for i, lead in enumerate(leads)]


def by_lead(pieces: list[Piece], title: str, check: bool) -> xr.Dataset:
    """A lazy forecast. What the pieces lack reads as NaN."""
    grid = pieces[0].grid
    if other := next((piece for piece in pieces if not piece.grid.matches(grid)), None):
        raise GraphCastError(f"The forecast is on two grids, ({grid}), ({other.grid}). Give one.")
    groups = by_name(pieces)
    pieces = [piece for group in groups.values() for piece in group]
    members = sorted({piece.member for piece in pieces if piece.member is not None})
    levels = [piece.levels for piece in pieces if piece.levels is not None]
    runs = {(id(p.times), p.step): p.times for p in pieces if p.times is not None}
    labels: dict[str, Any] = {
        "members": np.array(members) if len(members) > 1 else None,
        "starts": union([times - step for (_, step), times in runs.items()]),
        "leads": np.unique([step for _, step in runs]),
        "level": level_axis(levels) if levels else None,
        **grid._asdict(),
    }
    fields, described = {}, {}
    for name, group in groups.items():
        own = {**labels, "level": None} if group[0].levels is None else labels
        axes = {dim: values for dim, values in own.items() if values is not None}
        array = LazyFields(tuple(map(len, axes.values())), _Reader.of(group, axes, check))
        fields[name], described[name] = lazy_variable(tuple(axes), array, {}), Series(group).attrs

    abouts = list({id(piece.about): piece.about for piece in pieces}.values())
    steps = {start: step for about in abouts for start, step in about.get(SOURCE_STEPS, ())}
    data = as_forecast(
        fields,
        **labels,
        source_steps=[steps.get(start, ZERO) for start in labels["starts"]] if steps else None,
        time_step=np.gcd.reduce(labels["leads"].astype(int)).astype("m8[ns]"),
        attrs={"title": title, **_common(abouts)},
        variable_attrs=described,
    )
    return data if is_global(data) else extent(data).apply(data)  # joins a box across Greenwich


def _common(abouts: list[dict[str, Any]]) -> dict[str, Any]:
    """What all the files of a forecast say, such as the model and its training period."""
    return {
        key: value
        for key, value in abouts[0].items()
        if key != SOURCE_STEPS
        and str(value)
        and all(str(other.get(key)) == str(value) for other in abouts)
    }


@dataclass(frozen=True, eq=False)
class _Reader:
    """One variable: turns positions along `axes` into valid times of each lead's Series."""

    by_lead: dict[np.timedelta64, Series]
    axes: dict[str, np.ndarray]
    check: bool

    @classmethod
    def of(cls, pieces: list[Piece], axes: dict[str, np.ndarray], check: bool) -> "_Reader":
        groups = defaultdict(list)
        for piece in pieces:
            groups[piece.step].append(piece)
        return cls({lead: Series(groups[lead]) for lead in sorted(groups)}, axes, check)

    def __call__(self, *indices: np.ndarray) -> np.ndarray:
        at = {dim: self.axes[dim][index] for dim, index in zip(self.axes, indices, strict=False)}
        members, leads, levels = at.get("members", [None]), at["leads"], at.get("level")
        grid = (len(self.axes["latitude"]), len(self.axes["longitude"]))
        shape = (len(members), len(at["starts"]), len(leads), len(at.get("level", [0])), *grid)
        values = self._in_one_read(members, at["starts"], leads, levels)
        if values is None:
            values = np.full(shape, np.nan, "float32")
            for (i, member), (j, lead) in product(enumerate(members), enumerate(leads)):
                if lead in self.by_lead:
                    values[i, :, j] = self.by_lead[lead].read(at["starts"] + lead, levels, member)
        if self.check and next(iter(self.by_lead.values())).problems(values, levels):
            for (i, member), (j, lead) in product(enumerate(members), enumerate(leads)):
                self._check(values[i, :, j], member, at["starts"], lead, levels)
        return values.reshape(*map(len, indices), *grid)

    def _check(
        self,
        values: np.ndarray,
        member: int | None,
        starts: np.ndarray,
        lead: np.timedelta64,
        levels: np.ndarray | None,
    ) -> None:
        """A poor forecast may leave the plausible range. Wrong units show from its first lead."""
        (first_lead, first), series = next(iter(self.by_lead.items())), self.by_lead.get(lead)
        if series is None or not series.problems(values, levels):
            return
        if series is first:
            series.check(values, starts + lead, levels)
        first.read(starts + first_lead, levels, member, check=True)
        if series.origins(starts + lead, levels) != first.origins(starts + first_lead, levels):
            # The file of a later lead may have units of its own, which would move the mean.
            series.check(values.mean((-2, -1), keepdims=True), starts + lead, levels)

    def _in_one_read(
        self, members: Any, starts: np.ndarray, leads: np.ndarray, levels: np.ndarray | None
    ) -> np.ndarray | None:
        """The fields, if they are one block of one stored array. Its chunks may span many leads."""
        readers: list[ArrayReader] = []
        places = []
        for member, lead in product(members, leads):
            series = self.by_lead.get(lead)
            holders = list(series.holders(starts + lead, levels, member)) if series else []
            if len(holders) != 1 or not isinstance(read := holders[0][0].read, ArrayReader):
                return None
            piece, (_, times), (_, layers) = holders[0]
            if len(times) < len(starts) or (levels is not None and len(layers) < len(levels)):
                return None
            readers.append(read)
            places.append(times)
        if (values := read_together(readers, places, layers)) is None:
            return None
        values = values.reshape(len(members), len(leads), *values.shape[1:])
        return piece.to_our_units(values).swapaxes(1, 2)
