"""Writing forecasts, and keeping every output from harming what is already on disk."""

from graphcast_lite.weather.writing.fingerprints import fingerprint
from graphcast_lite.weather.writing.formats import check_writable
from graphcast_lite.weather.writing.paths import check_output, output_file
from graphcast_lite.weather.writing.stream import write_forecast
from graphcast_lite.weather.writing.table_metadata import write_table_metadata

__all__ = [
    "check_output",
    "check_writable",
    "fingerprint",
    "output_file",
    "write_forecast",
    "write_table_metadata",
]
