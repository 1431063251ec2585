"""Learn a correlation kernel from an archive of aligned signals."""
