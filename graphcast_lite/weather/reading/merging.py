"""From the pieces of all inputs to variables, each with one grid and one set of facts."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.grid import Grid
from graphcast_lite.weather.reading.pieces import FIRST, ZERO, Piece, Read, say_once
from graphcast_lite.weather.regrid import Bilinear, announce
from graphcast_lite.weather.times import HOUR
from graphcast_lite.weather.units import Conversion, conversion
from graphcast_lite.weather.variables import VARIABLES, is_static

Groups = dict[str, list[Piece]]

_TERRAIN_CHANGE = 20  # m2 s-2, on average: above packing error, and below six hours of weather


def on_one_grid(pieces: list[Piece]) -> list[Piece]:
    """Bring all to the coarsest grid among those that hold a large share of the changing fields."""
    examples = {id(piece.grid): piece for piece in pieces}
    if len(examples) <= 1:
        return pieces
    fields = {
        (id(piece.grid), piece.name, level)
        for piece in pieces
        if piece.times is not None and not is_static(piece.name)
        for level in ([None] if piece.levels is None else piece.levels.tolist())
    }
    votes = Counter(grid for grid, _, _ in fields)
    most = max(votes.values(), default=0)
    large = [piece for grid, piece in examples.items() if votes[grid] >= most / 2]
    main = max(large, key=lambda piece: (piece.grid.spacing, [*map(list, piece.grid)]))
    methods = {key: _method(piece, main) for key, piece in examples.items()}
    return [_moved(piece, main.grid, methods[id(piece.grid)]) for piece in pieces]


def _method(piece: Piece, main: Piece) -> Bilinear | None:
    if piece.grid.matches(main.grid):
        return None
    bilinear = Bilinear(piece.grid, main.grid)
    if not bilinear.covers or piece.grid.too_coarse_for(main.grid):
        raise GraphCastError(
            f"The inputs are on grids that cannot be merged:\n  {main.origin}: {main.grid}\n"
            f"  {piece.origin}: {piece.grid}\nLeave one out, or bring them to one grid."
        )
    announce(piece.grid, main.grid, bilinear.subsamples)
    return bilinear


def _moved(piece: Piece, grid: Grid, method: Bilinear | None) -> Piece:
    if method is None:
        return replace(piece, grid=grid)
    # Ranked behind data that needs no regridding, with which it need not agree.
    read = partial(_read_moved, piece.read, method, piece.name)
    return replace(piece, grid=grid, rank=piece.rank + 5, read=read)


def _read_moved(
    read: Read, method: Bilinear, name: str, times: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    return np.stack([method(read(time, levels)[0], name) for time in times[:, None]])


def by_name(pieces: list[Piece]) -> Groups:
    """Groups whose pieces agree on having times and levels, and on their facts."""
    on_levels = {piece.name for piece in pieces if piece.levels is not None}
    groups = defaultdict(list)
    for piece in pieces:
        if piece.levels is None and piece.name in on_levels:
            piece = piece.with_field(name=f"{piece.name}_surface")
        groups[piece.name].append(piece)
    result: Groups = {}
    for name, group in groups.items():
        group = _with_control(_in_one_unit(group if is_static(name) else _of_one_kind(group)))
        for key, part in _by_window(group).items():
            result[key] = result.get(key, []) + part
    return result


def _of_one_kind(pieces: list[Piece]) -> list[Piece]:
    """Weather comes before climate, an instant before a mean, and members before their mean."""

    def kind(piece: Piece) -> tuple[bool, tuple[str, ...], str, str]:
        facts = piece.facts
        return (
            piece.times is None,
            piece.cycles,
            facts.statistic * facts.is_averaged,
            facts.ensemble,
        )

    kinds = [kind(piece) for piece in pieces]
    best = min(kinds)
    if other := next((p for p, own in zip(pieces, kinds, strict=True) if own != best), None):
        what = f"the ensemble {other.facts.ensemble}" if other.facts.ensemble else "an average"
        say_once(f"Using {other.name} as such, and leaving out {what} of the same name.")
    return [piece for piece, own in zip(pieces, kinds, strict=True) if own == best]


def _in_one_unit(pieces: list[Piece]) -> list[Piece]:
    """A variable that is not in our table takes the first of its units in alphabetical order."""
    examples = {piece.facts.units: piece for piece in pieces}
    if len(examples) == 1:
        return pieces
    name, target = pieces[0].name, min(filter(None, examples))
    if name in VARIABLES and VARIABLES[name].units in examples:
        target = VARIABLES[name].units
    converted = []
    for piece in pieces:
        if (line := conversion(units := piece.facts.units, target)) is None:
            raise GraphCastError(
                f"{name} is in {target} in {examples[target].origin}, but "
                f"{f'in {units}' if units else 'has no units'} in {piece.origin}. Leave one out, "
                f"or state its units with --assume FILE:{name}.units=UNITS."
            )
        before = piece.to_our_units
        converted.append(piece.with_field(facts=piece.facts._replace(units=target)))
        converted[-1].to_our_units = Conversion(before.scale * line.scale, line(before.offset))
    return converted


def _with_control(pieces: list[Piece]) -> list[Piece]:
    """A forecast with no number, beside members 1 and up for the same times, is member 0."""
    numbers = {piece.member for piece in pieces}
    if None not in numbers or len(numbers) == 1:
        return pieces
    if numbers == {None, 0}:  # no ensemble: some files call their one member 0
        return [replace(piece, member=None) for piece in pieces]
    timed = [(piece, piece.times[0]) for piece in pieces if piece.times is not None]
    runs = {(piece.step, time) for piece, time in timed if piece.member}
    controls = {p for p, time in timed if p.member is None and (p.step, time) in runs}
    return [replace(piece, member=0) if piece in controls else piece for piece in pieces]


def _by_window(pieces: list[Piece]) -> Groups:
    """Statistics over different periods are different variables, unless all begin at the start."""
    name, groups = pieces[0].name, defaultdict(list)
    windows = {p.facts.window for p in pieces if p.facts.window and p.facts.window != p.step}
    if len(windows) < 2:
        return {name: pieces}
    for piece in pieces:
        window = piece.facts.window
        own = f"{name}_{window / HOUR:g}hr" if window and window in windows else name
        groups[own].append(piece.with_field(name=own))
    return groups


def with_static_fields(groups: Groups) -> Groups:
    """Take the time axis from the variables that never change."""
    groups = dict(groups)
    surface = groups.get("geopotential_at_surface", [])
    unsure = [piece for piece in surface if piece.times is not None and piece.field.maybe_aloft]
    if unsure and _changes(unsure):
        # The old Climate Data Store wrote a single pressure level without naming it.
        groups["z"] = [piece.with_field(name="z") for piece in unsure]
        groups["geopotential_at_surface"] = [
            piece for piece in surface if piece.times is None or not piece.field.maybe_aloft
        ]
    return {
        name: _collapsed(group) if is_static(name) else group
        for name, group in groups.items()
        if group
    }


def _changes(pieces: list[Piece]) -> bool:
    (first, *_), (last, *_) = _ends(pieces)
    if np.array_equal(first.times, last.times):  # type: ignore[arg-type]
        return False
    change = np.abs(last.values(FIRST, FIRST) - first.values(FIRST, FIRST))
    known = np.isfinite(change)
    return bool(known.any() and change[known].mean() > _TERRAIN_CHANGE)


def _ends(pieces: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """The fields of the lowest rank at their first time, and at their last."""
    rank = min(piece.rank for piece in pieces)
    timed = [(p, p.times) for p in pieces if p.times is not None and p.rank == rank]
    first, last = min(times[0] for _, times in timed), max(times[-1] for _, times in timed)
    return (
        [piece.at(FIRST) for piece, times in timed if times[0] == first],
        [piece.at(FIRST + len(times) - 1) for piece, times in timed if times[-1] == last],
    )


def _collapsed(pieces: list[Piece]) -> list[Piece]:
    """A static field as given without a time or at the first one. The last time fills its gaps."""
    timed = [piece for piece in pieces if piece.times is not None]
    first, last = _ends(timed) if timed else ([], [])
    chosen = [piece for piece in pieces if piece.times is None] + first
    chosen += [replace(piece, rank=piece.rank + 100) for piece in last]
    return [
        replace(piece, times=None, cycles=(), member=None, step=ZERO).with_field(
            facts=Facts(piece.facts.units)
        )
        for piece in chosen
    ]
