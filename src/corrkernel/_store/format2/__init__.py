"""Compact codes, which are format 2 of the code file.

Each site is predicted from the values already decoded. The surprise is rounded to a whole number
of steps of 2ε, its *level*, and the level is range-coded under the probabilities that the model
gives it.

`factor` orders a tile's sites and finds the weights of the predictions. `waves` predicts and
rounds, for the encoder and the decoder alike, with probabilities from `laws`. `stream` holds a
group of signals on one tile as bytes, and `codec` joins the streams of all groups and tiles.

One differing bit in a probability derails a range decoder. So everything here follows the rules
of `arithmetic`, and every constant is part of the format.
"""
