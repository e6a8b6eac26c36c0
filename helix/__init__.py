"""Gradient-free minimisation on products of hyperbolic and flat spaces."""

from helix.api import distance, minimise
from helix.model import Result, Settings, Space

__all__ = ["Result", "Settings", "Space", "distance", "minimise"]
