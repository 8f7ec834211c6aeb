"""The variables that we know by name. Any other variable passes through unchanged."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

GRAVITY = 9.80665  # m/s2, the constant that defines a geopotential metre


@dataclass(frozen=True)
class Variable:
    """One row of the table."""

    name: str
    kind: Literal["levels", "surface", "static"]
    units: str
    limits: tuple[float, float]  # wide of every record: they catch wrong units, not rare weather
    aliases: str  # lower case, from ECMWF, NCEP, CMIP, MERRA-2, CDO, wgrib2 and THREDDS
    standard_name: str = ""
    height: float | None = None  # metres above the ground
    non_negative: bool = False


# Where rows share an alias, the first whose kind and units fit the data wins.
# fmt: off
TABLE = (
    Variable("temperature", "levels", "K", (120, 380),
             "t ta air tmp temp tmpprs temperature_isobaric var130.128", "air_temperature"),
    Variable("geopotential", "levels", "m2 s-2", (-15_000, 1e6),
             "z gh hgt zg hgtprs geopotential_height geopotential_height_isobaric "
             "var129.128 edge_heights mid_layer_heights", "geopotential"),
    Variable("u_component_of_wind", "levels", "m s-1", (-300, 300),
             "u ua uwnd ugrd ugrdprs u-component_of_wind_isobaric var131.128",
             "eastward_wind"),
    Variable("v_component_of_wind", "levels", "m s-1", (-300, 300),
             "v va vwnd vgrd vgrdprs v-component_of_wind_isobaric var132.128",
             "northward_wind"),
    Variable("vertical_velocity", "levels", "Pa s-1", (-150, 150),
             "w wap omega vvel vvelprs vertical_velocity_pressure_isobaric var135.128",
             "lagrangian_tendency_of_air_pressure"),
    Variable("upward_air_velocity", "levels", "m s-1", (-80, 80),
             "wz wa dzdt w vertical_velocity", "upward_air_velocity"),
    Variable("specific_humidity", "levels", "kg kg-1", (-0.01, 0.1),
             "q hus shum spfh qv spfhprs specific_humidity_isobaric var133.128",
             "specific_humidity"),
    Variable("relative_humidity", "levels", "%", (-50, 250),
             "r rh hur rhum rhprs relative_humidity_isobaric", "relative_humidity"),
    Variable("vorticity", "levels", "s-1", (-0.05, 0.05),
             "vo relative_vorticity", "atmosphere_relative_vorticity"),
    Variable("2m_temperature", "surface", "K", (150, 360),
             "t2m 2t tas t2 tmp2m tmp_2maboveground var_2t var167.128",
             "air_temperature", height=2),
    Variable("2m_dewpoint_temperature", "surface", "K", (130, 330),
             "d2m 2d tdps dpt2m dpt_2maboveground", "dew_point_temperature", height=2),
    Variable("10m_u_component_of_wind", "surface", "m s-1", (-150, 150),
             "u10 10u uas u10m ugrd10m ugrd_10maboveground var_10u var165.128",
             "eastward_wind", height=10),
    Variable("10m_v_component_of_wind", "surface", "m s-1", (-150, 150),
             "v10 10v vas v10m vgrd10m vgrd_10maboveground var_10v var166.128",
             "northward_wind", height=10),
    Variable("mean_sea_level_pressure", "surface", "Pa", (80_000, 115_000),
             "msl mslp slp psl prmsl prmslmsl prmsl_meansealevel pressure_reduced_to_msl_msl "
             "pmsl var151.128", "air_pressure_at_mean_sea_level"),
    Variable("surface_pressure", "surface", "Pa", (25_000, 115_000),
             "sp ps pressfc pres_surface pressure_surface", "surface_air_pressure"),
    Variable("sea_surface_temperature", "surface", "K", (250, 325),
             "sst tos", "sea_surface_temperature"),
    Variable("total_column_water_vapour", "surface", "kg m-2", (-10, 200),
             "tcwv prw", "atmosphere_mass_content_of_water_vapor", non_negative=True),
    Variable("total_precipitation_6hr", "surface", "m", (-0.02, 2),
             "tp6 tp06 tp6h tp_6h", "lwe_thickness_of_precipitation_amount", non_negative=True),
    Variable("total_precipitation", "surface", "m", (-0.02, 2),
             "tp apcp apcpsfc apcp_surface var228.128",
             "lwe_thickness_of_precipitation_amount", non_negative=True),
    Variable("toa_incident_solar_radiation", "surface", "J m-2", (-1000, 2e8), "tisr"),
    Variable("geopotential_at_surface", "static", "m2 s-2", (-12_000, 90_000),
             "orog orography z gh hgt zs phis hgtsfc hgt_surface geopotential_height_surface "
             "surface_altitude var129.128", "surface_geopotential"),
    Variable("land_sea_mask", "static", "1", (-0.2, 1.2),
             "lsm land sftlf landsfc land_surface land_binary_mask var172.128 "
             "land_cover_0__sea_1__land_surface", "land_area_fraction"),
)
# fmt: on

# These are heights even in a file that gives no units.
HEIGHTS = {"gh", "hgt", "zg", "orog", "geopotential_height", "surface_altitude"}
HEIGHTS |= {"edge_heights", "mid_layer_heights", "hgtprs", "geopotential_height_isobaric"}
HEIGHTS |= {"orography", "zs", "hgtsfc", "hgt_surface", "geopotential_height_surface"}

# ERA5's other invariant fields, which keep their names but lose their time axis.
_INVARIANTS = frozenset(
    {"anor", "cvh", "cvl", "isor", "sdfor", "sdor", "slor", "slt", "tvh", "tvl"}
)

VARIABLES = {variable.name: variable for variable in TABLE}

_BY_NAME: dict[str, list[Variable]] = {variable.name: [variable] for variable in TABLE}
for _variable in TABLE:
    for _alias in _variable.aliases.split():
        _BY_NAME.setdefault(_alias, []).append(_variable)


def rows_named(name: str) -> list[Variable]:
    """Every row that `name` may stand for, the likeliest first."""
    key = name.lower().replace(" ", "_").replace("_height_above_ground", "_isobaric")  # THREDDS
    return _BY_NAME.get(key, [])


def canonical_name(name: str) -> str:
    """Our name for an alias in any letter case. An unknown name is returned as it is."""
    rows = rows_named(name)
    return rows[0].name if rows else name


def cf_attributes(name: str) -> dict[str, str]:
    """The CF attributes of one of our variables, or none for an unknown name."""
    if name not in VARIABLES:
        return {}
    row = VARIABLES[name]
    attributes = {"units": row.units, "long_name": name.replace("_", " ").capitalize()}
    return attributes | ({"standard_name": row.standard_name} if row.standard_name else {})


def is_static(name: str) -> bool:
    """Whether a variable never changes, whatever time axis it was saved with."""
    return name in _INVARIANTS or (name in VARIABLES and VARIABLES[name].kind == "static")


def is_non_negative(name: str) -> bool:
    """Whether values below zero are meaningless, as for precipitation over any window."""
    known = name in VARIABLES and VARIABLES[name].non_negative
    return known or name.startswith("total_precipitation_")


def accumulation_window(name: str) -> np.timedelta64 | None:
    """The period of a total such as `total_precipitation_6hr`; None for any other name."""
    match = re.fullmatch(r"total_precipitation_(\d+)hr", name)
    return np.timedelta64(int(match[1]), "h").astype("m8[ns]") if match else None
