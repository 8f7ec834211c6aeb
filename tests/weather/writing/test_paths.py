import os
import shutil

import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from graphcast_lite.weather.writing import check_output


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["in/a.nc", "in/[b].nc", "in.zarr/.zgroup", "photos.zarr/cat.jpg", "old.nc"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "soft.nc").symlink_to("in/a.nc")
    (tmp_path / "hard.nc").hardlink_to("in/a.nc")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/old.nc").symlink_to("../old.nc")
    return tmp_path


@pytest.mark.parametrize(
    ("output", "source"),
    [
        ("in/a.nc", "in/../in/a.nc"),
        ("in/a.nc", "in"),
        ("in/a.nc", "i*/*.nc"),
        ("in/a.nc", "**/a.nc"),
        ("in/[b].nc", "in/[b].nc"),
        ("in/a.nc", "soft.nc"),
        ("soft.nc", "in/a.nc"),
        ("hard.nc", "in"),
        ("old.nc", "links"),
        ("in.zarr", "in.zarr/"),
        ("in.zarr", "in.zarr/.zgroup"),
        ("in.zarr/new.nc", "in.zarr"),
        ("in.zarr/new.nc", "."),
    ],
)
def test_an_input_is_never_written(here, output, source):
    with pytest.raises(GraphCastError, match="would change the input"):
        check_output(output, True, ["era5", source])


def test_the_file_behind_a_dataset_is_an_input(here):
    xr.Dataset({"a": ("x", [1])}).to_netcdf("old.nc")
    with xr.open_dataset("old.nc") as data, pytest.raises(GraphCastError, match="the input"):
        check_output("old.nc", True, data[["a"]])


def test_the_files_behind_open_weather_are_inputs(here, parity):
    shutil.copy(parity / "input.nc", "old.nc")
    with pytest.raises(GraphCastError, match="the input"):
        check_output("old.nc", True, [open_weather("o*.nc").isel(time=[0, 1]).load()])


def test_overwriting_takes_the_option(here):
    with pytest.raises(GraphCastError, match="overwrite=True"):
        check_output("old.nc", False)
    check_output("old.nc", True, ["in", "https://example.invalid/old.nc"])
    check_output("in/new/forecast.nc", False, ["in"])
    assert (here / "in/new").is_dir()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("photos.zarr", "a folder"),
        ("pipe.nc", "not a regular file"),
        ("old.nc/new.nc", "Cannot make the folder"),
        ("gs://bucket/out.zarr", "local path"),
    ],
)
def test_places_that_take_no_output(here, output, message):
    os.mkfifo("pipe.nc")
    with pytest.raises(GraphCastError, match=message):
        check_output(output, True)


def test_scores_in_an_input_folder_are_no_input(here):
    (here / "in/scores.csv").write_text("variable")
    check_output("in/scores.csv", True, ["in", f"https://example.invalid/a.nc?key={'x' * 300}"])
    with pytest.raises(GraphCastError, match="overwrite=True"):
        check_output("in/scores.csv", False, ["in"])
