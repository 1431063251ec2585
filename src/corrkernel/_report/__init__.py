"""The HTML report: one page that needs nothing else, not even a network."""
