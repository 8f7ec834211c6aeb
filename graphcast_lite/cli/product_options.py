"""The options that turn a forecast into sites, daily values and ensemble statistics."""

from pathlib import Path
from typing import Annotated

from typer import Option

Variables = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="Only these, stored or derived, such as t2m,10m_wind_speed,relative_humidity.",
    ),
]
Sites = Annotated[
    Path | None,
    Option(
        metavar="SITES.csv",
        help="Values at the places in this table of name, latitude and longitude.",
    ),
]
Daily = Annotated[bool, Option("--daily", help="Totals, means, minima and maxima over whole days.")]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="Whose days, such as Europe/Oslo. The default is UTC.")
]
Summary = Annotated[
    bool, Option("--summary", help="An ensemble's mean and spread, in place of its members.")
]
Quantiles = Annotated[
    str | None,
    Option(metavar="Q,Q...", help="Mean, spread and these quantiles, such as 0.1,0.5,0.9."),
]
Threshold = Annotated[
    list[str] | None,
    Option(metavar="EVENT", help='An event such as "t2m>30degC", for its probability. Repeatable.'),
]
