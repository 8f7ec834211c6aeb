import eccodes
import numpy as np
import pandas as pd
import pytest

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import open_forecast
from graphcast_lite.weather.forecasts import LEAD
from graphcast_lite.weather.selection import Selection
from graphcast_lite.weather.writing import check_writable, grib_file, grib_keys
from tests.weather.made_forecasts import made_forecast, write

# What ecCodes' own tables call each: short name, kind of level, units.
EXPECTED = {
    "temperature": ("t", "isobaricInhPa", "K"),
    "specific_humidity": ("q", "isobaricInhPa", "kg kg**-1"),
    "u_component_of_wind": ("u", "isobaricInhPa", "m s**-1"),
    "v_component_of_wind": ("v", "isobaricInhPa", "m s**-1"),
    "vertical_velocity": ("w", "isobaricInhPa", "Pa s**-1"),
    "vorticity": ("vo", "isobaricInhPa", "s**-1"),
    "divergence": ("d", "isobaricInhPa", "s**-1"),
    "geopotential": ("z", "isobaricInhPa", "m**2 s**-2"),
    "geopotential_height": ("gh", "isobaricInhPa", "gpm"),
    "relative_humidity": ("r", "isobaricInhPa", "%"),
    "dewpoint_temperature": ("dpt", "isobaricInhPa", "K"),
    "wind_direction": ("wdir", "isobaricInhPa", "Degree true"),
    "wind_speed": ("ws", "isobaricInhPa", "m s**-1"),
    "2m_relative_humidity": ("2r", "heightAboveGround", "%"),
    "10m_wind_direction": ("10wdir", "heightAboveGround", "Degree true"),
    "10m_wind_speed": ("10si", "heightAboveGround", "m s**-1"),
    "2m_temperature": ("2t", "heightAboveGround", "K"),
    "2m_dewpoint_temperature": ("2d", "heightAboveGround", "K"),
    "10m_u_component_of_wind": ("10u", "heightAboveGround", "m s**-1"),
    "10m_v_component_of_wind": ("10v", "heightAboveGround", "m s**-1"),
    "mean_sea_level_pressure": ("msl", "meanSea", "Pa"),
    "surface_pressure": ("sp", "surface", "Pa"),
    "skin_temperature": ("skt", "surface", "K"),
    "sea_surface_temperature": ("sst", "surface", "K"),
    "total_precipitation_6hr": ("tp", "surface", "kg m**-2"),
}
NAMES = {short: name for name, (short, *_) in EXPECTED.items()}


def messages(path, *keys):
    with path.open("rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            eccodes.codes_set(message, "missingValue", -1)
            yield {key: eccodes.codes_get_array(message, key) for key in keys}
            eccodes.codes_release(message)


def test_eccodes_names_every_parameter(tmp_path):
    assert set(grib_keys.PARAMETERS) <= set(EXPECTED)
    upper_air = {name: 1 for name, (_, kind, _) in EXPECTED.items() if kind == "isobaricInhPa"}
    surface = {name: 1 for name in EXPECTED if name not in upper_air}
    forecast = made_forecast(1, 1, surface=surface, upper_air=upper_air, level=[500])
    found = messages(write(forecast, tmp_path / "a.grib2"), "shortName", "typeOfLevel", "units")
    described = [tuple(value[0] for value in message.values()) for message in found]
    assert described == [EXPECTED[name] for name in forecast]


@pytest.mark.parametrize(("members", "region"), [(None, None), ([0, 5], "-30,60,-60,30")])
def test_every_value_is_at_its_place_and_time(tmp_path, members, region):
    forecast = Selection.parse(region=region).apply(made_forecast(2, 2, members, level=[1, 850]))
    forecast["2m_temperature"][..., 0, 1, 2] = np.nan  # only in every other message
    forecast["total_precipitation_6hr"][..., 0, :, :] = 0  # constant, and then not
    keys = ["shortName", "level", "dataDate", "hour", "startStep", "endStep", "validityDate"]
    keys += ["validityTime", "latitudes", "longitudes", "values", *(["number"] if members else [])]
    seen = 0
    for message in messages(write(forecast, tmp_path / "a.grib2"), *keys):
        at = {key: value[0] for key, value in message.items()}
        start = pd.Timestamp(f"{at['dataDate']}T{at['hour']:02d}")
        field = forecast[NAMES[at["shortName"]]]
        field = field.sel({"time": start, LEAD: pd.Timedelta(hours=at["endStep"])})
        field = field.sel({dim: at[dim] for dim in ("level", "number") if dim in field.dims})
        rain = at["shortName"] == "tp"
        assert at["endStep"] - at["startStep"] == (6 if rain else 0)
        assert field.valid_time == pd.Timestamp(f"{at['validityDate']}T{at['validityTime']:04d}")
        points = field.assign_coords(longitude=field.longitude % 360).to_series().fillna(-1)
        expected = points.loc[
            list(zip(message["latitudes"], message["longitudes"] % 360, strict=True))
        ]
        np.testing.assert_allclose(message["values"], expected * (1000 if rain else 1), rtol=1e-5)
        seen += message["values"].size
    assert seen == sum(field.size for field in forecast.values())


@pytest.mark.parametrize(
    ("variables", "grid", "message"),
    [
        (["temperature", "pollen"], {}, "no GRIB 2 parameter for pollen"),
        (["temperature"], {"latitude": [0, 10, 30]}, "evenly spaced"),
        (["temperature"], {"dims": ["time", "site"]}, "no place for `site`"),
        (["temperature"], {"members": range(300)}, "members from 0 to 253"),
    ],
)
def test_refusals_come_up_front(variables, grid, message):
    check_writable("a.nc", variables, **grid)
    with pytest.raises(GraphCastError, match=message):
        check_writable("a.grib2", variables, **grid)


def test_steps_shorter_than_the_precipitation_window(tmp_path):
    forecast = made_forecast(1, 3, surface={"total_precipitation_6hr": 1}, upper_air={})
    forecast = forecast.assign_coords({LEAD: forecast[LEAD] / 2})
    path = write(forecast, tmp_path / "a.grib2")
    found = messages(path, "forecastTime", "lengthOfTimeRange", "validityTime")
    assert [[value[0] for value in message.values()] for message in found] == [
        [-3, 6, 2100],
        [0, 6, 0],
        [3, 6, 300],
    ]


def test_precipitation_since_the_start_has_that_window(tmp_path):
    forecast = made_forecast(1, 2, surface={"total_precipitation_since_start": 0.01}, upper_air={})
    found = list(messages(write(forecast, tmp_path / "a.grib2"), "stepRange", "average"))
    assert [message["stepRange"][0] for message in found] == ["0-6", "0-12"]
    assert found[0]["average"][0] == pytest.approx(10, rel=0.05)


def test_the_credit_is_in_every_message_and_changes_no_value(tmp_path):
    forecast, credit = made_forecast(1, 1), "Data: Météo-Exemple, CC BY 4.0"
    plain = write(forecast, tmp_path / "a.grib2")
    credited = write(forecast.assign_attrs(license=credit), tmp_path / "b.grib2")
    assert credited.read_bytes().count(credit.encode()) == 7
    assert open_forecast(credited).attrs["license"] == credit
    keys = ("shortName", "level", "stepRange", "values")
    np.testing.assert_equal(list(messages(credited, *keys)), list(messages(plain, *keys)))


def test_a_full_disk_leaves_whole_steps(tmp_path, monkeypatch):
    encode, left = grib_file._Message.encode, iter(range(10))  # a step of 7 maps, and 3 more

    def until_full(*arguments):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")
        return encode(*arguments)

    monkeypatch.setattr(grib_file._Message, "encode", until_full)
    with pytest.raises(GraphCastError, match=r"No space left on device.*\n1 of 2 steps"):
        write(made_forecast(1, 2), tmp_path / "a.grib2")
    assert len(list(messages(tmp_path / "a.grib2.unfinished", "shortName"))) == 7
