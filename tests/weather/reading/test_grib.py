import sys

import numpy as np
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import is_global, open_weather, regrid
from tests.weather.made_weather import (
    HOUR,
    LATITUDE,
    LONGITUDE,
    aloft,
    at,
    message,
    pattern,
    save_grib,
    times,
)

PATTERN = pattern(LATITUDE[:, None], LONGITUDE)


@pytest.fixture
def read(tmp_path):
    return lambda *messages: open_weather(save_grib(tmp_path / "gfs.t00z.f000", *messages))


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("keys", [{}, {"west": 180}, {"jPointsAreConsecutive": 1}])
def test_values_are_placed_by_label(read, tmp_path, edition, keys):
    data = read(aloft("t", 250, sample=f"regular_ll_pl_grib{edition}", **keys))
    np.testing.assert_allclose(data.temperature.sel(level=500)[0], 250 + PATTERN, atol=1e-4)
    assert len(list(tmp_path.iterdir())) == 1  # no index file


def test_level_types_are_told_apart(read):
    data = read(
        aloft("gh", 5500),
        aloft("t", 250),
        aloft("t", 240, typeOfLevel="isobaricInPa", level=40),
        aloft("w", 0),
        aloft("wz", 0),
        message("t", 290, typeOfLevel="surface"),
        message("t", 200, typeOfLevel="tropopause"),
        message("t", 285, typeOfLevel="heightAboveGround", level=80),
        message("2t", 280),
        message("orog", 100),
        message("prmsl", 1e5),
    )
    means = {name: round(float(array.mean())) for name, array in data.items()}
    assert means == {
        "geopotential": 53937,
        "temperature": 245,
        "vertical_velocity": 0,
        "upward_air_velocity": 0,
        "t_surface": 290,
        "t_80m": 285,
        "2m_temperature": 280,
        "geopotential_at_surface": 981,
        "mean_sea_level_pressure": 100_000,
    }
    np.testing.assert_array_equal(data.level, [0.4, 500])


def test_the_shortest_step_wins(read):
    runs = ("2022-01-01T00", "2022-01-01T12")
    data = read(*(message("2t", 280 + s, run=run, step=s) for run in runs for s in (12, 6, 0)))
    np.testing.assert_array_equal(data.time, times(5))
    np.testing.assert_array_equal(data.source_step / HOUR, [0, 6, 0, 6, 12])
    np.testing.assert_allclose(data["2m_temperature"][:, 0, 0], 277 + data.source_step / HOUR)


def test_members_holes_and_means(read):
    members = [message("2t", 280 + n, productDefinitionTemplateNumber=1, number=n) for n in (1, 2)]
    np.testing.assert_allclose(read(*members)["2m_temperature"][:, 0, 0, 0], [278, 279])
    sea = read(message("sst", 280, holes=12, paramId=34)).sea_surface_temperature[0]
    np.testing.assert_array_equal(sea.isnull().all("longitude"), LATITUDE == 90)
    grib1 = {"sample": "regular_ll_sfc_grib1", "step": "0-24", "stepType": "avg"}
    assert read(message("2t", 280, **grib1))["2m_temperature"].cell_methods == "time: mean"


@pytest.mark.parametrize("sample", ["regular_gg_pl_grib2", "reduced_gg_pl_32_grib2"])
def test_gaussian_grids_regrid(read, sample):
    data = read(aloft("t", 250, sample=sample))
    assert is_global(data)
    ours = regrid(data, LATITUDE, LONGITUDE).temperature[0, 0]
    np.testing.assert_allclose(ours, 250 + PATTERN, atol=0.01)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sample": "sh_pl_grib2"}, "spherical harmonics.*grid=0.25/0.25"),
        ({"typeOfLevel": "hybrid", "level": 137}, "model levels"),
        ({"sample": "polar_stereographic_pl_grib2"}, "polar_stereographic"),
    ],
)
def test_other_grids_and_levels_are_refused(read, keys, cause):
    with pytest.raises(GraphCastError, match=cause):
        read(aloft("t", 250, **keys))


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("lost", [3, 100])
def test_a_cut_last_message_is_noticed(read, edition, lost):
    whole = aloft("t", 250, sample=f"regular_ll_pl_grib{edition}")
    with pytest.raises(GraphCastError, match="f000: it is truncated"):
        read(whole, whole[:-lost])


@pytest.mark.parametrize("edition", [1, 2])
def test_headers_that_differ_only_in_their_date_and_padding_between_them(read, edition):
    runs = ["1999-12-31T18", "2000-01-01T00", "2001-01-01T00"]
    sample = f"regular_ll_pl_grib{edition}"
    parts = [aloft("t", 250 + i, sample=sample, run=run) for i, run in enumerate(runs)]
    data = read(b"TTAA00 bulletin\r\n", *(part + bytes(7) for part in parts))
    np.testing.assert_array_equal(data.time, at(*runs))
    np.testing.assert_allclose(data.temperature[:, 0, 0, 0], [247, 248, 249])


def test_two_fields_in_one_message(read):
    u, v = aloft("u", 10), aloft("v", 20)
    position = 16
    while v[position + 4] != 4:  # to the first section that is v's own
        position += int.from_bytes(v[position : position + 4])
    body = u[16:-4] + v[position:]
    data = read(u[:8] + (16 + len(body)).to_bytes(8) + body, message("2t", 280))
    np.testing.assert_allclose(data.v_component_of_wind[0, 0], 20 + PATTERN, atol=1e-4)
    np.testing.assert_allclose(data.u_component_of_wind[0, 0], 10 + PATTERN, atol=1e-4)
    np.testing.assert_allclose(data["2m_temperature"][0], 280 + PATTERN, atol=1e-4)


def test_an_absurd_grid_is_refused(read):
    content = bytearray(aloft("t", 250))
    count = content.index((84).to_bytes(4), 16)
    content[count : count + 4] = (2 * 10**9).to_bytes(4)
    with pytest.raises(GraphCastError, match="declares 2,000,000,000 grid points"):
        read(bytes(content))


def test_without_the_extra_the_remedy_is_named(read, monkeypatch):
    content = message("2t", 280)
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    with pytest.raises(GraphCastError, match="pip install cfgrib"):
        read(content)
