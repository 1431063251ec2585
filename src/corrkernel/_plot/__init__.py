"""Pictures from plain arrays. Importing this package loads Matplotlib."""
