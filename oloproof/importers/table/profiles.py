"""The facts about each field of a table that could be a criterion: its name, its values and the user's options."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from oloproof.importers.table import amount_names, column_names, headers
from oloproof.importers.table.cells import parse_labels
from oloproof.importers.table.failure_names import STATUS
from oloproof.importers.table.failures import Failures
from oloproof.importers.table.presets import SEVERITY_SCALE
from oloproof.importers.table.table import Table
from oloproof.ingest.criterion_selection import UNIT_SCALE, Scale
from oloproof.io.cell_parsing import PARTIAL_CREDIT, MetricCells
from oloproof.model.criterion import ROUNDING

_MIN_TIMESTAMP = 1e9
_MAX_GRADE_WORDS = 12
_GRADE_WORD = r"^\w[\w+/'-]{0,29}( [\w+/'-]{1,20}){0,2}$"


def mark_off_scale(values: pl.Series, scale: Scale) -> pl.Series:
    """Return whether each of `values` is NaN, or outside `scale` by more than rounding."""
    low, high = scale
    tolerance = ROUNDING * (high - low)
    return ~values.is_between(low - tolerance, high + tolerance)


@dataclass(frozen=True, eq=False)
class FieldProfile:
    """A `field` of `table` that would be the metric `name`.

    Attributes:
        flag: The option that names the field: `--metric`, `--verdict` or `--amount`.
        user_scale: The scale that `--scale` gives it.
        is_filler: Whether each row crashed or was not scored, or None if no row did.
    """

    table: Table
    field: str
    name: str
    flag: str | None
    user_scale: Scale | None
    is_filler: pl.Series | None

    @cached_property
    def cells(self) -> MetricCells:
        """The parsed cells, without filler, which must not decide a kind or a scale unless there is nothing else."""
        column = self.read_scored_cells()
        if not column.count():
            column = self.table.read_field(self.field)
        return self.table.parse_metric(self.field, column, self.is_user_score)

    def read_scored_cells(self) -> pl.Series:
        column = self.table.read_field(self.field)
        return column if self.is_filler is None else column.set(self.is_filler, None)

    @property
    def leaf_name(self) -> str:
        return headers.get_leaf_name(self.name)

    @property
    def is_user_score(self) -> bool:
        return self.flag in ("--metric", "--verdict") or self.user_scale is not None

    @property
    def is_preset_metric(self) -> bool:
        return self._matches_any(self.table.preset.metrics)

    @property
    def is_preset_amount(self) -> bool:
        return self._matches_any(self.table.preset.amounts)

    @property
    def latency_unit(self) -> str | None:
        """The unit in which the tool writes this field, if it is the tool's latency."""
        latency = self.table.preset.latency
        return latency[1] if latency and self.table.find_field(latency[0]) == self.field else None

    @property
    def stated_scale(self) -> Scale | None:
        tool_scale = SEVERITY_SCALE if re.search(self.table.preset.severities, self.field) else None
        return self.user_scale or headers.parse_scale(self.name) or tool_scale

    @property
    def is_unlisted(self) -> bool:
        """Whether `--metric`, or else the preset, leaves the field out of the scores."""
        return self.flag is None and (bool(self.table.options.metrics) or not self.is_preset_metric)

    @cached_property
    def could_be_score(self) -> bool:
        """Whether the values are verdicts, grades, or numbers from 0 to 1."""
        return self.cells.is_words or (self.cells.number_count > 0 and self.fits_scale(UNIT_SCALE))

    @property
    def is_text(self) -> bool:
        """Whether most cells are text, or some are and the name suggests no score, as with an answer `Yes, it is`."""
        cells = self.cells
        has_free_text = cells.has_reasons and headers.is_plain_content(self.name)
        return cells.is_text or has_free_text or (cells.is_unparsed.any() and headers.is_non_metric(self.name))

    @property
    def is_placeholder(self) -> bool:
        """Whether the field is empty, and nothing suggests that a score was to fill it."""
        if not self.cells.is_blank or self.has_only_kind("failure"):
            return False
        is_other_name = headers.is_non_metric(self.name) or headers.is_amount(self.name)
        return is_other_name or self.is_preset_amount or self.table.preset.has_placeholder_columns

    @property
    def is_empty_non_metric(self) -> bool:
        """Whether the field is empty in a proposal, and neither its name nor its parent shows that it is a metric."""
        if not (self.table.options.is_proposal and self.table.preset.is_generic and self.cells.is_blank):
            return False
        return self.name == self.field and not (column_names.is_result(self.name) or self.stated_scale)

    @cached_property
    def distinct_labels(self) -> pl.Series:
        return parse_labels(self.read_scored_cells()).drop_nulls().str.to_lowercase().unique(maintain_order=True)

    @cached_property
    def unknown_grades(self) -> list[str]:
        """The words with no known value in a field that is named like a result and holds a few short words."""
        name = headers.normalize_name(self.field)
        is_result = column_names.is_result(self.name) or (name.endswith("status") and STATUS.fullmatch(name))
        if not (is_result and self.table.preset.is_generic and self.cells.is_unparsed.any()) or self.is_unlisted:
            return []
        labels = self.distinct_labels
        # Under `result`, words that do not repeat are the system's answers.
        is_answer = self.leaf_name.endswith("result") and 2 * labels.len() > self.read_scored_cells().count()
        if is_answer or labels.len() > _MAX_GRADE_WORDS:
            return []
        is_unknown = self.table.parse_metric(self.field, labels).is_unparsed
        words = labels.filter(is_unknown) if is_unknown.any() else labels.clear()
        return words.to_list() if words.str.contains(_GRADE_WORD).all() else []

    @property
    def is_answer_content(self) -> bool:
        """Whether the field holds answers or answer keys, such as `yes` or `42`, that only resemble scores."""
        is_answer, is_key = column_names.is_answer(self.name), column_names.is_answer_key(self.name)
        if not (is_answer or is_key) or self.name != self.field or self.stated_scale or self.cells.is_blank:
            return False
        is_counterpart = column_names.is_answer_key if is_answer else column_names.is_answer
        counterparts = (replace(self, field=field, name=field) for field in self.table.fields if is_counterpart(field))
        if any(map(self._shares_values, counterparts)):
            return True
        is_certain = column_names.is_certain_answer(self.name) or column_names.is_certain_answer_key(self.name)
        has_fractions = self.could_be_score and not self.cells.values.is_in([0.0, 1.0]).all()
        has_verdicts = self.distinct_labels.str.contains("^(pass|fail|(in)?correct)").any()
        return is_certain and not (has_fractions or has_verdicts)

    def _shares_values(self, other: "FieldProfile") -> bool:
        has_same_kind = not other.cells.is_text and other.could_be_score == self.could_be_score
        return has_same_kind and self.distinct_labels.is_in(other.distinct_labels.implode()).any()

    @property
    def is_count(self) -> bool:
        """Whether `setup` is to read the field as a count, although its values may so far be only 0 and 1."""
        options, values = self.table.options, self.cells.values
        if not (options.is_proposal or options.declarations) or not self.table.preset.is_generic:
            return False
        if self.is_unlisted or self.stated_scale or self.cells.is_words or not self.cells.number_count:
            return False
        if amount_names.is_certain_count(self.leaf_name):
            return ((values >= 0) & (values % 1 == 0)).all()
        return amount_names.suggests_count(self.leaf_name) and (values == 0).all()

    @property
    def is_row_number(self) -> bool:
        values = self.cells.values
        return headers.is_row_number(self.name) and (not self.could_be_score or values.is_unique().all())

    @property
    def is_setting(self) -> bool:
        """Whether the field is a constant number that is named as a setting, or as another field's threshold."""
        if self.cells.is_words or not headers.is_non_metric(self.name):
            return False
        metric_name = headers.normalize_name(self.field).removesuffix("threshold")
        is_threshold = self.leaf_name.endswith("_threshold") and any(
            field != self.field and f"{headers.normalize_name(field)}_".startswith(metric_name)
            for field in self.table.fields
        )
        return (is_threshold or headers.is_setting(self.name)) and self.cells.values.drop_nulls().n_unique() == 1

    @property
    def is_identifier(self) -> bool:
        """Whether the values cannot be scores, and they or the name suggest an id, a reference or a timestamp."""
        if self.could_be_score or self.stated_scale or self.is_preset_amount or not self.cells.number_count:
            return False
        return headers.is_non_metric(self.name) or (self.cells.values >= _MIN_TIMESTAMP).all()

    @property
    def is_amount(self) -> bool:
        """Whether the tool, the cells' units, or both the name and the values say that the field is an amount."""
        cells = self.cells
        if self.is_preset_amount or (cells.units is not None and self.is_preset_metric):
            return True
        if cells.is_words or cells.denominators is not None or self.stated_scale:
            return False
        resource = amount_names.find_resource(self.leaf_name)
        if not self.could_be_score:
            return resource is not None or amount_names.suggests_amount(self.leaf_name)
        if resource in ("time", "cost"):
            is_binary = cells.values.is_in([0.0, 1.0]).all() and (cells.values == 1).any()
            return not is_binary or bool(amount_names.parse_unit(self.leaf_name, self.name))
        return resource == "tokens" and (cells.values == 0).all()

    @property
    def is_verdict(self) -> bool:
        if self.stated_scale:
            return False
        if self.cells.is_blank:
            # As in a score file, an empty verdict takes the kind of the run that it is compared with.
            return True
        if not self.cells.is_words or (self.cells.values == PARTIAL_CREDIT).any():
            return False
        # If some grade word is neither 0 nor 1, a column of words is a score even in a run that never uses that word.
        has_partial_grade = any(value not in (0, 1) for _, value in self.table.options.values)
        return not has_partial_grade or self.read_scored_cells().str.to_lowercase().is_in(["true", "false"]).all()

    def fits_scale(self, scale: Scale) -> bool:
        return not mark_off_scale(self.cells.convert_to_scale(*scale), scale).any()

    def has_only_kind(self, kind: str) -> bool:
        """Return whether the export shows the kind of the field's results, and it is always `kind`."""
        kinds = self.table.read_detail(self.field, "kind")
        return kinds is not None and (kinds == kind).all()

    def _matches_any(self, patterns: Sequence[str]) -> bool:
        return any(headers.match_pattern(pattern, self.field) for pattern in patterns)


def list_profiles(table: Table, reserved_fields: Collection[str], failures: Failures) -> list[FieldProfile]:
    """Return the fields that the options or the preset's patterns select, less those that `--ignore` names.

    `reserved_fields` have another role, such as the id, and are listed only if the user named them as a metric.
    """
    options, preset = table.options, table.preset
    requests = {
        field: (flag, name)
        for flag, arguments in (
            ("--metric", options.metrics),
            ("--verdict", options.verdicts),
            ("--amount", options.amounts),
        )
        for field, name in _resolve_requested(table, flag, arguments).items()
    }
    preset_names = _match_fields(table, preset.user_fields) | _match_fields(table, (*preset.metrics, *preset.amounts))
    if preset.latency and (latency_field := table.find_field(preset.latency[0])):
        preset_names[latency_field] = "latency"
    scales = {headers.derive_criterion_name(name): scale for name, scale in options.scales_by_name.items()}

    profiles = []
    for field in table.fields:
        flag, name = requests.get(field) or (None, preset_names.get(field))
        is_excluded = flag is None and (
            field in reserved_fields or field in failures.fields or re.search(preset.ignored, field)
        )
        if name is None or is_excluded or any(headers.matches_name(ignored, field) for ignored in options.ignore):
            continue
        # The scale of a score `x` does not apply to its verdict `x_result`.
        scale_name = f"{name}_result" if field.endswith("_result") and not name.endswith("_result") else name
        scale = scales.get(headers.derive_criterion_name(scale_name)) or scales.get(
            headers.derive_criterion_name(field)
        )
        profiles.append(FieldProfile(table, field, name, flag, scale, failures.mark_filler(field)))
    return profiles


def _match_fields(table: Table, patterns: Sequence[str]) -> dict[str, str]:
    """Return each field that matches one of `patterns`, with the metric name that the longest such pattern extracts."""
    return {
        field: name
        for pattern in sorted(patterns, key=len)
        for field in table.fields
        if (name := headers.match_pattern(pattern, field))
    }


def _resolve_requested(table: Table, flag: str, arguments: Sequence[str]) -> dict[str, str]:
    """Return the metric name of each field that the `arguments` of `flag` select by name, pattern or criterion."""
    preset_names = _match_fields(table, (*table.preset.metrics, *table.preset.amounts))
    names_by_field: dict[str, str] = {}
    for argument in arguments:
        matches = _match_fields(table, [argument]) if "*" in argument else {}
        if not matches and not table.find_field(argument):
            criterion = headers.derive_criterion_name(argument)
            matches = {
                field: name for field, name in preset_names.items() if headers.derive_criterion_name(name) == criterion
            }
        if not matches:
            field = table.require_field(flag, argument)
            name = preset_names.get(field, field)
            is_path = field not in table.columns or " " not in field
            if is_path and name == field:
                name = next((key for key in reversed(field.split(".")) if key not in ("value", "score")), field)
            matches = {field: name}
        names_by_field |= matches
    return names_by_field
