"""Blocks of signals on threads or on Dask. No other package knows Dask."""
