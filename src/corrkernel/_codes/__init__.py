"""Sparse codes: a signal as a few kernels, within a guaranteed maximum error.

A `recipe` cuts the domain into tiles and gives each its atoms. The `encoder` has one of the
pursuits choose among them, rounds the fit to whole numbers in a `frame`, and adds corrections
where the `output` would still break the bound. `budget` searches for the bound that a number of
terms allows, `codec` decodes, and `packing` turns codes into bytes.

All but `encoder` and `budget` are format 1 of the code file, which must decode alike for ever.
"""
