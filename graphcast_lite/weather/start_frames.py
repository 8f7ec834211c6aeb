"""The values of one start, on the model's grid and in its units, and what is wrong with them."""

import numpy as np
import xarray as xr

from graphcast_lite.weather.checks import implausible, list_levels, list_times
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.inventory import frame_times, gaps, names_needed, to_model_units
from graphcast_lite.weather.needs import Needs
from graphcast_lite.weather.reading.catalogue import Catalogue
from graphcast_lite.weather.regrid import Bilinear
from graphcast_lite.weather.units import UNCHANGED

NEEDS_GLOBAL = "The model needs global data, even for the forecast of one region."
_BELOW_GROUND = (
    "Where a level lies below the ground, the model needs values there too, as ERA5, IFS and GFS "
    "have. Use such data, or extrapolate downwards first."
)


class FrameReader:
    """Reads what a model needs from a catalogue."""

    def __init__(self, catalogue: Catalogue, needs: Needs) -> None:
        self.catalogue, self.needs, self.grid = catalogue, needs, catalogue.grid
        self.names = [name for name in names_needed(needs) if name in catalogue.variables]
        ensemble = any("number" in catalogue.dims(name) for name in self.names)
        self.members = catalogue.axes["number"] if ensemble else None
        if needs.latitude is not None and needs.longitude is not None:
            self.grid = Grid(np.asarray(needs.latitude), np.asarray(needs.longitude))
        same = catalogue.grid.matches(self.grid)
        self.bilinear = None if same else Bilinear(catalogue.grid, self.grid)

    def source_steps(self, times: np.ndarray) -> np.ndarray:
        """The lead of the forecast that each frame comes from, or zero for an analysis."""
        positions = self.catalogue.axes["time"].searchsorted(times)
        return self.catalogue.source_steps.take(positions, mode="clip")

    def is_blank(self, name: str, start: np.datetime64) -> bool:
        """Whether some field of this variable is all NaN."""
        values = self._read(name, frame_times(np.array([start]), self.needs)[0])
        return bool((np.isnan(values).all((-2, -1)) & self.needs.uses(name)).any())

    def examine(self, start: np.datetime64) -> tuple[xr.Dataset, list[str], list[str]]:
        """The frames, what is wrong with their values, and the variables with empty fields."""
        needs = self.needs
        times, levels = frame_times(np.array([start]), needs)[0], np.array(needs.levels)
        variables, problems, filled = {}, [], {}
        for name in self.names:
            values = self._read(name, times)
            low, high = values.min((-2, -1)), values.max((-2, -1))
            if (has_nan := np.isnan(low) & needs.uses(name)).any():
                low, high = np.fmin.reduce(values, (-2, -1)), np.fmax.reduce(values, (-2, -1))
                if (blank := np.isnan(low) & has_nan).any():
                    filled[name] = ~blank.any(0)
                elif name not in needs.masked:
                    problems.append(self._partly_nan(name, values, has_nan, times))
            if np.isinf(low).any() or np.isinf(high).any():
                problems.append(f"{name} has infinite values.")
            else:
                low, high = np.fmin.reduce(low, (0, 1)), np.fmax.reduce(high, (0, 1))
                aloft = name in needs.upper_air
                problems += implausible(name, low, high, levels if aloft else None)
            variables[name] = self._labelled(name, values)
        coords: dict[str, object] = {"time": times, **self.grid._asdict()}
        coords |= {"level": levels} if needs.upper_air else {}
        coords |= {} if self.members is None else {"number": self.members}
        if (steps := self.source_steps(times)).any():
            coords["source_step"] = ("time", steps)
        return xr.Dataset(variables, coords), gaps(filled, times, needs) + problems, list(filled)

    def _read(self, name: str, times: np.ndarray) -> np.ndarray:
        """One variable as (member, time, level, latitude, longitude), on the model's grid."""
        series, dims = self.catalogue.variables[name], self.catalogue.dims(name)
        levels = np.array(self.needs.levels) if name in self.needs.upper_air else None
        members = self.members if "number" in dims and self.members is not None else [None]
        when = None if "time" not in dims else times[-1:] if name in self.needs.static else times
        if self.bilinear is None:
            parts = [series.read(when, levels, member) for member in members]
        else:  # frame by frame, so that little of a fine source is in memory at once
            frames = [None] if when is None else when[:, None]
            parts = [
                np.concatenate([self.bilinear(series.read(t, levels, m), name) for t in frames])
                for m in members
            ]
        return parts[0][None] if len(parts) == 1 else np.stack(parts)

    def _partly_nan(
        self, name: str, values: np.ndarray, has_nan: np.ndarray, times: np.ndarray
    ) -> str:
        where, remedy = list_times(times[-values.shape[1] :][has_nan.any((0, 2))]), NEEDS_GLOBAL
        if name in self.needs.upper_air:
            levels = np.asarray(has_nan.any((0, 1)))
            where += f", on {list_levels(np.array(self.needs.levels)[levels])}"
            remedy = _BELOW_GROUND if levels[-1] and not levels[0] else remedy
        count = f"{np.isnan(values).sum():,} of {values.size:,} points"
        return f"{name} is NaN at {count} ({where}). {remedy}"

    def _labelled(self, name: str, values: np.ndarray) -> xr.Variable:
        series, changes = self.catalogue.variables[name], name not in self.needs.static
        attrs = series.attrs
        if (line := to_model_units(series, self.needs)) and line != UNCHANGED:
            values, attrs["units"] = line(values), self.needs.facts[name].units
        wanted = {
            "number": changes and self.members is not None,
            "time": changes,
            "level": name in self.needs.upper_air,
        }
        if self.members is not None and len(values) == 1:  # all members share it
            values = np.broadcast_to(values, (len(self.members), *values.shape[1:]))
        values = values[tuple(slice(None) if keep else 0 for keep in wanted.values())]
        dims = (*(dim for dim, keep in wanted.items() if keep), "latitude", "longitude")
        return xr.Variable(dims, values, attrs)
