"""Sensor placement: the sites whose readings leave the least expected error in a signal."""

from corrkernel._place.forecast import Forecast
from corrkernel._place.search import MOST_SENSORS, Rules, Search

__all__ = ["MOST_SENSORS", "Forecast", "Rules", "Search"]
