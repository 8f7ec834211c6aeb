import base64
import csv
import errno

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import graphcast_lite as gl
from graphcast_lite import plots
from tests.plots.test_maps import words
from tests.verification.cases import MSL, Page, curve, noisy, perfect, shifted, weather


@pytest.fixture
def files(tmp_path):
    truth = weather()
    truth.to_netcdf(tmp_path / "truth.nc")
    forecast = noisy(truth).assign_attrs(training_period="2021-01-01T00:00/2022-01-02T18:00")
    forecast.to_netcdf(tmp_path / "forecast.nc")
    return tmp_path / "forecast.nc", tmp_path / "truth.nc"


def test_the_command_prints_a_table_and_writes_a_tidy_csv(command, files, tmp_path):
    regions = ["--region", "global", "--region", "-30,30,0,90"]
    status, printed = command("evaluate", *files, "-o", tmp_path / "scores.csv", *regions)
    assert status == 0
    scores = gl.evaluate(*files)
    assert f"{curve(scores)[0]:.0f}" in printed
    assert "6h*" in printed
    assert "12h*" not in printed
    rows = pd.read_csv(tmp_path / "scores.csv")
    assert not rows.duplicated(
        ["variable", "level", "region", "source", "lead_hours", "metric"]
    ).any()
    rows = rows.query("level == 850 & region == 'global' & source == 'forecast' & metric == 'mae'")
    assert_allclose(rows.value, curve(scores, "mae", name="temperature")[:, 1], rtol=1e-8)
    assert rows[["lead_hours", "units", "starts", "in_training"]].values.tolist() == [
        [6, "K", 5, 1],
        [12, "K", 5, 0],
        [18, "K", 5, 0],
    ]


def test_nothing_is_overwritten_unasked(command, files, tmp_path):
    for option, path in (("-o", tmp_path / "old.csv"), ("--report", tmp_path / "old.html")):
        path.write_text("mine")
        status, printed = command("evaluate", *files, option, path)
        assert (status, path.read_text()) == (1, "mine")
        assert "--overwrite" in printed
    assert command("evaluate", *files, "-o", files[1], "--overwrite")[0] == 1
    assert command("evaluate", *files, "-o", tmp_path / "old.csv", "--overwrite")[0] == 0


def test_the_report_stands_alone_and_compares_two_forecasts(tmp_path):
    truth = weather()[[MSL]]
    forecast, other = (shifted(perfect(truth), error) for error in (30, 40))
    gl.evaluate(forecast, truth, baseline=other, report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.text.count("30.0-25%") == 3
    assert [cell["class"] for cell in page.all("td")] == [""] * 3
    assert "takes at least 10 starts" in page.text
    links = [tag[key] for _, tag in page.tags for key in ("src", "href") if key in tag]
    assert all(link.startswith("data:") for link in links)
    images = [base64.b64decode(image["src"].split(",")[1]) for image in page.all("img")]
    assert [image[1:4] for image in images] == [b"PNG"] * 2


def test_the_report_of_a_regional_ensemble_with_one_step_and_no_references(tmp_path):
    truth = weather()[[MSL]]
    forecast = noisy(truth, members=3, starts=[6], leads=1)
    forecast = forecast.sel(latitude=slice(30, 70), longitude=slice(100, 160))
    gl.evaluate(forecast, truth.isel(time=[7]), report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "CRPS" in page.text
    assert [image["alt"].split()[0] for image in page.all("img")] == [
        "Scores",
        "Calibration",
        "Maps",
    ]


def test_names_stay_text(tmp_path):
    names = ["<b>x", "=1+1", r"[red]$\oops$"]
    field = weather()[MSL].assign_attrs(units="@<i>$^$")
    truth = field.to_dataset().assign(dict.fromkeys(names, field)).drop_vars(MSL)
    forecast = noisy(truth).assign_attrs(model="<script>alert(1)</script>")
    written = {"output": tmp_path / "scores.csv", "report": tmp_path / "report.html"}
    scores = gl.evaluate(
        forecast, truth, climatology=truth.mean("time", keep_attrs=True), **written
    )

    page = Page(written["report"])
    assert not {"b", "i", "script"} & {tag for tag, _ in page.tags}
    assert all(text in page.text for text in [*names, forecast.model])
    with written["output"].open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["variable"] for row in rows} == {"<b>x", "'=1+1", names[2]}
    assert {row["units"] for row in rows} == {"'@<i>$^$", "1"}
    assert min(float(row["value"]) for row in rows) < 0 < np.nanmax(scores["=1+1"])


def test_a_failed_write_keeps_the_old_scores(tmp_path, monkeypatch):
    def fill_the_disk(rows, file, **options):
        file.write("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    truth, path = weather(), tmp_path / "scores.csv"
    path.write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(gl.GraphCastError, match=r"scores\.csv"):
        gl.evaluate(perfect(truth), truth, output=path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_outputs_carry_the_licences_of_their_inputs(tmp_path):
    truth = weather()[[MSL]].assign_attrs(license="Station archive, CC BY 4.0")
    forecast = noisy(truth).assign_attrs(license="Weights: CC BY 4.0. Data: public domain.")
    scores = gl.evaluate(forecast, truth, output=tmp_path / "a.csv", report=tmp_path / "a.html")
    assert scores.license == f"{forecast.license} {truth.license}."
    assert scores.license in Page(tmp_path / "a.html").text
    (sidecar,) = tmp_path.glob("a.csv*json")
    assert scores.license in sidecar.read_text(encoding="utf-8")
    assert forecast.license in words(plots.weather_map(forecast))
