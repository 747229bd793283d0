"""One importer for each input format, and the functions that turn a path or a frame into runs."""
