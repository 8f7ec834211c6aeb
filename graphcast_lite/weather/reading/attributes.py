"""What the attributes of a NetCDF or Zarr variable say that it is."""

import re
from collections.abc import Mapping
from typing import Any

from graphcast_lite.weather.facts import Facts
from graphcast_lite.weather.reading.pieces import Field

Attributes = Mapping[Any, Any]

WGRIB2_LEVEL = re.compile(r"(HGT|TMP|UGRD|VGRD|VVEL|DZDT|SPFH|RH)_(\d+)mb")
_STEP_TYPES = {"accum": "sum", "max": "maximum", "min": "minimum"}


def field_of(
    name: str, attrs: Attributes, file_attrs: Attributes, height: float | None, several: bool
) -> Field:
    """What the attributes say of a variable, at one height of `several` or at its only one."""
    name = stated[1] if (stated := WGRIB2_LEVEL.fullmatch(name)) else name
    if re.fullmatch(r"var\d+", name) and "table" in attrs:  # CDO's name for a GRIB 1 code
        name = f"{name}.{attrs['table']}"
    long_name, standard_name = (str(attrs.get(k, "")) for k in ("long_name", "standard_name"))
    return Field(
        name,
        _facts(name, attrs, file_attrs),
        long_name,
        standard_name,
        0.0 if attrs.get("GRIB_typeOfLevel") == "surface" else height,
        "heightAboveGround" if several else "",
    )


def _facts(name: str, attrs: Attributes, file_attrs: Attributes) -> Facts:
    """CF's attributes, and else those of cfgrib, NCEP and CMIP."""
    facts = Facts.of(attrs, name)
    if ensemble := {"em": "mean", "es": "spread"}.get(str(attrs.get("GRIB_dataType"))):
        facts = facts._replace(ensemble=ensemble)
    if facts.statistic != "instant" or "time: point" in str(attrs.get("cell_methods")):
        return facts
    about = " ".join(str(attrs.get(key, "")) for key in ("long_name", "dataset", "GRIB_stepType"))
    if (
        re.search(r"(daily|monthly) (mean|average)|mean daily|\bavg\w*$", about.lower())
        or str(attrs.get("statistic")).endswith("Mean")
        or str(file_attrs.get("frequency")) in ("day", "mon")
    ):
        return facts._replace(statistic="mean")
    return facts._replace(statistic=_STEP_TYPES.get(str(attrs.get("GRIB_stepType")), "instant"))
