"""The questions, answers, errors and judge's reasons of a run's cases, from the exports that `--with` names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import polars as pl

from oloproof import progress
from oloproof.files import PathLike
from oloproof.garbage_collection import pause_garbage_collection
from oloproof.importers.content.fields import get_path_value
from oloproof.importers.content.records import CaseContent, ContentByAttempt, ContentRequest
from oloproof.importers.content.text_format import format_value, join_texts
from oloproof.importers.content_reader import locate_attempts, open_exports
from oloproof.importers.detection import expand_log_directories
from oloproof.importers.inputs import Input
from oloproof.importers.registry import IMPORTERS
from oloproof.importers.table.row_contents import read_row_contents
from oloproof.ingest.metric_names import to_criterion_name, to_safe_name
from oloproof.model.case_content import RunTexts, TrialText
from oloproof.model.preference import BASELINE_ANSWER
from oloproof.model.run import ExportSource, Run, RunImport
from oloproof.store.runs import scan_run

col = pl.col
_ROW_FIELDS = ("question", "answer", "reference", BASELINE_ANSWER, "reason")


class TextReader:
    """Reads the text of `runs` from `files`, each of which must be the export of one of them, or of a shard."""

    def __init__(self, runs: Sequence[RunImport], files: Sequence[PathLike], stack: ExitStack) -> None:
        self._inputs = open_exports(runs, expand_log_directories(files), stack)

    def count_absent_exports(self, run: RunImport) -> int:
        """Return how many of the exports of `run` are not among the files."""
        return sum(source.fingerprint not in self._inputs for source in run.run.sources)

    def read_texts(self, run: RunImport, case_ids: Collection[str], criterion: str | None = None) -> RunTexts:
        """Return the trials of those of `case_ids` that the files hold, under `criterion` or else under any."""
        texts: dict[str, list[TrialText]] = {}
        sources = [source for source in run.run.sources if source.fingerprint in self._inputs]
        names = [name for name, item in run.run.criteria.items() if not item.is_amount]
        progress.set_stage(f"Reading the text of {run.origin}")
        with pause_garbage_collection():
            contents: dict[tuple[str, str | None], list[CaseContent]] = {}
            for source in sources:
                trials = _read_trials(source, self._inputs[source.fingerprint], case_ids, criterion, names)
                for case_id, trial, content in trials:
                    # A shard without trials holds the first trial of a merged run.
                    key = case_id, trial or ("1" if "trial" in run.run.columns else None)
                    contents.setdefault(key, []).append(content)
            values = _read_trial_values(run.run, case_ids, names) if contents else {}
            for (case_id, trial), records in contents.items():
                text = _format_trial(trial, records, names)._replace(values=values.get((case_id, trial), {}))
                texts.setdefault(case_id, []).append(text)
        return texts


def read_row_texts(
    runs: Sequence[RunImport], files: Sequence[PathLike], criterion: str, rows: pl.DataFrame
) -> pl.DataFrame:
    """Return `rows`, which have `run`, `case_id` and `trial`, with `question`, `answer`, `reference` and `reason`.

    `reason` is the judge's, under `criterion`. A null `trial` stands for all of the case's trials. The texts of a run
    whose export is not among `files` are empty.
    """
    with ExitStack() as stack:
        reader = TextReader(runs, files, stack)
        texts_by_run = {
            run.id: reader.read_texts(run, set(rows.filter(run=run.id)["case_id"]), criterion) for run in runs
        }
    cells = []
    for run_id, case_id, trial in rows.select("run", "case_id", col("trial").cast(pl.String)).iter_rows():
        texts = texts_by_run.get(run_id, {})
        trials = [text for text in texts.get(case_id, ()) if None in (trial, text.trial) or text.trial == trial]
        fields = [
            (text.question, text.answer, text.reference, text.baseline_answer, text.reasons.get(criterion, ""))
            for text in trials
        ]
        cells.append([join_texts([row[index] for row in fields]) for index in range(len(_ROW_FIELDS))])
    return rows.hstack(pl.DataFrame(cells, dict.fromkeys(_ROW_FIELDS, pl.String), orient="row"))


def _read_trials(
    source: ExportSource, export_input: Input, case_ids: Collection[str], criterion: str | None, names: Sequence[str]
) -> Iterator[tuple[str, str | None, CaseContent]]:
    """Yield the case id, the trial and the content of each record of `case_ids` in one export, in order of trial."""
    files, mapping, scores = locate_attempts(source, export_input, criterion)
    scores = scores.filter(col("case_id").is_in(list(case_ids)))
    scores = scores.sort(col("trial").cast(pl.Int64, strict=False), "trial", "attempt")
    attempts = set(scores["attempt"])
    contents: ContentByAttempt
    if files.options.is_table:
        contents = read_row_contents(files.sources[0], files.options, attempts, names)
    else:
        request = ContentRequest(mapping, attempts, criterion or "", needs_records=False)
        contents = IMPORTERS[files.options.from_tool or ""].scan_content(files, request)
    export_input.require_unchanged()
    for case_id, trial, attempt in scores.select("case_id", "trial", "attempt").iter_rows():
        for content in contents.get(attempt, ()):
            yield case_id, trial, content


def _read_trial_values(
    run: Run, case_ids: Collection[str], names: Sequence[str]
) -> dict[tuple[str, str | None], dict[str, float | None]]:
    """Return the value under each of the criteria `names`, by case id and trial; nothing if `run` has no trials."""
    values: dict[tuple[str, str | None], dict[str, float | None]] = {}
    if "trial" in run.columns:
        rows = scan_run(run).select(col("case_id", "trial", "criterion").cast(pl.String), "value")
        rows = rows.filter(col("case_id").is_in(list(case_ids)), col("criterion").is_in(list(names)))
        for case_id, trial, name, value in rows.collect().iter_rows():
            values.setdefault((case_id, trial), {})[name] = value
    return values


def _format_trial(trial: str | None, records: Sequence[CaseContent], names: Sequence[str]) -> TrialText:
    texts = [
        TrialText(
            trial,
            _format_text(record.question),
            _format_text(record.answer),
            _format_text(record.reference),
            _format_text(record.error),
            _match_reasons(record.reasons, names),
            baseline_answer=_format_text(get_path_value(record.record, BASELINE_ANSWER)),
        )
        for record in records
    ]
    if len(texts) == 1:
        return texts[0]
    return TrialText(
        trial,
        join_texts([text.question for text in texts]),
        join_texts([text.answer for text in texts]),
        join_texts([text.reference for text in texts]),
        join_texts([text.error for text in texts if text.error]),
        {name: join_texts([text.reasons[name] for text in texts if name in text.reasons]) for name in names},
        baseline_answer=join_texts([text.baseline_answer for text in texts if text.baseline_answer]),
    )


def _format_text(value: Any) -> str:
    """Return `value` as text without lone surrogates, which JSON allows and UTF-8 does not."""
    text = value if type(value) is str else format_value(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _match_reasons(reasons: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    """Return `reasons`, which are by the tool's name for each metric, by those of the criteria `names` that match."""
    matches = _match_metrics(tuple(reasons), tuple(names))
    return {name: _format_text(reasons[metric]) for name, metric in matches if reasons[metric]}


@lru_cache(256)
def _match_metrics(metrics: tuple[str, ...], names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Pair each of `names` with the longest of `metrics` that it equals, or extends with a key, a judge or `passed`."""
    stems = sorted(((to_criterion_name(to_safe_name(metric)), metric) for metric in metrics), reverse=True)
    pairs = (
        (name, next((metric for stem, metric in stems if f"{name}_".startswith(f"{stem}_")), None)) for name in names
    )
    return [(name, metric) for name, metric in pairs if metric is not None]
