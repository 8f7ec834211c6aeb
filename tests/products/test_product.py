import tracemalloc
from itertools import islice

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.products import Product, Request, extract
from graphcast_lite.products.derived import DERIVED
from graphcast_lite.products.extraction import stored_steps
from graphcast_lite.weather.forecasts import as_forecast
from graphcast_lite.weather.grid import Grid
from tests.products.made_ensemble import STEP, made

OURS = {"graphcast_lite_version": "0.2.0", "ensemble": "noise"}
SITES = {"007": (59.9, 10.7), "NA": (-18.1, 179.9), "pole": (90, 0)}


@pytest.fixture(scope="module")
def forecast():
    return made(["2024-01-10T00", "2024-01-10T06", "2024-01-11T00"], members=2, attrs=OURS)


@pytest.mark.parametrize(
    "options",
    [
        {"sites": SITES, "variables": "tp,ws10,wind_direction,rh", "levels": 850},
        {"region": "0,90,-60,60", "variables": "gh,total_precipitation_since_start", "daily": True},
    ],
)
def test_a_streamed_forecast_gives_what_a_stored_one_does(parity_model, parity_weather, options):
    streamed = parity_model.forecast(parity_weather, "48h", **options)
    stored = extract(parity_model.forecast(parity_weather, "48h"), **options)
    xr.testing.assert_identical(streamed, stored)


@pytest.mark.parametrize(
    ("options", "left"), [({}, 3), ({"daily": True}, 3), ({"daily": True, "quantiles": 0.5}, 4)]
)
def test_a_stopped_table_resumes_to_the_same_bytes(forecast, tmp_path, options, left):
    product = Product(Request.parse("t2m,tp", sites=SITES, **options), forecast)
    product.write(lambda done: stored_steps(product, done), tmp_path / "whole.csv")

    def stopping(done):
        yield from islice(stored_steps(product, done), 3 * 8 + 5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        product.write(stopping, tmp_path / "a.csv")
    moved = Product(Request.parse("t2m,tp", sites=SITES | {"007": (59, 10)}, **options), forecast)
    with pytest.raises(GraphCastError, match="sites"):
        moved.write(lambda done: stored_steps(moved, done), tmp_path / "a.csv", resume=True)

    def rest(done):
        assert len(done) == 6 - left
        return stored_steps(product, done)

    product.write(rest, tmp_path / "a.csv", resume=True)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_start_that_never_comes_is_left_out(forecast, tmp_path):
    product = Product(Request.parse("t2m", sites=SITES, daily=True, summary=True), forecast)
    steps = [step for step in stored_steps(product) if step.start != 1]
    expected = product.collect(stored_steps(product)).isel(time=[0, 2])
    xr.testing.assert_identical(product.collect(steps), expected)
    product.write(lambda done: steps, tmp_path / "a.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc"), expected)


@pytest.mark.parametrize(
    "options", [{"variables": ["z", "tp", *DERIVED]}, {"variables": "t2m,t", "quantiles": 0.1}]
)
def test_a_file_of_products_is_a_forecast_like_any_other(forecast, tmp_path, options):
    extract(forecast, tmp_path / "a.nc", **options)
    expected = extract(extract(forecast, **options), sites=SITES)
    assert list(expected) == list(extract(forecast, **options))
    xr.testing.assert_allclose(extract(tmp_path / "a.nc", sites=SITES), expected)


def test_the_command_writes_daily_probabilities(forecast, tmp_path, command):
    forecast.to_netcdf(tmp_path / "f.nc")
    options = ["--variables", "tp", "--daily", "--timezone", "Asia/Dhaka", "--quantiles", "0.1,0.9"]
    options += ["--threshold", "tp>20mm", "--threshold", "t2m<15degC"]
    assert command("extract", tmp_path / "f.nc", "-o", tmp_path / "a.zarr", *options)[0] == 0
    keywords = {"daily": True, "timezone": "Asia/Dhaka", "threshold": ["tp>20mm", "t2m<15degC"]}
    expected = extract(forecast, variables="tp", quantiles=[0.1, 0.9], **keywords)
    xr.testing.assert_equal(xr.open_dataset(tmp_path / "a.zarr", engine="zarr").load(), expected)
    status, printed = command("extract", tmp_path / "f.nc", "-o", tmp_path / "a.grib2", *options)
    assert status == 1 and "GRIB" in printed


def test_planning_a_large_product_copies_no_field():
    grid = Grid.from_resolution(1)
    whole = as_forecast(
        {"temperature": np.broadcast_to(np.float32("nan"), (5, 1, 20, 3, *grid.shape))},
        starts=np.datetime64("2024-01-01"),
        leads=STEP * np.arange(1, 21),
        level=[250, 500, 850],
        time_step=STEP,
        members=np.arange(5),
        attrs={},
        **grid._asdict(),
    )
    tracemalloc.start()
    Product(Request.parse(levels="250,850", region="-80,80,-170,170", threshold="t>0degC"), whole)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < whole.temperature.nbytes / 50
