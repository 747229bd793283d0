"""The role of each field of a table: as the project file declares it, or else from one ordered table of rules."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from oloproof.errors import InputError
from oloproof.importers.table import amount_names, headers, judge_columns
from oloproof.importers.table.failures import Failures
from oloproof.importers.table.profiles import FieldProfile, list_profiles
from oloproof.importers.table.table import Table
from oloproof.ingest.criterion_selection import UNIT_SCALE, USUAL_SCALES, Scale, propose_scale
from oloproof.ingest.options import AmbiguousInputError
from oloproof.model.criterion import CriterionKind, Declaration
from oloproof.safe_text import quote_text


class Role(Enum):
    """What a field is. Unless it is a criterion or `UNUSED`, a note says that it was left out."""

    VERDICT = auto()
    SCORE = auto()
    AMOUNT = auto()
    UNSCALED = auto()
    """Numbers outside 0 to 1, with no stated scale."""
    UNKNOWN_GRADES = auto()
    """A result in words that have no known value."""
    SKIPPED = auto()
    TEXT = auto()
    UNUSED = auto()


_ROLES_BY_KIND = {
    CriterionKind.PASS_FAIL: Role.VERDICT,
    CriterionKind.SCORE: Role.SCORE,
    CriterionKind.AMOUNT: Role.AMOUNT,
    CriterionKind.PREFERENCE: Role.SCORE,
}
_RULES: tuple[tuple[Callable[[FieldProfile], bool], Role], ...] = (
    # What the user or the tool states.
    (lambda field: field.flag == "--amount", Role.AMOUNT),
    (lambda field: field.flag == "--verdict", Role.VERDICT),
    (lambda field: field.flag is None and field.has_only_kind("expectation"), Role.SKIPPED),
    (lambda field: field.user_scale is not None and field.is_unlisted, Role.SKIPPED),
    (lambda field: field.is_user_score and field.is_verdict, Role.VERDICT),
    (lambda field: field.is_user_score and (bool(field.stated_scale) or field.fits_scale(UNIT_SCALE)), Role.SCORE),
    (lambda field: field.is_user_score, Role.UNSCALED),
    (lambda field: field.latency_unit is not None, Role.AMOUNT),
    (lambda field: bool(field.unknown_grades), Role.UNKNOWN_GRADES),
    # What the values show to be no score.
    (lambda field: field.is_text, Role.TEXT),
    (lambda field: field.is_placeholder or field.is_row_number, Role.UNUSED),
    (lambda field: field.is_setting or field.is_identifier, Role.SKIPPED),
    (lambda field: field.is_empty_non_metric or field.is_answer_content, Role.SKIPPED),
    (lambda field: field.is_amount or field.is_count, Role.AMOUNT),
    # What could be a score.
    (lambda field: not field.is_preset_metric, Role.UNUSED),
    (lambda field: field.is_unlisted, Role.SKIPPED),
    (lambda field: field.is_verdict, Role.VERDICT),
    (lambda field: bool(field.stated_scale) or field.fits_scale(UNIT_SCALE), Role.SCORE),
    (lambda _: True, Role.UNSCALED),
)
"""The first rule that holds for a field gives its role."""


@dataclass(frozen=True, eq=False)
class ColumnSchema:
    """A field with its `role`, and its `name` as a criterion.

    Attributes:
        scale: The scale of a score, or None if nothing states one and it is 0 to 1.
        unit: The unit that the project file declares for an amount, or None if it does not.
    """

    profile: FieldProfile
    name: str
    role: Role
    scale: Scale | None = None
    unit: str | None = None
    is_declared: bool = False
    is_scale_assumed: bool = False

    @property
    def field(self) -> str:
        return self.profile.field

    @property
    def is_criterion(self) -> bool:
        return self.role in (Role.VERDICT, Role.SCORE, Role.AMOUNT, Role.UNSCALED)


@dataclass(frozen=True)
class TableSchema:
    """The `columns` that could be criteria.

    Attributes:
        undeclared: The names of the scores that the project file neither declares nor ignores.
        ignored: The values of `--ignore` that name something in the table.
    """

    columns: Sequence[ColumnSchema]
    undeclared: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @property
    def criteria(self) -> list[ColumnSchema]:
        return [column for column in self.columns if column.is_criterion]

    def list_fields(self, role: Role) -> list[str]:
        return [column.field for column in self.columns if column.role is role]


def build_schema(
    table: Table, reserved_fields: Collection[str], failures: Failures, judges: Sequence[judge_columns.JudgeColumn]
) -> TableSchema:
    """Return the schema of `table`, whose `reserved_fields` have another role. Raise InputError if it is ambiguous."""
    options = table.options
    columns = [_infer_column(profile) for profile in list_profiles(table, reserved_fields, failures)]
    if options.is_proposal or options.declarations:
        columns = [
            _propose_scale(column, judge_columns.find_maximum(table, judges, column.field)) for column in columns
        ]
    columns = _disambiguate_names(columns)
    names = [*table.columns, *table.fields, *(column.name for column in columns)]
    ignored = tuple(option for option in options.ignore if any(headers.matches_name(option, name) for name in names))
    ignored_names = set(map(headers.derive_criterion_name, options.ignore))
    columns = [column for column in columns if column.name not in ignored_names]
    schema = _apply_declarations(table, columns) if options.declarations else TableSchema(columns)
    _require_grade_values(table, schema)
    _require_scales(table, schema)
    _require_distinct_names(table, schema)
    return replace(schema, ignored=ignored)


def _infer_column(profile: FieldProfile) -> ColumnSchema:
    role = next(role for holds, role in _RULES if holds(profile))
    scale = profile.stated_scale if role is Role.SCORE else None
    return ColumnSchema(profile, headers.derive_criterion_name(profile.name), role, scale)


def _propose_scale(column: ColumnSchema, stated_maximum: float | None) -> ColumnSchema:
    """Return an unscaled `column` as a score up to `stated_maximum` or on the smallest usual scale, or as an amount."""
    profile = column.profile
    if column.role is Role.SCORE and not column.scale and profile.cells.number_count:
        # A value of 1 is the top of the scale 0 to 1, and the bottom of the scale 1 to 5.
        return replace(
            column, is_scale_assumed=profile.cells.denominators is None and (profile.cells.values == 1).all()
        )
    if column.role is not Role.UNSCALED:
        return column
    minimum, maximum = profile.cells.values.drop_nulls().sort().gather([0, -1])
    # A ratio such as `4/5` fits only the scale that ends at its denominator.
    scales = list(USUAL_SCALES)
    if stated_maximum:
        scales = [*(scale for scale in scales if scale[1] == stated_maximum), (0.0, stated_maximum), *scales]
    scale = next(filter(profile.fits_scale, scales), None) or propose_scale(minimum, maximum)
    is_count = minimum >= 0 and not profile.is_user_score and amount_names.suggests_count(profile.leaf_name)
    if scale is None or is_count:
        return replace(column, role=Role.AMOUNT)
    return replace(column, role=Role.SCORE, scale=scale, is_scale_assumed=True)


def _disambiguate_names(columns: Sequence[ColumnSchema]) -> list[ColumnSchema]:
    """Add a suffix to a verdict or an amount that has the name of a score, as with Azure's `x` and `x_result`."""
    graded = [column for column in columns if column.is_criterion and column.role is not Role.AMOUNT]
    renamed = []
    for column in columns:
        namesakes = [other for other in graded if other.name == column.name and other is not column]
        suffix = ""
        if namesakes and column.field.endswith("_result"):
            suffix = "_result"
        elif column.role is Role.VERDICT and any(other.role is not Role.VERDICT for other in namesakes):
            suffix = "_passed"
        elif column.role is Role.AMOUNT and (namesakes or _is_shadowed_latency(column, columns)):
            suffix = "_amount"
        renamed.append(replace(column, name=column.name + suffix))
    return renamed


def _is_shadowed_latency(column: ColumnSchema, columns: Sequence[ColumnSchema]) -> bool:
    """Return whether `column` is the tool's latency, and the user has an amount of that name too."""
    return column.profile.latency_unit is not None and any(
        other.role is Role.AMOUNT and other.name == column.name and other is not column for other in columns
    )


def _apply_declarations(table: Table, columns: Sequence[ColumnSchema]) -> TableSchema:
    """Give each declared column its declared role, whatever its values, and leave every other out."""
    declarations = {declaration.name: declaration for declaration in table.options.declarations}
    criterion_names = {column.name for column in columns if column.is_criterion}
    declared_columns, undeclared = [], []
    for column in columns:
        declaration = declarations.get(column.name)
        if declaration and (column.is_criterion or column.name not in criterion_names):
            role = _ROLES_BY_KIND[declaration.kind]
            _require_declared_scale(table, column, declaration)
            declared_columns.append(
                ColumnSchema(column.profile, column.name, role, declaration.scale, declaration.unit, is_declared=True)
            )
        elif column.role in (Role.VERDICT, Role.SCORE, Role.UNKNOWN_GRADES) and not column.profile.cells.is_blank:
            undeclared.append(column.name)
        else:
            declared_columns.append(replace(column, role=Role.SKIPPED) if column.is_criterion else column)
    return TableSchema(declared_columns, tuple(undeclared))


def _require_declared_scale(table: Table, column: ColumnSchema, declaration: Declaration) -> None:
    header_scale = headers.parse_scale(column.profile.name)
    declared_scale = declaration.scale or UNIT_SCALE
    if header_scale and declaration.kind is not CriterionKind.AMOUNT and header_scale != declared_scale:
        raise InputError(
            f"{table.origin}: the header of {quote_text(column.name)} states the scale {header_scale[0]:g} to "
            f"{header_scale[1]:g}, but the project file declares {declared_scale[0]:g} to {declared_scale[1]:g}. "
            "Correct the header, or its entry under criteria.",
            code="inconsistent_criterion",
        )


def _require_grade_values(table: Table, schema: TableSchema) -> None:
    columns = [column for column in schema.columns if column.role is Role.UNKNOWN_GRADES]
    if columns:
        words = dict.fromkeys(word for column in columns for word in column.profile.unknown_grades)
        raise AmbiguousInputError(
            f"{table.origin}: {headers.format_names([column.field for column in columns])} is named like a result, "
            "but has words with no known value. Replace each NUMBER with 1 for a pass, 0 for a fail, or a fraction. "
            "If it is not a result, give --ignore instead.",
            [argument for word in words for argument in ("--value", f"{word}=NUMBER")],
        )


def _require_scales(table: Table, schema: TableSchema) -> None:
    names = [column.name for column in schema.columns if column.role is Role.UNSCALED]
    if names:
        raise AmbiguousInputError(
            f"{table.origin}: the scale of {headers.format_names(schema.list_fields(Role.UNSCALED))} is not stated, "
            "and is not 0 to 1. Put the lowest and the highest possible score for LOW and HIGH. For a time, a cost or "
            "a count, give --amount instead; to leave a column out, give --ignore.",
            [word for name in names for word in ("--scale", f"{name}=LOW:HIGH")],
        )


def _require_distinct_names(table: Table, schema: TableSchema) -> None:
    fields_by_name: dict[str, str] = {}
    for column in schema.criteria:
        first_field = fields_by_name.setdefault(column.name, column.field)
        if first_field != column.field:
            raise InputError(
                f"{table.origin}: {headers.format_names([first_field, column.field])} would both be called "
                f"{quote_text(column.name)}. Rename one, or choose with --metric.",
                code="duplicate_column",
            )
