"""A request worked out for one forecast: what it needs, what it gives, and the stages between.

The stages run in a fixed order: sites, derived variables, daily values, ensemble statistics.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products.daily import DAY, DailyValues
from graphcast_lite.products.derived import DERIVED, check_derivable, derive, resolve
from graphcast_lite.products.directions import is_direction, to_degrees, to_vectors
from graphcast_lite.products.ensemble import EnsembleStatistics, check_calibrated, is_perturbed
from graphcast_lite.products.request import Request, is_table
from graphcast_lite.products.site_table import convert_to_csv
from graphcast_lite.products.sites import SiteInterpolator
from graphcast_lite.products.steps import Attributes, Step
from graphcast_lite.products.thresholds import Threshold
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.grid import AXES, Grid
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.writing import check_writable, write_forecast
from graphcast_lite.weather.writing.formats import FORMATS, GRIB
from graphcast_lite.weather.writing.paths import real_path
from graphcast_lite.weather.writing.stream import Done

Run = Callable[[Collection[tuple[int, int]]], Iterable[Step]]


class Product:
    """What `request` makes of the forecast `whole`, of which only the labels are read.

    The steps that it is given must hold what `cut` selects and, for sites, only the `points`
    of each flattened map. `template` is the result with NaN for values.
    """

    def __init__(self, request: Request, whole: xr.Dataset) -> None:
        self.request, self.whole = request, whole
        shown, thresholds = _resolve(request, whole)
        inputs = _inputs([*shown, *(threshold.variable for threshold in thresholds)], whole)
        self._derived = [name for name in inputs if name not in whole]
        needed = replace(request.selection, variables=sum(inputs.values(), ()))
        labels = whole.coords.get("level"), whole.latitude, whole.longitude
        self.cut = needed.indices(map(str, whole), *labels)
        self._sites = SiteInterpolator(Grid.of(whole), request.sites) if request.sites else None
        self.points = self._sites.points if self._sites else None

        # Each later stage replaces the variables by its own.
        attrs = {name: (whole[name] if name in whole else DERIVED[name]).attrs for name in inputs}
        on_levels = {name for name, (first, *_) in inputs.items() if "level" in whole[first].dims}
        self._daily = self._ensemble = None
        if zone := request.timezone:
            self._daily = DailyValues(attrs, whole.time.values, whole[LEAD].values, zone)
            attrs = _follow(self._daily.variables, on_levels)
            shown = [daily for name in shown for daily in self._daily.names[name].values()]
            thresholds = [threshold.on_days(self._daily) for threshold in thresholds]
        if request.summary:
            self._ensemble = self._statistics({name: attrs[name] for name in shown}, thresholds)
            attrs = _follow(self._ensemble.variables, on_levels)
            on_levels -= {n for n, t in self._ensemble.thresholds.items() if t.level is not None}
        self.template = self._template(attrs, on_levels)

    @property
    def nbytes(self) -> int:
        """The size of the result's values."""
        return 4 * sum(field.size for field in self.template.values())

    def __len__(self) -> int:
        """The number of pieces in the result."""
        return prod(self.template.sizes[dim] for dim in self._outer)

    def apply(self, steps: Iterable[Step], folder: Path | None = None) -> Iterator[Step]:
        """The steps of the result. Temporary files go in `folder`."""
        if self._sites:
            steps = map(self._at_sites, steps)
        if self._derived:
            pressure = self.cut.level.astype(np.float32).reshape(-1, *[1] * len(self._space))
            steps = derive(steps, self._derived, pressure, self.whole.sizes[LEAD] - 1)
        if self._daily:
            steps = self._daily(steps)
        if self._ensemble:
            steps = self._ensemble(steps, folder)
        return iter(steps)

    def pieces(self, steps: Iterable[Step], folder: Path | None = None) -> Iterator[xr.Dataset]:
        """The result as Datasets of one member, start and lead each."""
        outer = self._outer
        for step in self.apply(steps, folder):
            place = zip(outer, self._position(step), strict=True)
            piece = self.template.isel({dim: slice(at, at + 1) for dim, at in place})
            fields = {name: step.fields[str(name)][(None,) * len(outer)] for name in piece}
            yield piece.copy(data=fields)

    def collect(self, steps: Iterable[Step]) -> xr.Dataset:
        """The whole result in memory, without the starts for which no step came."""
        fields = {str(name): np.empty(f.shape, np.float32) for name, f in self.template.items()}
        came = np.zeros(self.template.sizes["time"], bool)
        large = self.nbytes > 2**20 * len(self)
        with ThreadPoolExecutor() as threads:  # one thread cannot fill fresh memory fast enough
            for step in self.apply(steps):
                slots = [field[self._position(step)] for field in fields.values()]
                parts = [step.fields[name] for name in fields]
                list((threads.map if large else map)(np.copyto, slots, parts))
                came[step.start] = True
        result = self.template.copy(data=fields)
        return result if came.all() else result.isel(time=came)

    def write(
        self,
        run: Run,
        path: str | Path,
        *,
        overwrite: bool = False,
        resume: bool = False,
        inputs: Any = (),
        job: Mapping[str, Any] | None = None,
    ) -> None:
        """Stream the result to `path`, in the format that its suffix names.

        `run(done)` gives the steps, except those of the (start, member) positions in `done`.
        The other arguments are those of `weather.writing.write_forecast`.
        """
        template, members = self.template, self.template.indexes.get("number")
        self.request.check_output(path)
        if not is_table(path):
            grid = template.latitude.values, template.longitude.values
            check_writable(path, map(str, template), *grid, members, map(str, template.dims))
        is_grib = FORMATS.get(Path(path).suffix.lower()) == GRIB
        if is_grib and members is not None and is_perturbed(template.attrs):
            raise GraphCastError(
                "GRIB cannot record that these members are perturbed starts, so they would pass "
                "for a calibrated ensemble. Write .nc or .zarr."
            )
        starts, everyone = template.indexes["time"], range(self.whole.sizes.get("number", 1))

        def pieces(done: Done) -> Iterator[xr.Dataset]:
            # A start's statistics stand for all its members.
            positions = {
                (starts.get_loc(start), member)
                for start, number in done
                for member in (everyone if members is None else [members.get_loc(number)])
            }
            return self.pieces(run(positions), real_path(path).parent)

        # Daily values and statistics no longer show these, and a resumed run must not change them.
        hidden = {"lead": str(self.whole[LEAD].values[-1]), "ensemble size": len(everyone)}
        write_forecast(
            pieces,
            path,
            starts=template.time.values,
            leads=template[self._outer[-1]].values,
            members=members,
            overwrite=overwrite,
            inputs=inputs,
            job={**(job or {}), **self.request.describe(), **hidden},
            resume=resume,
            convert=convert_to_csv if is_table(path) else None,
        )

    @property
    def _outer(self) -> tuple[str, ...]:
        members = "number" in self.whole.dims and not self.request.summary
        return ("number",) * members + ("time", DAY if self.request.timezone else LEAD)

    @property
    def _space(self) -> tuple[str, ...]:
        return ("site",) if self._sites else AXES

    def _position(self, step: Step) -> tuple[int, ...]:
        """Where a step of the result lies along `_outer`."""
        return (step.member, step.start, step.lead)[-len(self._outer) :]

    def _at_sites(self, step: Step) -> Step:
        assert self._sites
        fields = {}
        for name, values in step.fields.items():
            if is_direction(name, self.whole.variables[name].attrs):
                fields[name] = to_degrees(*self._sites.from_points(to_vectors(values), name))
            else:
                fields[name] = self._sites.from_points(values, name)
        return step._replace(fields=fields)

    def _statistics(
        self, variables: Mapping[str, Attributes], thresholds: list[Threshold]
    ) -> EnsembleStatistics:
        quantiles, members = self.request.quantiles, self.whole.sizes.get("number", 1)
        option = "--quantiles" if quantiles else "--threshold" if thresholds else "--summary"
        if members < 2:
            raise GraphCastError(
                f"{option} needs an ensemble, and this forecast has one member. Make the "
                "forecast with several members."
            )
        if quantiles or thresholds:
            check_calibrated(self.whole.attrs, option)
        leads = self._daily.count if self._daily else self.whole.sizes[LEAD]
        return EnsembleStatistics(variables, members, leads, quantiles, thresholds, self.cut.level)

    def _template(self, variables: Mapping[str, Attributes], on_levels: set[str]) -> xr.Dataset:
        coords = {str(name): labels.variable for name, labels in self.whole.coords.items()}
        for axis in {"level", *AXES} & set(self.whole.dims):
            coords[axis] = xr.Variable(axis, getattr(self.cut, axis), coords[axis].attrs)
        attrs = dict(self.whole.attrs)
        if sites := self.request.sites:
            for axis, labels in zip(AXES, (sites.latitude, sites.longitude), strict=True):
                described = {k: v for k, v in coords[axis].attrs.items() if k != "axis"}
                coords[axis] = xr.Variable("site", labels, described)
            coords["site"] = xr.Variable("site", sites.names, {"long_name": "name of the site"})
        if self._daily:
            coords |= self._daily.coords
            attrs |= self._daily.attrs
        if self._ensemble:
            attrs["members"] = self._ensemble.members
        fields = {}
        for name, described in variables.items():
            dims = (*self._outer, *["level"] * (name in on_levels), *self._space)
            blank = np.broadcast_to(np.float32("nan"), [coords[dim].size for dim in dims])
            fields[name] = xr.Variable(dims, blank, described)
        used = {dim for field in fields.values() for dim in field.dims}
        coords = {name: labels for name, labels in coords.items() if used.issuperset(labels.dims)}
        return xr.Dataset(fields, coords, attrs)


def _resolve(request: Request, whole: xr.Dataset) -> tuple[list[str], list[Threshold]]:
    """The names of the variables to show, and the thresholds tied to theirs."""
    names, words = list(map(str, whole)), request.selection.variables
    if words is not None:
        names = list(dict.fromkeys(name for word in words for name in resolve(word, names)))
    # Without grid points, so that picking the levels copies nothing.
    outline = Selection(levels=request.selection.levels).apply(whole.isel(latitude=slice(0)))
    return names, [t.resolve(outline, daily=bool(request.timezone)) for t in request.thresholds]


def _inputs(names: list[str], whole: xr.Dataset) -> dict[str, tuple[str, ...]]:
    """The stored variables that each of `names` is made of."""
    inputs: dict[str, tuple[str, ...]] = {name: (name,) for name in names}
    for name in inputs.keys() - set(whole):
        check_derivable(name, whole)
        inputs[name] = DERIVED[name].inputs_among(map(str, whole))
    return inputs


def _follow(
    made: Mapping[str, tuple[str, Attributes]], on_levels: set[str]
) -> dict[str, Attributes]:
    """The attributes of a stage's results. Adds to `on_levels` those made of a variable in it."""
    on_levels |= {name for name, (source, _) in made.items() if source in on_levels}
    return {name: attrs for name, (_, attrs) in made.items()}
