"""Sensor placement: the sites whose readings leave the least expected error in a signal."""

from corrkernel._place.forecast import ExpectedErrors
from corrkernel._place.search import MOST_SENSORS, Rules, Search

__all__ = ["MOST_SENSORS", "ExpectedErrors", "Rules", "Search"]
