import json
import threading

import pytest
import xarray as xr

from graphcast_lite.weather import open_weather
from graphcast_lite.weather.writing import buffering
from tests.weather.made_forecasts import STEP, made_forecast, pieces_of, write


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{}, {"members": [0, 1], "source_steps": [STEP, STEP]}])
def test_a_cf_checker_finds_only_what_the_manual_explains(tmp_path, options):
    runner = pytest.importorskip("compliance_checker.runner")
    path, report = write(made_forecast(**options), tmp_path / "a.nc"), tmp_path / "report.json"
    # With no `standard_name_vocabulary` in the file, it uses its own table and downloads nothing.
    runner.CheckSuite.load_all_available_checkers()
    _, crashed = runner.ComplianceChecker.run_checker(
        str(path), ["cf:1.10"], 0, "strict", output_filename=str(report), output_format="json"
    )
    results = json.loads(report.read_text())["cf:1.10"]["all_priorities"]
    assert not crashed
    assert len(results) > 10
    explained = (
        "should begin with a letter",
        "recommended order",
        "found: 'forecast_reference_time'",
    )
    remarks = [remark for result in results for remark in result["msgs"]]
    assert [remark for remark in remarks if not any(part in remark for part in explained)] == []


def test_netcdf_input_is_read_while_output_is_written(tmp_path, parity, monkeypatch):
    monkeypatch.setattr(buffering, "BATCH_BYTES", 1)
    forecast, weather = made_forecast(4, 10), open_weather(parity / "input.nc")
    expected = weather.temperature[0].values

    def pieces():
        for piece in pieces_of(forecast):
            yield piece
            assert threading.active_count() > 1
            assert (weather.temperature[0].values == expected).all()

    xr.testing.assert_equal(xr.load_dataset(write(forecast, tmp_path / "a.nc", pieces())), forecast)
