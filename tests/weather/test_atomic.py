import errno
import os

import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.atomic import atomic_write
from graphcast_lite.weather.writing import output_file


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), RuntimeError("NetCDF: HDF error")]
)
def test_a_full_disk_is_named_and_keeps_the_old_file(tmp_path, error):
    path = tmp_path / "a.nc"
    path.write_text("old")
    with (
        pytest.raises(GraphCastError, match=r"Cannot write .*a\.nc.*room"),
        output_file(path, True) as scratch,
    ):
        scratch.write_text("half")
        raise error
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    path, named = tmp_path / "a", []
    monkeypatch.setattr(os, "fsync", lambda _: named.append(path.exists()))
    with atomic_write(path) as scratch:
        scratch.write_text("new")
    assert named == [False, True]  # the file, then its folder


def test_one_writer_at_a_time(tmp_path):
    with output_file(tmp_path / "a", False) as scratch:
        with pytest.raises(GraphCastError, match="Another run"), output_file(tmp_path / "a", True):
            pass
        with output_file(tmp_path / "b", False) as other:
            other.write_text("b")
        scratch.write_text("a")
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["a", "b"]


def test_a_killed_runs_scratch_file_is_removed(tmp_path):
    with output_file(tmp_path / "a", False) as first:
        first.write_text("a")
    first.write_text("left by a kill")
    with output_file(tmp_path / "a", True) as second:
        second.write_text("b")
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]
