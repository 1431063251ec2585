"""Sparse codes: a signal as a few kernels, within a guaranteed maximum error.

`live_model` reads a fitted model as the plain numbers that codes depend on. The `encoder` has one
of the pursuits choose atoms inside the `tube`, rounds their sum to whole numbers, and adds
corrections where the bound would still break. `budget` searches for the bound that a number of
terms allows. The decoder, which the encoder also runs, is in `_store.format1`.

`compact` is the encoder of the other kind of code, which aims at few bytes: see `_store.format2`.
"""
