"""Labelled data, file formats, and the model and code files."""
