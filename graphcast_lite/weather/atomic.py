"""Writing a file so that a crash, a full disk or a second process cannot leave half of it."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from graphcast_lite.errors import GraphCastError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Write a file in full or not at all.

    Args:
        path: The file to make or replace. Several processes may race for it; the last one wins.

    Yields:
        A scratch file to write. If the block ends well, it is synced to disk and renamed to `path`.
    """
    scratch = path.with_name(f"{_hidden_name(path)}.{uuid.uuid4().hex}.part")
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            sync(scratch)
            scratch.replace(path)
            sync(path.parent)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def write_lock(path: Path) -> Iterator[None]:
    """Refuse to go on if another run is writing `path`. The lock ends with the process."""
    lock_file = path.with_name(f"{_hidden_name(path)}.lock")
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise GraphCastError(
            f"Another run is writing {path}. Wait for it to end, or choose another output."
        ) from None
    try:
        for scratch in path.parent.glob(f"{_hidden_name(path)}.*.part"):  # from a killed run
            scratch.unlink()
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file, so filelock does it later.
            lock_file.unlink()
        lock.release()


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write `path`, such as a full disk, into a message that names it."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("NetCDF:"):
            raise
        cause = getattr(error, "strerror", None) or error
        raise GraphCastError(
            f"Cannot write {path}: {cause}. Check that its disk has room and can be written to."
        ) from error


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if path.is_dir():
        with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
            _fsync(path, os.O_RDONLY)
    else:
        _fsync(path, os.O_RDWR)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hidden_name(path: Path) -> str:
    """A name of fixed length that stands for `path` in its folder."""
    return f".graphcast-lite-{zlib.crc32(os.fsencode(path.name)):08x}"
