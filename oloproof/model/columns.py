"""The names of the columns of score files and label sheets."""

import re
import unicodedata
from collections.abc import Sequence

DIGEST_COLUMNS = ("input_digest", "reference_digest")
"""The digests of a case's question and of its answer key, which show that it was edited under one id."""
DIGEST_LENGTH = 8
"""The number of hexadecimal digits that are stored of each."""
SCORE_FILE_COLUMNS = (
    *("case_id", "criterion", "score", "passed", "score_min", "score_max", "judge", "judge_version"),
    *("trial", "group", "amount", "unit"),
    *DIGEST_COLUMNS,
)
DETAIL_COLUMNS = ("predicted", "longer")
"""What an export adds to a row: a classifier's prediction, and which answer of a pairwise judgment is longer."""
SLICE_PREFIX = "slice_"
"""The prefix of the name of each slice's column."""
LABEL_SHEET_COLUMNS = ("run_id", "criterion", "case_id", "trial", "score", "passed", "winner", "labelled_by", "draw")
TOOLS = (
    "deepeval",
    "promptfoo",
    "inspect",
    "lm-eval",
    "braintrust",
    "junit",
    "swebench",
    "harbor",
    "tau-bench",
    "helm",
    "alpaca-eval",
)
TABLES = ("table", "ragas", "mlflow", "pydantic-evals", "azure", "phoenix", "langsmith")
"""The values of `--from` that read a table: `table` itself, and each tool that has a preset."""


def to_slice_column(name: str) -> str:
    """Return the column of the slice `name`: the prefix, then the name in lower case with `_` for white space."""
    return SLICE_PREFIX + re.sub(r"\s+", "_", unicodedata.normalize("NFC", name).strip()).lower()


def get_stored_names(columns: Sequence[str]) -> dict[str, str]:
    """Return the name that each slice among a run's `columns` has in its Parquet files, which is its position."""
    slice_columns = (name for name in columns if name.startswith(SLICE_PREFIX))
    return {name: f"{SLICE_PREFIX}{position}" for position, name in enumerate(slice_columns, 1)}
