"""A forecast goes to disk while it is being computed, in memory that does not grow with it."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from graphcast_lite import __version__
from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.atomic import atomic_write, disk_errors
from graphcast_lite.weather.writing import paths
from graphcast_lite.weather.writing.batches import as_blocks, write_behind
from graphcast_lite.weather.writing.fingerprints import fingerprint
from graphcast_lite.weather.writing.grib_keys import check_grib
from graphcast_lite.weather.writing.journal import Entry, Journal, gathered_labels, whole_runs
from graphcast_lite.weather.writing.layout import Block, whole_forecast
from graphcast_lite.weather.writing.writer import Writer

log = logging.getLogger(__name__)

Done = set[tuple[np.datetime64, int | None]]  # starts and members that an earlier run has written
Pieces = Iterable[xr.Dataset]

# Each writer is imported on demand: its library takes a while to load, and ecCodes is optional.
NETCDF, ZARR, GRIB = "netcdf_file.NetCDFWriter", "zarr_store.ZarrWriter", "grib_file.GribWriter"
FORMATS = {
    ".nc": NETCDF,
    ".nc4": NETCDF,
    ".zarr": ZARR,
    ".grib2": GRIB,
    ".grb2": GRIB,
    ".grib": GRIB,
}


def check_writable(
    path: str | Path,
    variables: Iterable[str],
    latitude: ArrayLike = (),
    longitude: ArrayLike = (),
    members: ArrayLike | None = None,
    dims: Iterable[str] = (),
) -> None:
    """Refuse, before any slow work, what the format of `path` cannot hold.

    Args:
        path: The output, whose suffix names the format.
        variables, latitude, longitude, members, dims: Those of the forecast, as far as known.
    """
    if _format(path) == GRIB:
        check_grib(variables, latitude, longitude, members, dims)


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
    module, _, name = (NETCDF if convert else _format(path)).partition(".")
    kind: type[Writer] = getattr(import_module(f"{__package__}.{module}"), name)
    starts, leads = np.atleast_1d(np.asarray(starts, "M8[ns]")), np.atleast_1d(leads)
    members = None if members is None else np.atleast_1d(members)
    if job is not None:
        labels = {"starts": starts, "leads": leads, "members": members}
        labelled = {name: fingerprint(xr.DataArray(values)) for name, values in labels.items()}
        job = {**job, **labelled, "inputs": fingerprint(inputs), "version": __version__}

    def remaining(kept: list[Entry]) -> Iterator[xr.Dataset]:
        done = {
            (starts[e.run[-1]], None if members is None else int(members[e.run[0]])) for e in kept
        }
        return iter(pieces(done) if callable(pieces) else pieces)

    with paths.claim_output(path, overwrite, inputs) as target:
        journal = Journal.find(target, job) if resume and job is not None else None
        kept = (
            whole_runs(kind.intact(journal.draft, journal.entries), len(leads)) if journal else []
        )
        if resume:
            count = len({entry.run for entry in kept})
            log.info(f"Resuming, with {count:,} finished forecast{'s' * (count != 1)} kept.")
        first = list(itertools.islice(rest := remaining(kept), 1))
        if kept and not first:  # The layout comes from a piece, so the last run is repeated.
            kept = whole_runs(kept[:-1], len(leads))
            first = list(itertools.islice(rest := remaining(kept), 1))
        if not first:
            raise GraphCastError("There is nothing to write: no start gave a forecast.")
        whole = whole_forecast(first[0], starts, leads, members)
        late = first[0].coords.to_dataset().drop_vars(list(whole.coords), errors="ignore")
        size = whole.nbytes * kind.BYTES_PER_VALUE // 4
        paths.check_room(target, size - sum(entry.receipt.size for entry in kept))
        # Popped, so that nothing here keeps the first step in memory.
        blocks = as_blocks(itertools.chain((first.pop() for _ in range(1)), rest), whole)

        with disk_errors(target):
            draft = journal.draft if journal else paths.claim_draft(target, kind.IS_FOLDER)
        journal = Journal(draft, job, kept)
        steps = len(starts) * len(leads) * (1 if members is None else len(members))
        with _reporting(journal, steps), disk_errors(target):
            journal.save()
            finished = _fill(kind(draft, whole, kept), blocks, journal, late, steps // len(starts))
            if convert:
                with atomic_write(target) as scratch:
                    convert(finished, scratch)
                    paths.check_output(target, overwrite)
                _write_metadata(target, whole)
        if not convert:
            paths.publish(finished, target, overwrite)
        for leftover in (finished, draft, journal.path):
            paths.remove(leftover)


def _format(path: str | Path) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise GraphCastError(f"Cannot tell the format of {path}. End it in .nc, .zarr or .grib2.")
    return FORMATS[suffix]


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
def _reporting(journal: Journal, steps: int) -> Iterator[None]:
    """If the block fails, say what is left on the disk."""
    try:
        yield
    except BaseException as error:
        paths.remove(paths.copy_of(journal.draft))
        if journal.entries:
            count = f"{journal.steps} of {steps} steps"
            note = f"{count} were written, and can be read in {journal.draft}."
            if journal.job is not None:
                note += " To continue, run it again with --resume."
        else:
            paths.remove(journal.draft)
            paths.remove(journal.path)
            note = "Nothing was written."
        if isinstance(error, GraphCastError):
            raise GraphCastError(f"{error}\n{note}") from error.__cause__
        log.warning(note)
        raise


def _write_metadata(table: Path, whole: xr.Dataset) -> None:
    """CSV has no place for a credit, so it goes beside the table, in W3C's CSVW form."""
    path = table.with_name(f"{table.name}-metadata.json")
    if "license" not in whole.attrs:
        path.unlink(missing_ok=True)
        return
    metadata = {
        "@context": "http://www.w3.org/ns/csvw",
        "url": quote(table.name),
        "dc:source": whole.attrs.get("source", ""),
        "dc:rights": whole.attrs["license"],
    }
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(metadata, indent=2) + "\n")
