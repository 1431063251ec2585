"""Users' files: a reader and a writer for each format. `formats` chooses among them."""
