"""Conversion of an importer's tables to the rows of a score file. Every tool, table and recipe goes through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import polars as pl

from oloproof.errors import InputError
from oloproof.ingest import amounts, case_ids, export_attributes, export_rows, judge_versions, metric_variants
from oloproof.ingest.criterion_selection import (
    CriterionSelector,
    SelectedCriterion,
    ToolScales,
    normalize_name,
    require_declared_values,
)
from oloproof.ingest.criterion_selection import Scale as Scale
from oloproof.ingest.metric_column import EVERY_ROW, NO_TEXT, MetricColumn
from oloproof.ingest.metric_names import describe_digested_names, to_safe_name
from oloproof.ingest.metric_variants import VARIANT_KEY
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.ingest.queries import map_distinct
from oloproof.ingest.trial_numbering import complete_trials, number_trials
from oloproof.model.criterion import CriterionKind, Direction, Trait
from oloproof.model.run import TrialNumbering
from oloproof.safe_text import escape_controls, format_count, quote_text

col = pl.col
_MAX_LISTED_EXCLUSIONS = 5
_CRITERIA_SCHEMA = {
    "name": pl.String,
    "is_verdict": pl.Boolean,
    "low": pl.Float64,
    "high": pl.Float64,
    "judge": pl.String,
    "judge_version": pl.String,
    "unit": pl.String,
}
_EMPTY_METRIC = MetricColumn("", col("attempt"), where=~EVERY_ROW)
# Common subexpression elimination takes two all-null literal series for one, even if their types differ.
_OPTIMIZATIONS = pl.QueryOptFlags(comm_subexpr_elim=False)


class Export(NamedTuple):
    """The scores of one system in an export."""

    rows: pl.LazyFrame
    """The columns of a score file, ordered by the first occurrence of each criterion and case, then by trial."""
    notes: tuple[str, ...]
    system: str
    directions: dict[str, Direction]
    other_ids: tuple[str, ...] = ()
    trial_numbering: TrialNumbering | None = None
    traits: Mapping[str, frozenset[Trait]] = {}
    """By criterion name, as `directions` is."""
    undeclared: tuple[str, ...] = ()
    pinned: ImportKeywords = {}  # noqa: RUF012
    suggested_slices: tuple[str, ...] = ()

    @property
    def frame(self) -> pl.DataFrame:
        return self.rows.collect()


class _ScoreTables(NamedTuple):
    """An export in normalized form. `rows` refers to the other two tables by `attempt` and `criterion`."""

    rows: pl.DataFrame
    attempts: pl.DataFrame
    criteria: pl.DataFrame
    has_trials: bool
    directions: dict[str, Direction]
    traits: dict[str, frozenset[Trait]]
    undeclared: list[str]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class ColumnMapping:
    """The meaning of the columns in an importer's tables. A column that it does not select is never stored.

    The name of a metric, a judge or a prefix is replaced by its digest unless it has the form of a name. Unless stated
    otherwise, the expressions are evaluated over `attempts`.
    """

    origin: str
    attempts: pl.LazyFrame
    """One row for each execution of a case, with a distinct number as `attempt`."""
    results: pl.LazyFrame
    """Any number of rows for each `attempt`, for tools that name metrics in values and not in columns.

    The row order must be deterministic, because it decides the order of the criteria.
    """
    metrics: Sequence[MetricColumn]

    name: pl.Expr = field(default_factory=lambda: col("name"))
    digest: pl.Expr = NO_TEXT
    """The digest of the input. It is the id of a case without a name, and separates the inputs of one name."""
    prefix: pl.Expr = NO_TEXT
    """Text that precedes the case id, followed by a slash."""
    remedy: str = ""
    """A sentence that tells the user how to name cases in this tool."""
    where: pl.Expr = EVERY_ROW
    """Selects the attempts of this run. Case ids are resolved among all attempts, so that they match across runs."""

    trial: pl.Expr = NO_TEXT
    """The tool's trial index, from 1. If it is null, trials are numbered in order and retries are detected."""
    age: pl.Expr | int = 0
    """A sort key that puts a case's attempts oldest first, if `attempt` does not."""
    planned: pl.Expr | int = 1
    """The number of trials that the tool was asked to run."""
    trial_numbering: TrialNumbering | None = "shared"
    part: pl.Expr | int = 0
    """Differs between tests that share a case id but are not repeats of each other."""
    error: pl.Expr | bool = False
    """Whether the attempt failed, which makes its scores missing."""
    is_crash: pl.Expr | bool = True
    """Whether an `error` is the evaluated system's own, and not a judge's. Only then can `--errors fail` count it."""
    section: pl.Expr | int | None = 0
    """A metric applies to every attempt of each section in which it occurs. With None, only where it has a row."""

    group: pl.Expr = NO_TEXT
    slices: dict[str, pl.Expr] = field(default_factory=dict)
    """The slices by name, without the prefix `slice_`."""

    details: dict[str, pl.Expr] = field(default_factory=dict)
    """Text for each of `DETAIL_COLUMNS` that applies, and for `trial_name`, which is stored in place of `trial`."""

    scales: dict[str, Scale] = field(default_factory=dict)
    """The scales that the tool states, by its name for the metric."""
    scale: Scale | None = None
    """The scale that the tool states for every metric."""
    default_scale: Scale | None = (0.0, 1.0)
    """The tool's conventional scale. With None, a score without a stated scale is an error."""
    scale_remedy: str = "Give --scale LOW HIGH."
    left_out: dict[str, str] = field(default_factory=dict)
    """The metrics to exclude, each with the reason."""
    notes: Sequence[str] = ()
    system: str = ""
    other_ids: tuple[str, ...] = ()
    input_digest: pl.Expr = NO_TEXT
    """A hexadecimal digest of the question, which shows that a case was edited under one id."""
    reference_digest: pl.Expr = NO_TEXT
    """The same for the answer key."""
    traits: dict[str, frozenset[Trait]] = field(default_factory=dict)
    """What the export shows about each metric, by the tool's name for it."""
    undeclared: tuple[str, ...] = ()
    """The score-like columns that the project file neither declares nor ignores."""
    pinned: ImportKeywords = field(default_factory=ImportKeywords)
    """The reading options that were guessed, which `setup` writes down."""
    suggested_slices: tuple[str, ...] = ()
    """For `setup`, the fields that would work as slices."""

    def export_with_options(self, options: ImportOptions, fallback: Scale | None = None) -> Export:
        """Return the score rows, given the user's reading `options`.

        `fallback` is the scale of any score for which neither the tool nor `options` has one.
        """
        tables = self._build_tables(options, fallback)
        return Export(
            export_rows.to_score_rows(tables.rows.lazy(), tables.attempts, tables.criteria),
            tuple(tables.notes),
            escape_controls(self.system),
            tables.directions,
            self.other_ids,
            self.trial_numbering,
            tables.traits,
            tuple(dict.fromkeys([*self.undeclared, *tables.undeclared])),
            self.pinned,
            self.suggested_slices,
        )

    def export(self, scales: dict[str, Scale], judge: str | None, fallback: Scale | None = None) -> Export:
        """Return the score rows, given only the user's `scales` and `judge`, as a recipe does."""
        options = ImportOptions(scales=tuple((name, *scale) for name, scale in scales.items()), judge=judge)
        return self.export_with_options(options, fallback)

    def locate_scores(self, options: ImportOptions) -> pl.DataFrame:
        """Return the `attempt` behind each `criterion`, `case_id` and `trial` that `export_with_options` gives.

        `trial` is null if no case is repeated.
        """
        tables = self._build_tables(options, None, merge_trials=False)
        return (
            tables.rows.join(tables.attempts.select("attempt", "case_id"), on="attempt")
            .join(tables.criteria.select("criterion", "name"), on="criterion")
            .select(
                "case_id",
                "attempt",
                criterion="name",
                trial=col("trial").cast(pl.String) if tables.has_trials else NO_TEXT,
            )
        )

    @property
    def _amounts(self) -> list[MetricColumn]:
        return [metric for metric in self.metrics if metric.unit is not None]

    def _build_tables(self, options: ImportOptions, fallback: Scale | None, merge_trials: bool = True) -> _ScoreTables:
        """Run every stage of the mapping. Without `merge_trials`, each row keeps its own attempt."""
        attempts, notes = self._collect_attempts()
        has_repeats = bool((attempts["case"] != attempts["attempt"]).any())
        values = self._scan_values(attempts)

        aggregates = metric_variants.aggregate_values(values).collect(optimizations=_OPTIMIZATIONS)
        variants = metric_variants.list_variants(aggregates, self.origin)
        candidates = metric_variants.group_by_criterion(variants, self.origin)
        stated_scales = {to_safe_name(name): scale for name, scale in self.scales.items()}
        tool_scales = ToolScales(stated_scales, self.scale, self.default_scale, self.scale_remedy)
        selector = CriterionSelector(self.origin, options, tool_scales, fallback)
        criteria = selector.select_criteria(candidates)

        metric_names = [*(variant.metric for variant in variants), *self.left_out]
        known_names = {*candidates, *map(normalize_name, metric_names)}
        declared_scores = {item.name for item in options.declarations if item.kind is not CriterionKind.AMOUNT}
        amount_values = amounts.select_amount_values(self._amounts, attempts, known_names | declared_scores)
        units = selector.select_amount_units({name: item.metric.unit or "" for name, item in amount_values.items()})
        exclusion_notes = self._describe_exclusions(selector)
        has_requested_amounts = any(options.declarations or amount_values[name].metric.is_user_named for name in units)
        if not criteria and not has_requested_amounts:
            self._raise_no_scores(exclusion_notes, selector.undeclared if options.declarations else [])

        rows, attempts, versions = self._build_score_rows(values, attempts, criteria, has_repeats, options)
        if options.errors == "fail" and criteria and attempts["is_crash"].any():
            rows = export_rows.fill_crashes(rows, attempts, list(map(_get_worst_value, criteria)))
            notes.append(_describe_crashes(int(attempts["is_crash"].sum()), criteria))
        criteria_table = _build_criteria_table(criteria, versions, units)
        if units:
            amount_rows = [
                amount_values[name].rows.select(pl.lit(index, pl.UInt32).alias("criterion"), "attempt", "value")
                for index, name in enumerate(units, len(criteria))
            ]
            rows = rows.vstack(pl.concat(amount_rows).collect())

        attempts, attribute_notes = export_attributes.resolve_attributes(attempts, has_repeats, self.origin)
        has_trials = has_repeats or bool((attempts["planned"] > 1).any())
        if self.details:
            rows = rows.join(attempts.select("attempt", *self.details), on="attempt", maintain_order="left")
        if has_trials:
            rows, retry_notes = number_trials(rows, attempts, criteria_table)
            notes += retry_notes
            if merge_trials:
                rows = complete_trials(rows, criteria_table, list(self.details), self.origin)
        if "trial_name" in self.details:
            rows, has_trials = rows.with_columns(trial=pl.coalesce("trial_name", col("^trial$").cast(pl.String))), True

        notes += attribute_notes
        notes += describe_digested_names(criteria_table["name"].to_list())
        notes += [*self.notes, *exclusion_notes]
        notes += [
            f"--scale names {quote_text(name)}, which this file does not have."
            for name in selector.user_scales
            if name not in known_names
        ]
        directions = {criterion.name: criterion.direction for criterion in criteria if criterion.direction}
        directions |= {name: "max" for name in units if amount_values[name].metric.has_known_direction}
        traits = self._resolve_traits(criteria)
        return _ScoreTables(rows, attempts, criteria_table, has_trials, directions, traits, selector.undeclared, notes)

    def _build_score_rows(
        self,
        values: pl.LazyFrame,
        attempts: pl.DataFrame,
        criteria: list[SelectedCriterion],
        has_repeats: bool,
        options: ImportOptions,
    ) -> tuple[pl.DataFrame, pl.DataFrame, list[str | None]]:
        """Return one `value` for each `ROW_KEY` of `criteria`, `attempts` with final ids, and judge versions."""
        rows = _collect_values(values, criteria)
        has_duplicates = export_rows.has_duplicate_keys(rows, export_rows.ROW_KEY)
        attempts, versions = _resolve_versions(attempts, rows, criteria, not has_repeats and not has_duplicates)
        if options.judge_version:
            has_judges = any(criterion.judge for criterion in criteria)
            versions = [options.judge_version if criterion.judge or not has_judges else None for criterion in criteria]
        rows = rows.select(*export_rows.ROW_KEY, "value")
        if has_duplicates:
            rows = export_rows.average_duplicates(rows)
        if options.declarations:
            require_declared_values(self.origin, rows, attempts, criteria)
        rows = export_rows.add_missing_rows(rows, attempts, self._list_criterion_sections(criteria), self.origin)
        return rows, attempts, versions

    def _collect_attempts(self) -> tuple[pl.DataFrame, list[str]]:
        """Return this run's attempts in order, and notes. `case` is the first attempt with the same `case_id`."""
        attempts = (
            self.attempts.select(
                col("attempt").cast(pl.UInt32),
                *amounts.build_amount_columns(self._amounts),
                **export_attributes.build_attribute_columns(self.group, self.slices),
                **self.details,
                name=self.name,
                digest=self.digest,
                prefix=self.prefix,
                where=self.where,
                trial=self.trial.cast(pl.Int64),
                planned=self.planned,
                part=self.part,
                age=self.age,
                error=self.error,
                is_crash=self.is_crash,
                input_digest=self.input_digest,
                reference_digest=self.reference_digest,
                section=self.section if isinstance(self.section, pl.Expr) else 0,
            )
            .with_columns(
                col("section").cast(pl.UInt32),
                col("error").fill_null(True),
                (col("is_crash") & col("error")).fill_null(False),
            )
            .collect(engine="in-memory", optimizations=_OPTIMIZATIONS)
        )
        case_id, notes = case_ids.resolve_case_ids(attempts, self.origin, self.remedy)
        if attempts["prefix"].count():
            prefix = map_distinct("prefix", attempts["prefix"].unique(), lambda text: to_safe_name(text, "name"))
            case_id = pl.coalesce(prefix + "/" + case_id, case_id)
        attempts = attempts.filter("where").select(pl.exclude("name", "digest", "prefix", "where"), case_id=case_id)
        if not attempts["attempt"].is_sorted():
            attempts = attempts.sort("attempt")
        return attempts.with_columns(case=col("attempt").min().over("case_id")), notes

    def _scan_values(self, attempts: pl.DataFrame) -> pl.LazyFrame:
        """Return the scores and verdicts of `attempts` in long format. Those of a failed attempt are null."""
        metrics = [metric for metric in self.metrics if metric.unit is None] or [_EMPTY_METRIC]
        values = pl.concat([metric.select_values(self.attempts, self.results) for metric in metrics])
        if self.left_out:
            values = values.filter(~col("metric").is_in([*self.left_out, *map(to_safe_name, self.left_out)]))
        values = values.join(
            attempts.lazy().select("attempt", "case", "error", "section"), on="attempt", maintain_order="left"
        )
        return values.with_columns(value=pl.when(~col("error")).then("value"))

    def _describe_exclusions(self, selector: CriterionSelector) -> list[str]:
        """Return a note for each metric that the importer or `selector` left out, and one for all ignored ones."""
        notes = [
            f"{quote_text(to_safe_name(name))} is left out: {reason}"
            for name, reason in self.left_out.items()
            if not selector.is_ignored(name)
        ]
        notes += selector.notes
        if selector.ignored:
            notes.append(f"Ignored: {', '.join(map(quote_text, selector.ignored))}.")
        return notes

    def _raise_no_scores(self, exclusion_notes: list[str], undeclared: list[str]) -> NoReturn:
        reasons = exclusion_notes[:_MAX_LISTED_EXCLUSIONS]
        if len(exclusion_notes) > _MAX_LISTED_EXCLUSIONS:
            reasons.append(f"{len(exclusion_notes):,} are left out in all.")
        if undeclared:
            names = ", ".join(map(quote_text, undeclared[:_MAX_LISTED_EXCLUSIONS]))
            reasons.append(f"It has none of the project file's `criteria`, but has {names}.")
        cause = " ".join(reasons) or "Check that the evaluation ran and scored its cases."
        raise InputError(f"{self.origin}: holds no per-case scores that can be imported. {cause}", code="no_scores")

    def _resolve_traits(self, criteria: list[SelectedCriterion]) -> dict[str, frozenset[Trait]]:
        """Return the traits by criterion name. A metric with several judges gives its traits to each criterion."""
        traits = {normalize_name(name): metric_traits for name, metric_traits in self.traits.items()}
        for criterion in criteria:
            traits[criterion.name] = traits.get(normalize_name(criterion.variants[0].metric), frozenset())
            if criterion.has_assumed_scale:
                traits[criterion.name] |= {"assumed_scale"}
        return traits

    def _list_criterion_sections(self, criteria: list[SelectedCriterion]) -> pl.DataFrame:
        """Return each pair of a `criterion` and a `section` in which every attempt is expected to have it."""
        pairs = {
            (index, section)
            for index, criterion in enumerate(criteria)
            if self.section is not None and not criterion.variants[0].is_sparse
            for variant in criterion.variants
            for section in variant.sections
        }
        return pl.DataFrame(list(pairs), {"criterion": pl.UInt32, "section": pl.UInt32}, orient="row")


def _collect_values(values: pl.LazyFrame, criteria: list[SelectedCriterion]) -> pl.DataFrame:
    """Return the `values` of `criteria` sorted by `ROW_KEY`, with `case` and `rubric` if any criterion has a rubric."""
    keys = {
        (index, *key.values())
        for index, criterion in enumerate(criteria)
        for variant in criterion.variants
        for key in variant.raw_keys
    }
    key_table = pl.DataFrame(list(keys), {"criterion": pl.UInt32} | VARIANT_KEY, orient="row")
    columns = [*export_rows.ROW_KEY, "value"]
    if any(variant.has_rubric for criterion in criteria for variant in criterion.variants):
        columns += ["case", "rubric"]
    values = values.join(key_table.lazy(), on=list(VARIANT_KEY), nulls_equal=True).select(columns)
    return values.sort(export_rows.ROW_KEY).collect(optimizations=_OPTIMIZATIONS)


def _resolve_versions(
    attempts: pl.DataFrame, rows: pl.DataFrame, criteria: list[SelectedCriterion], is_one_row_per_case: bool
) -> tuple[pl.DataFrame, list[str | None]]:
    """Return `attempts`, and the judge version of each of `criteria`.

    A rubric is the judge's instruction. One that most cases share is part of the version. One that differs by case is
    hashed into the case's id in `attempts` instead, so that editing it makes a new case.
    """
    if "rubric" not in rows:
        return attempts, [None] * len(criteria)
    criteria_with_failures = [
        index
        for index, criterion in enumerate(criteria)
        if any(variant.has_failure_without_rubric for variant in criterion.variants)
    ]
    rubrics = rows.lazy().select("criterion", "case", "rubric")
    attempts, versions = judge_versions.resolve_versions(attempts, rubrics, is_one_row_per_case, criteria_with_failures)
    # A judge that scored nothing has often not logged its whole configuration.
    return attempts, [
        versions.get(index) if criterion.variants[0].has_scores else None for index, criterion in enumerate(criteria)
    ]


def _build_criteria_table(
    criteria: list[SelectedCriterion], versions: list[str | None], amount_units: dict[str, str]
) -> pl.DataFrame:
    """Return one row for each of `criteria` and then for each amount, indexed by `criterion`."""
    rows: list[tuple[object, ...]] = []
    for criterion, version in zip(criteria, versions, strict=True):
        low, high = criterion.scale or (None, None)
        rows.append((criterion.name, criterion.is_verdict, low, high, criterion.judge, version, criterion.unit))
    rows += [(name, False, None, None, None, None, unit) for name, unit in amount_units.items()]
    return pl.DataFrame(rows, _CRITERIA_SCHEMA, orient="row").with_row_index("criterion")


def _get_worst_value(criterion: SelectedCriterion) -> float | None:
    """Return the end of the scale that a failure gets, or None for an amount."""
    if criterion.scale is None:
        return None
    low, high = criterion.scale
    return high if criterion.direction == "max" or criterion.is_declared_lower_better else low


def _describe_crashes(crash_count: int, criteria: list[SelectedCriterion]) -> str:
    """Return the note for `--errors fail`, which names the `criteria` whose worst value had to be assumed."""
    note = f"Counted as failures: {format_count(crash_count, 'attempt')} in which the system crashed."
    undirected = (item for item in criteria if item.scale and not (item.direction or item.is_declared_lower_better))
    if names := [quote_text(criterion.name) for criterion in undirected]:
        note += f" The low end is taken as the worst value of {', '.join(names)}."
    return note
