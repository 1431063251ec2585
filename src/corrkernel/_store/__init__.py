"""Model and code files, with a frozen decoder for each format of codes."""
