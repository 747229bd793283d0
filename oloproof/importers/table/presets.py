"""The columns in which each tool's table has its ids, metrics and errors."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from oloproof.ingest.options import ImportOptions

SEVERITY_SCALE = (0.0, 7.0)
_AZURE_HARMS = "violence|sexual|self_harm|hate_unfairness"


class Preset(NamedTuple):
    """The defaults of the reading options for one tool. In a field pattern, `*` stands for the name of a metric.

    Attributes:
        ids: The fields that may hold the case id. The first that the table has is used.
        inputs: The fields that may hold the input. The first that the table has is used.
        metrics: The patterns of the fields that hold scores or verdicts.
        amounts: The patterns of the fields that are amounts, whatever their names.
        user_fields: The patterns of the user's own fields, which are amounts if they are named like one.
        latency: The field that holds the latency, and its unit.
        errors: The fields that mark a row as errored.
        metadata: The fields whose keys an option may name without the path, as `category` for `metadata.category`.
        verdicts: A regular expression for the fields that are the tool's own verdicts, of which true is better.
        severities: A regular expression for the fields that rate harm on `SEVERITY_SCALE`, of which lower is better.
        row_keys: The keys of a JSON document that may hold its list of rows.
        failures_key: The key of a second list, of cases that errored.
        positional_id: A regular expression for the ids that the tool generates from a case's position.
        has_unnumbered_trials: Whether the tool writes a case several times without numbering the trials.
        has_placeholder_columns: Whether the tool adds empty columns that are named like metrics.
        ignored: A regular expression for the fields that are neither scores nor amounts of the evaluated system.
        is_generic: Whether the table is the user's own, so that only names and values show what a column is.
        signature: A regular expression that recognizes the tool's column names, sorted and joined by newlines.
    """

    ids: tuple[str, ...] = ("case_id", "id")
    inputs: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ("*", "scores.*", "metrics.*")
    amounts: tuple[str, ...] = ()
    user_fields: tuple[str, ...] = ()
    latency: tuple[str, str] | None = None
    errors: tuple[str, ...] = ("error", "error_message", "exception")
    metadata: tuple[str, ...] = ("metadata",)
    verdicts: str = "^$"
    severities: str = "^$"
    row_keys: tuple[str, ...] = ("rows", "results", "cases", "data", "records", "items")
    failures_key: str = ""
    positional_id: str = ""
    has_unnumbered_trials: bool = False
    has_placeholder_columns: bool = False
    ignored: str = "^$"
    is_generic: bool = False
    signature: str = ""


PRESETS = {
    "table": Preset(is_generic=True),
    "mlflow": Preset(
        ids=("tags.case_id", "tags.id"),
        inputs=("request",),
        metrics=("*/value",),
        latency=("execution_duration", "ms"),
        errors=("state",),
        metadata=("tags", "trace_metadata", "request"),
        has_unnumbered_trials=True,
        signature=r"^trace_id$.*/value$|/value$.*^trace_id$",
    ),
    "pydantic-evals": Preset(
        ids=("source_case_name", "name"),
        inputs=("inputs",),
        metrics=("scores.*.value", "assertions.*.value", "labels.*.value"),
        amounts=("metrics.*",),
        latency=("task_duration", "s"),
        metadata=("metadata", "attributes", "inputs"),
        verdicts=r"^assertions\.",
        row_keys=("cases",),
        failures_key="failures",
        positional_id=r"^Case \d+$",
        has_unnumbered_trials=True,
        signature=r"^assertions$.*^task_duration$",
    ),
    "langsmith": Preset(
        ids=("example_id",),
        metrics=("feedback.*",),
        metadata=("metadata", "inputs"),
        latency=("execution_time", "s"),
        has_unnumbered_trials=True,
        has_placeholder_columns=True,
        signature=r"^example_id$.*^feedback\.",
    ),
    "azure": Preset(
        ids=("inputs.case_id", "inputs.id"),
        inputs=("inputs.query", "inputs.question", "inputs.conversation"),
        metrics=("outputs.*.*_result", "outputs.*.*"),
        user_fields=("inputs.*", "outputs.*"),
        row_keys=("rows",),
        metadata=("inputs", "inputs.metadata"),
        verdicts=r"_(result|passed)$",
        severities=rf"\.({_AZURE_HARMS})_score$",
        # The built-in judges repeat each score under an older name or as a word, and describe their own calls.
        ignored=(
            rf"^outputs\.[^.]+\.(gpt_\w+|{_AZURE_HARMS}|\w+_(prompt|completion|total)_tokens"
            r"|\w+_(threshold|reason|status|properties|details|model|sample_input|sample_output))$"
        ),
        has_unnumbered_trials=True,
        signature=r"^inputs\..*^outputs\.\w+\.\w",
    ),
    "phoenix": Preset(
        inputs=("input",),
        metrics=("*_score.score",),
        user_fields=("*",),
        ignored=r"_execution_details$",
        has_unnumbered_trials=True,
        signature=r"_execution_details$",
    ),
    "ragas": Preset(
        inputs=("user_input",),
        metrics=("*",),
        ignored=r"^(user_input|response|reference|rubrics|(retrieved|reference)_context(s|_ids))$",
        has_unnumbered_trials=True,
        signature=r"^user_input$",
    ),
}


def get_preset(options: ImportOptions) -> Preset:
    return PRESETS[options.from_tool or "table"]


def detect_preset(columns: Iterable[str]) -> str:
    """Return the name of the tool that writes a table with `columns`, or else "table"."""
    joined_names = "\n".join(sorted(columns))
    for tool, preset in PRESETS.items():
        if preset.signature and re.search(preset.signature, joined_names, re.MULTILINE | re.DOTALL):
            return tool
    return "table"
