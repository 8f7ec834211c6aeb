"""Where an output may go, and how it takes its place."""

import itertools
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from graphcast_lite.byte_sizes import format_size
from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.atomic import atomic_write, sync, write_lock
from graphcast_lite.weather.reading.files import as_path, files_behind, is_store, matches, walk
from graphcast_lite.weather.reading.pieces import UNFINISHED


def check_output(path: str | Path, overwrite: bool, inputs: object = ()) -> None:
    """Refuse a path whose writing would lose data, and make the folder that it goes in.

    Args:
        path: The output.
        overwrite: Whether an existing file or Zarr store may be replaced. An input never may.
        inputs: As the user gave them: paths, globs, folders, Datasets or lists of these.
    """
    if "://" in str(path) or Path(path).parts[:1] in [("gs:",), ("s3:",), ("https:",), ("http:",)]:
        raise GraphCastError(f"Cannot write to {path}. Give a local path for the output.")
    target = real_path(path)
    for source in local_paths(inputs):
        if _would_harm(target, source):
            raise GraphCastError(
                f"Writing {path} would change the input {source}. Choose another output."
            )
    if target.exists():
        if not (target.is_file() or (is_store(target) and target.suffix.lower() == ".zarr")):
            kind = "a folder" if target.is_dir() else "not a regular file"
            raise GraphCastError(f"{path} is {kind}, and is never replaced. Choose another output.")
        if not overwrite:
            raise GraphCastError(f"{path} exists. Choose another output, or add --overwrite.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GraphCastError(f"Cannot make the folder for {path}: {error.strerror}.") from None
    if not os.access(target.parent, os.W_OK):
        raise GraphCastError(f"No permission to write in {target.parent}. Choose another output.")


def check_room(path: Path, size: int) -> None:
    """Refuse `size` bytes that the disk under `path` cannot hold."""
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise GraphCastError(
            f"{path.name} needs {format_size(size)}, and its disk has {format_size(free)} free. "
            "Make room, or keep less with --variables, --levels or --region."
        )


def real_path(path: str | Path) -> Path:
    """The absolute path, with `~` and links resolved."""
    return as_path(path).resolve()


@contextmanager
def output_file(path: str | Path, overwrite: bool, inputs: object = ()) -> Iterator[Path]:
    """Write a user's output: checked, by one run at a time, and in full or not at all.

    Args:
        path, overwrite, inputs: As for `check_output`.

    Yields:
        A scratch file to write, which becomes `path` if the block ends well.
    """
    with claim_output(path, overwrite, inputs) as target, atomic_write(target) as scratch:
        yield scratch


@contextmanager
def claim_output(path: str | Path, overwrite: bool, inputs: object = ()) -> Iterator[Path]:
    """`check_output`, then keep other runs from writing there. Yields the absolute path."""
    check_output(path, overwrite, inputs)
    target = real_path(path)
    with write_lock(target):
        check_output(path, overwrite)  # Another run may have finished since the first check.
        yield target


def claim_draft(path: Path, folder: bool) -> Path:
    """Create PATH.unfinished, or PATH.unfinished-2 and so on: an earlier run's is left alone."""
    for attempt in itertools.count(1):
        draft = path.with_name(f"{path.name}.{UNFINISHED}{f'-{attempt}' if attempt > 1 else ''}")
        try:
            draft.mkdir() if folder else draft.touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    return draft


def copy_of(draft: Path) -> Path:
    """Where a draft is copied to, if it must be. A killed run's copy is removed."""
    copy = draft.with_name(f"{draft.name}-copy")
    remove(copy)
    return copy


def publish(draft: Path, path: Path, overwrite: bool) -> None:
    """Give a finished draft its name. What had that name goes only once the draft is in place."""
    try:
        check_output(path, overwrite)  # Something may have appeared there in the meantime.
    except GraphCastError as error:
        raise GraphCastError(f"{error}\nThe finished result is in {draft}.") from None
    if path.exists() and (path.is_dir() or draft.is_dir()):
        aside = claim_draft(path, folder=True)  # Windows renames nothing onto a folder.
        path.rename(aside / path.name)
        draft.rename(path)
        remove(aside)
    else:
        sync(draft)
        draft.replace(path)
    sync(path.parent)


def remove(path: Path) -> None:
    """Delete a file or folder, if it exists."""
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def local_paths(inputs: object) -> Iterator[Path]:
    """The files and folders on this machine that `inputs` stand for."""
    if isinstance(inputs, xr.Dataset | xr.DataArray):
        yield from local_paths(files_behind(inputs))
    elif isinstance(inputs, str | os.PathLike):
        yield from matches(str(inputs))
    elif isinstance(inputs, Collection):
        for item in inputs:
            yield from local_paths(item)


def _would_harm(target: Path, source: Path) -> bool:
    source = source.resolve()
    if source.is_dir() and not is_store(source):  # Scores and pictures in a folder are no input.
        return source.is_relative_to(target) or any(_would_harm(target, f) for f in walk(source))
    if target.is_relative_to(source) or source.is_relative_to(target):
        return True
    # Hard links, and file systems that ignore letter case, give one file several names.
    return source.exists() and target.exists() and source.samefile(target)
