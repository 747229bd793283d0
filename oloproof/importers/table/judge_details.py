"""What the nested results of pydantic-evals, MLflow and Phoenix show about the judge of each metric.

It is extracted from each batch as that is read, so that no rubric or trace is kept.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import polars as pl

from oloproof.importers.table import headers, nested
from oloproof.ingest.judge_versions import digest_parts
from oloproof.ingest.options import ImportOptions
from oloproof.io.cell_parsing import parse_metric_cells

Detail = Literal["judge", "rubric", "direction", "kind"]
"""A `direction` is `minimize` or `maximize`. A `kind` is `code`, `expectation`, `failure` or another word."""
_Fields = dict[str, pl.Series]

_PHOENIX_DETAILS: dict[str, Detail] = {"direction": "direction", "kind": "kind", "metadata.model": "judge"}
_PYDANTIC_RESULTS = ("scores", "assertions", "labels")
_PYDANTIC_CODE_EVALUATORS = ("Equals", "EqualsExpected", "Contains", "IsInstance", "MaxDuration", "HasMatchingSpan")
_SAMPLING_SETTINGS = ("temperature", "top_p", "top_k", "seed", "max_tokens", "thinking")
_CONNECTION_ARGUMENT = re.compile("timeout|retries|concurrency|api_key|base_url|headers")


class Extraction(NamedTuple):
    """The metric `fields` of a batch that are added or corrected, and its `details`, under `format_detail_name`."""

    fields: _Fields
    details: _Fields


class Extractor(NamedTuple):
    """A function from the fields of a batch to their details, with the `columns` and nested `paths` that it reads."""

    extract: Callable[[_Fields, ImportOptions], Extraction]
    columns: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


def format_detail_name(field: str, detail: Detail) -> str:
    return f"__{detail}:{field}"


def get_extractor(options: ImportOptions) -> Extractor:
    return _EXTRACTORS.get(options.from_tool or "", Extractor(lambda *_: Extraction({}, {})))


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list_dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _expand_details(field: str, keys: pl.Series, details_by_key: Mapping[Any, Mapping[Detail, Any]]) -> _Fields:
    """Return a column for each detail of `field` that some row shows, given each row's key in `keys`."""
    cells_by_detail: dict[Detail, dict[Any, str | None]] = defaultdict(dict)
    for key, details in details_by_key.items():
        for detail, value in details.items():
            if value is not None:
                cells_by_detail[detail][key] = nested.format_cell(value)
    return {
        format_detail_name(field, detail): keys.replace_strict(cells, default=None, return_dtype=pl.String)
        for detail, cells in cells_by_detail.items()
    }


def _extract_phoenix(fields: _Fields, _: ImportOptions) -> Extraction:
    details = {
        format_detail_name(f"{column}.score", detail): fields[f"{column}.{path}"]
        for column in fields
        for path, detail in _PHOENIX_DETAILS.items()
        if f"{column}.{path}" in fields
    }
    return Extraction({}, details)


def _extract_pydantic(fields: _Fields, _: ImportOptions) -> Extraction:
    """Describe each result's evaluator, and add an empty field for each evaluator that failed and has no result."""
    details: _Fields = {}
    working_evaluators = set()
    for path, sources in fields.items():
        result_names = (headers.match_pattern(f"{column}.*.source", path) for column in _PYDANTIC_RESULTS)
        if result_name := next(filter(None, result_names), None):
            parent = path.removesuffix(".source")
            versions = fields.get(f"{parent}.evaluator_version", sources.clear(sources.len()))
            keys = sources + "\n" + versions.fill_null("")
            details_by_key = {}
            for key in keys.drop_nulls().unique():
                source_cell, _separator, version = key.partition("\n")
                source = _as_dict(nested.parse_cell(source_cell))
                details_by_key[key] = _describe_evaluator(source, version)
                working_evaluators |= {result_name, str(source.get("name"))}
            details |= _expand_details(f"{parent}.value", keys, details_by_key)

    empty_fields = {}
    if (failures := fields.get("evaluator_failures")) is not None:
        for cell in failures.drop_nulls().unique(maintain_order=True):
            for failure in _list_dicts(nested.parse_cell(cell)):
                evaluator = nested.format_cell(failure.get("name"))
                field = f"assertions.{evaluator}.value"
                if evaluator and evaluator not in working_evaluators and field not in empty_fields:
                    empty_fields[field] = failures.clear(failures.len())
                    details |= _expand_details(field, failures, {cell: {"kind": "failure"}})
    return Extraction(empty_fields, details)


def _describe_evaluator(source: dict[str, Any], version: str) -> dict[Detail, Any]:
    """Return the details of a pydantic-evals evaluator, whose `source` has its class name and its arguments."""
    arguments = source.get("arguments")
    if isinstance(arguments, list):
        # A lone first argument is saved without its name.
        is_rubric = source.get("name") == "LLMJudge" and len(arguments) == 1
        arguments = {"rubric": arguments[0]} if is_rubric else {"arguments": arguments}
    settings = {
        name: value
        for name, value in _as_dict(arguments).items()
        if value is not None and not _CONNECTION_ARGUMENT.search(name)
    }
    model, rubric, threshold = (settings.pop(name, None) for name in ("model", "rubric", "threshold"))
    model_settings = _as_dict(settings.pop("model_settings", None))
    settings |= {name: model_settings[name] for name in _SAMPLING_SETTINGS if name in model_settings}
    if version:
        settings["evaluator_version"] = version
    return {
        "judge": model if isinstance(model, str) else None,
        "rubric": digest_parts(rubric=rubric, threshold=threshold, settings=settings or None),
        "kind": "code" if source.get("name") in _PYDANTIC_CODE_EVALUATORS else "evaluator",
    }


def _extract_mlflow(fields: _Fields, options: ImportOptions) -> Extraction:
    """Describe each assessment's scorer, and correct the `*/value` fields, which show only the last assessment."""
    cells_by_field: dict[str, dict[int, list[str | None]]] = defaultdict(dict)
    details_by_field: dict[str, dict[int, dict[Detail, Any]]] = defaultdict(dict)
    for row_index, assessment in _iter_assessments(fields):
        field = f"{assessment.get('assessment_name')}/value"
        if field not in fields or assessment.get("valid") is False:
            continue
        row_cells = cells_by_field[field].setdefault(row_index, [])
        if assessment.get("expectation") is None:
            row_cells.append(nested.format_cell(_as_dict(assessment.get("feedback")).get("value")))
            details_by_field[field][row_index] = _describe_scorer(assessment)
        else:
            details_by_field[field].setdefault(row_index, {"kind": "expectation"})

    extraction = Extraction({}, {})
    for field, cells_by_row in cells_by_field.items():
        row_indexes = pl.int_range(fields[field].len(), eager=True)
        extraction.details.update(_expand_details(field, row_indexes, details_by_field[field]))
        if any(cells_by_row.values()):
            feedback = [cells_by_row.get(index, [cell]) for index, cell in enumerate(fields[field])]
            extraction.fields[field] = _average_feedback(feedback, dict(options.values))
    return extraction


def _describe_scorer(assessment: dict[str, Any]) -> dict[Detail, Any]:
    """Return the details of an MLflow feedback. Its source type `CODE` is only a default, so it shows nothing."""
    source, metadata = _as_dict(assessment.get("source")), _as_dict(assessment.get("metadata"))
    scorer_digest = metadata.get("mlflow.assessment.scorerDigest")
    return {
        "judge": source.get("source_id") if source.get("source_type") == "LLM_JUDGE" else None,
        "rubric": digest_parts(rubric=metadata.get("guideline"), settings=scorer_digest),
        "kind": "feedback",
    }


def _iter_assessments(fields: _Fields) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each assessment with its row index. A Parquet file has them only within its traces."""
    column = "assessments" if "assessments" in fields else "trace"
    for row_index, cell in enumerate(fields.get(column, ())):
        value = nested.parse_cell(cell or "")
        assessments = _as_dict(_as_dict(value).get("info")).get("assessments") if column == "trace" else value
        for assessment in _list_dicts(assessments):
            yield row_index, assessment


def _average_feedback(cells_by_row: list[list[str | None]], word_values: Mapping[str, float]) -> pl.Series:
    """Return each row's only cell, or if any row has several, each row's mean. That is null if one of them failed."""
    rows = pl.Series("cell", cells_by_row, pl.List(pl.String))
    feedback = rows.to_frame().with_row_index().explode("cell", empty_as_null=True)
    parsed = parse_metric_cells(feedback["cell"], word_values)
    if feedback.height == rows.len() or parsed.is_unparsed.any():
        return rows.list.last()
    value = pl.col("value")
    groups = feedback.with_columns(value=parsed.values).group_by("index", maintain_order=True)
    return groups.agg(pl.when(~value.has_nulls()).then(value.mean()).alias("mean"))["mean"].cast(pl.String)


_EXTRACTORS = {
    "phoenix": Extractor(_extract_phoenix, paths=tuple(f"*_score.{path}" for path in _PHOENIX_DETAILS)),
    "pydantic-evals": Extractor(
        _extract_pydantic,
        columns=("evaluator_failures",),
        paths=tuple(f"{column}.*.{key}" for column in _PYDANTIC_RESULTS for key in ("source", "evaluator_version")),
    ),
    "mlflow": Extractor(_extract_mlflow, columns=("assessments", "trace")),
}
