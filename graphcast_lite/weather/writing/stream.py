"""A forecast goes to disk while it is being computed, in memory that does not grow with it."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite import __version__
from graphcast_lite.errors import GraphCastError, advice
from graphcast_lite.weather.atomic import atomic_write, disk_errors
from graphcast_lite.weather.writing import paths
from graphcast_lite.weather.writing.blocks import Block, whole_forecast
from graphcast_lite.weather.writing.buffering import as_blocks, write_behind
from graphcast_lite.weather.writing.fingerprints import fingerprint
from graphcast_lite.weather.writing.formats import writer_for
from graphcast_lite.weather.writing.journal import Entry, Journal, gathered_labels, whole_runs
from graphcast_lite.weather.writing.table_metadata import write_table_metadata
from graphcast_lite.weather.writing.writer import Writer

log = logging.getLogger(__name__)

Done = set[tuple[np.datetime64, int | None]]  # starts and members that an earlier run has written
Pieces = Iterable[xr.Dataset]


class _Runs(NamedTuple):
    """The labels of a whole forecast."""

    starts: np.ndarray
    leads: np.ndarray
    members: np.ndarray | None

    @property
    def steps_per_start(self) -> int:
        return len(self.leads) * (1 if self.members is None else len(self.members))

    def done(self, entries: list[Entry]) -> Done:
        starts, _, members = self
        return {
            (starts[run[-1]], None if members is None else int(members[run[0]]))
            for run, *_ in entries
        }


def write_forecast(
    pieces: Pieces | Callable[[Done], Pieces],
    path: str | Path,
    *,
    starts: ArrayLike,
    leads: ArrayLike,
    members: ArrayLike | None = None,
    overwrite: bool = False,
    inputs: object = (),
    job: Mapping[str, object] | None = None,
    resume: bool = False,
    convert: Callable[[Path, Path], None] | None = None,
) -> None:
    """Write a forecast piece by piece. It is PATH.unfinished until the last piece is in it.

    Args:
        pieces: Datasets with one member, start and lead each, every run's leads in order. A start
            that never comes is left out of the file. To resume, give a function that returns the
            pieces of all runs but the (start, member) pairs that it is given.
        path: The output. Its suffix names the format: .nc, .zarr or .grib2.
        starts, leads, members: The labels of the whole. Daily values give their days as `leads`.
        overwrite, inputs: As for `check_output`.
        job: All else that decides the numbers, by name. Only a run with a job can be resumed.
        resume: Keep the whole runs that a stopped run of the same job has written.
        convert: For another format: writes the finished NetCDF file (first) to a path (second).
    """
    kind = writer_for("draft.nc" if convert else path)
    runs = _Runs(
        np.atleast_1d(np.asarray(starts, "M8[ns]")),
        np.atleast_1d(leads),
        None if members is None else np.atleast_1d(members),
    )
    job = None if job is None else _whole_job(job, runs, inputs)
    with paths.claim_output(path, overwrite, inputs) as target:
        earlier = Journal.find(target, job) if resume and job is not None else None
        intact = list(kind.intact(earlier.draft, earlier.entries)) if earlier else []
        kept, first, rest = _remaining(pieces, runs, intact)
        if earlier:
            log.info(f"Resuming, with {len(runs.done(kept)):,} of the forecasts already written.")
        whole = whole_forecast(first[0], *runs)
        late = first[0].coords.to_dataset().drop_vars(list(whole.coords), errors="ignore")
        size = whole.nbytes * kind.BYTES_PER_VALUE // 4
        paths.check_room(target, size - sum(entry.receipt.size for entry in kept))
        # Popped, so that nothing here keeps the first step in memory.
        blocks = as_blocks(itertools.chain((first.pop() for _ in range(1)), rest), whole)

        with disk_errors(target):
            draft = earlier.draft if earlier else paths.claim_draft(target, kind.IS_FOLDER)
        journal = Journal(draft, job, kept)
        with _reporting(journal, runs), disk_errors(target):
            journal.save()
            finished = _fill(kind(draft, whole, kept), blocks, journal, late, runs.steps_per_start)
            if convert:
                with atomic_write(target) as scratch:
                    convert(finished, scratch)
                    paths.check_output(target, overwrite)
                write_table_metadata(target, whole)
        if not convert:
            paths.publish(finished, target, overwrite)
        for leftover in (finished, draft, journal.path):
            paths.remove(leftover)


def _whole_job(job: Mapping[str, object], runs: _Runs, inputs: object) -> dict[str, object]:
    labels = {name: fingerprint(xr.DataArray(values)) for name, values in runs._asdict().items()}
    return {**job, **labels, "inputs": fingerprint(inputs), "version": __version__}


def _remaining(
    pieces: Pieces | Callable[[Done], Pieces], runs: _Runs, intact: list[Entry]
) -> tuple[list[Entry], list[xr.Dataset], Iterator[xr.Dataset]]:
    """The entries to keep, a list of the first piece to write, and the other pieces."""
    kept = whole_runs(intact, len(runs.leads))
    rest = iter(pieces(runs.done(kept)) if callable(pieces) else pieces)
    if first := list(itertools.islice(rest, 1)):
        return kept, first, rest
    if not kept:
        raise GraphCastError("There is nothing to write: no start gave a forecast.")
    return _remaining(pieces, runs, kept[:-1])  # The layout comes from a piece, so repeat a run.


def _fill(
    writer: Writer, blocks: Iterator[Block], journal: Journal, late: xr.Dataset, per_start: int
) -> Path:
    """Write `blocks`, finish with the `late` coordinates, and return the finished draft."""

    def write(batch: list[Block]) -> None:
        journal.add(list(map(Entry.of, batch, writer.write(batch))))

    with closing(writer):
        write_behind(blocks, write)
        starts = sorted({entry.run[-1] for entry in journal.entries})
        if journal.steps != len(starts) * per_start:
            raise GraphCastError("The forecast ended early.")
        labels = gathered_labels(journal.entries, writer.whole, late).isel(
            time=starts, missing_dims="ignore"
        )
        if len(starts) < writer.whole.sizes["time"]:
            writer = writer.without_skipped_starts(journal.entries)
        with closing(writer):
            writer.finish(labels)
    return writer.path


@contextmanager
def _reporting(journal: Journal, runs: _Runs) -> Iterator[None]:
    """If the block fails, say what is left on the disk."""
    try:
        yield
    except BaseException as error:
        paths.remove(paths.copy_of(journal.draft))
        if journal.entries:
            count = f"{journal.steps} of {len(runs.starts) * runs.steps_per_start} steps"
            note = f"{count} were written, and can be read in {journal.draft}."
            if journal.job is not None and whole_runs(journal.entries, len(runs.leads)):
                note += " To keep its finished forecasts, run it again with --resume."
        else:
            paths.remove(journal.draft)
            paths.remove(journal.path)
            note = "Nothing was written."
        if isinstance(error, GraphCastError):
            raise GraphCastError(f"{error}\n{note}") from error.__cause__
        log.warning(advice(note))
        raise
