"""The limits on input that docs/score-file.md states."""

LINE_BYTES = 1 << 20
ID_BYTES = 1024
NAME_BYTES = 256
LABEL_BYTES = 128
UNIT_BYTES = 64
CRITERIA = 2000
SLICES = 8
SLICE_VALUES = 1000
SLICE_TELLING_CASES = 20
COLUMNS = 1000
ROWS = 200_000_000
TITLE_ROWS = 50
BLANK_LINES = 1_100_000
SCALE_END = 1e15
WORKBOOK_BYTES = 256 << 20
WORKBOOK_CELLS = 5_000_000
XML_DEPTH = 100

HISTORY_RUNS = 50
POLICY_BYTES = 256 << 10
JUDGES_BYTES = 16 << 20
SHEET_BYTES = 64 << 20
YAML_DEPTH = 20
YAML_ALIASED_VALUES = 50_000

EXPANSION_RATIO = 500
EXPANSION_FLOOR = 64 << 20


def get_expansion_limit(compressed_bytes: int) -> int:
    """Return the number of bytes to which an archive of `compressed_bytes` may expand."""
    return max(EXPANSION_FLOOR, EXPANSION_RATIO * compressed_bytes)
