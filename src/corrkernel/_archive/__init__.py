"""Labelled data as the matrix (signals, sites), and back."""
