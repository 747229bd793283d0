"""Immutable files on disk, and DuckDB views over them."""
