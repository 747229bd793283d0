"""Tables of results: a row for each case or trial, and a column for each metric."""

from oloproof.importers.table.reader import read_table, suggest_flags

__all__ = ["read_table", "suggest_flags"]
