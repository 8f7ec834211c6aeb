"""What people take from a forecast: sites, derived variables, daily values, probabilities, tracks.

Each is computed step by step, from a forecast that is being made or one that is on disk.
"""

from graphcast_lite.products.extraction import extract
from graphcast_lite.products.product import Product
from graphcast_lite.products.request import Request
from graphcast_lite.products.site_table import to_table
from graphcast_lite.products.steps import Step

__all__ = ["Product", "Request", "Step", "extract", "to_table"]
