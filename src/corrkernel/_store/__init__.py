"""Model and code files, with a frozen reader for each released format."""
