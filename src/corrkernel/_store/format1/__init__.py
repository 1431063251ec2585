"""Format 1 of the code file, which must decode alike for ever.

Nothing here imports the live kernel: `kernel` has its own copy of the formulas, and reads a model
as plain `arrays`. A `recipe` cuts the domain into tiles and gives each its atoms. A `frame` turns
whole numbers into a sum of atoms, `output` brings that to the user's units, `codec` puts these
steps together, and `packing` turns codes into bytes and back.

`model` upgrades model files of format 1 as they are read.
"""
