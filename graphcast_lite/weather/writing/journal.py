"""The record, beside a draft, of its job and of the blocks in it. A run resumes from this.

It has a line of JSON for the job, then one for each block, added once the block is written.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.writing.blocks import Block, Receipt, Run, step_dimension

SUFFIX = "-journal"


class Entry(NamedTuple):
    """One block that has been written."""

    run: Run
    first: int
    stop: int  # one past the last step
    receipt: Receipt
    labels: dict[str, list[float]]  # as in `Block`, with times as integers

    @classmethod
    def of(cls, block: Block, receipt: Receipt) -> "Entry":
        """The entry for a block that a writer gave this receipt for."""
        labels = {
            name: (values.astype("i8") if values.dtype.kind in "mM" else values).tolist()
            for name, values in block.labels.items()
        }
        return cls(block.run, block.steps.start, block.steps.stop, receipt, labels)


class Journal:
    """A draft's entries. They are kept on disk only if there is a job to resume."""

    def __init__(self, draft: Path, job: Mapping[str, object] | None, entries: list[Entry]) -> None:
        self.draft, self.job, self.entries = draft, job, entries
        self.path = draft.with_name(draft.name + SUFFIX)

    @classmethod
    def find(cls, target: Path, job: Mapping[str, object]) -> "Journal | None":
        """The latest leftover of this job at `target`. If all are of other jobs, raises."""
        drafts = [
            path.with_name(path.name.removesuffix(SUFFIX))
            for path in target.parent.glob(f"*{SUFFIX}")
            if path.name.startswith(f"{target.name}.unfinished")
        ]
        found = [cls._read(draft) for draft in drafts if draft.exists()]
        found.sort(key=lambda journal: journal.path.stat().st_mtime_ns, reverse=True)
        job = json.loads(_line(job))
        if not found or (same := [journal for journal in found if journal.job == job]):
            return same[0] if found else None
        old = found[0].job or {}
        changed = ", ".join(key for key in {**job, **old} if job.get(key) != old.get(key))
        raise GraphCastError(
            f"Cannot resume {found[0].draft}: since it was begun, these changed: {changed}. "
            "Repeat the first run exactly, or leave out --resume to start again."
        )

    @classmethod
    def _read(cls, draft: Path) -> "Journal":
        journal = cls(draft, None, [])
        with journal.path.open("rb") as lines, suppress(ValueError):  # A kill cuts the last line.
            journal.job = json.loads(lines.readline())
            for run, first, stop, receipt, labels in map(json.loads, lines):
                journal.entries.append(Entry(tuple(run), first, stop, Receipt(*receipt), labels))
        return journal

    def save(self) -> None:
        """Write the job and all the entries."""
        if self.job is None:
            self.path.unlink(missing_ok=True)  # It would be of a draft that the user has deleted.
            return
        with atomic_write(self.path) as scratch:
            scratch.write_text("".join(map(_line, [self.job, *self.entries])))

    def add(self, entries: list[Entry]) -> None:
        """Record blocks that are now in the draft."""
        self.entries += entries
        if self.job is not None:
            with self.path.open("a") as file:
                file.writelines(map(_line, entries))

    @property
    def steps(self) -> int:
        """How many steps are in the draft, over all runs."""
        return sum(entry.stop - entry.first for entry in self.entries)


def whole_runs(entries: list[Entry], steps: int) -> list[Entry]:
    """The entries up to the last point at which every run that had begun had all its `steps`."""
    under_way: set[Run] = set()
    end = 0
    for count, entry in enumerate(entries, 1):
        under_way = under_way - {entry.run} if entry.stop == steps else under_way | {entry.run}
        end = end if under_way else count
    return entries[:end]


def gathered_labels(entries: list[Entry], whole: xr.Dataset, one_step: xr.Dataset) -> xr.Dataset:
    """The coordinates of `one_step`, such as `source_step`, for all the steps of `whole`."""
    dims = [dim for dim in ("number", "time", step_dimension(whole)) if dim in whole.dims]
    coords = {}
    for name, label in one_step.coords.items():
        values = np.zeros([whole.sizes[dim] for dim in dims], label.dtype)
        for entry in entries:
            stored = np.array(entry.labels[str(name)])
            values[entry.run][entry.first : entry.stop] = stored.astype(label.dtype)
        # Along a dimension that the coordinate lacks, any position that was written will do.
        written = dict(zip(dims, (*entry.run, entry.first), strict=True))
        place = {dim: at for dim, at in written.items() if dim not in label.dims}
        coords[name] = xr.Variable(dims, values, label.attrs).isel(place)
    return xr.Dataset(coords=coords)


def _line(content: object) -> str:
    return json.dumps(content, default=str) + "\n"
