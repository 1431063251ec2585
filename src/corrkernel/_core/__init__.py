"""The maths, on plain arrays of shape (signals, sites)."""
