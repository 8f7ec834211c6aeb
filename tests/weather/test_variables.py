import pytest

from graphcast_lite.weather import canonical_name, cf_attributes, is_non_negative, open_weather
from graphcast_lite.weather.variables import GRAVITY, TABLE
from tests.weather.made_weather import times, weather


def test_names_match_in_any_case_and_unknown_ones_stay():
    names = ["T2M", "z", "Geopotential", "10U", "Dust"]
    expected = ["2m_temperature", "geopotential", "geopotential", "10m_u_component_of_wind", "Dust"]
    assert [canonical_name(name) for name in names] == expected
    assert cf_attributes("Dust") == {}
    assert is_non_negative("total_precipitation_24hr")
    assert not is_non_negative("temperature")


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_every_alias_leads_to_its_row(row):
    one = weather("t" if row.kind == "levels" else "x", time=times(1)).to_dataarray()[0] * 0 + 1
    one = one.drop_vars("variable").assign_attrs(units=row.units, time_window="1h")
    for alias in (row.name, *row.aliases.split()):
        assert (open_weather(one.rename(alias), check=False)[row.name] == 1).all()


HEIGHTS = "gh hgt zg hgtprs Geopotential_height_isobaric orog orography zs HGT_surface hgtsfc"


@pytest.mark.parametrize("alias", [*HEIGHTS.split(), "Geopotential_height_surface"])
def test_a_height_without_units_is_in_metres(alias):
    aloft = canonical_name(alias) == "geopotential"
    data = weather("t" if aloft else "x").to_dataarray()[0].drop_vars("variable") * 0 + 5000
    (read,) = open_weather(data.rename(alias)).values()
    assert float(read.mean()) == pytest.approx(5000 * GRAVITY)
