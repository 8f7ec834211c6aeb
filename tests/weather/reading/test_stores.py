import numpy as np
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_weather
from tests.standins import parity_weather, stand_in

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
WIND, RAIN = "10m_u_component_of_wind", "total_precipitation_6hr"
PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 1.5, "_FillValue": -32767}


@pytest.fixture(scope="module")
def weather():
    return parity_weather()[[WIND, RAIN]].isel(time=[0, 1]).sortby("latitude")


def without_a_chunk(weather, path, version, name, encoding):
    chunks = (1, *weather[name].shape[1:])
    layout = {"shards": chunks} if encoding.get("shards") else {}
    weather.to_zarr(
        path, zarr_format=version, encoding={name: {**encoding, "chunks": chunks, **layout}}
    )
    (path / name / ("1.0.0" if version == 2 else "c/1/0/0")).unlink()
    return path


@pytest.mark.parametrize(
    ("version", "encoding"),
    [
        (3, PACKED),
        (3, {**PACKED, "add_offset": 0}),
        (3, {**PACKED, "shards": True}),
        (3, {"fill_value": 0.0}),
        (2, {"_FillValue": None}),
    ],
)
def test_an_absent_chunk_never_reads_as_a_constant(weather, tmp_path, version, encoding):
    path = without_a_chunk(weather, tmp_path / "a.zarr", version, WIND, encoding)
    with stand_in(tmp_path) as server:
        for source in (path, f"{server.url}/a.zarr"):
            wind = open_weather(source)[WIND]
            np.testing.assert_allclose(wind[0], weather[WIND][0], atol=0.006)
            with pytest.raises(GraphCastError, match=f"the chunk {WIND}/.* is absent"):
                wind[1].load()


@pytest.mark.parametrize(
    ("version", "name", "encoding", "value"),
    [
        (2, WIND, PACKED, np.nan),
        (3, WIND, {"fill_value": np.nan}, np.nan),
        (3, RAIN, {"fill_value": 0.0}, 0),
    ],
)
def test_an_absent_chunk_may_mean_missing_or_dry(weather, tmp_path, version, name, encoding, value):
    path = without_a_chunk(weather, tmp_path / "a.zarr", version, name, encoding)
    np.testing.assert_array_equal(open_weather(path)[name][1], value)
