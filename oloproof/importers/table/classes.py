"""Reading a classifier's table: the verdict `accuracy` from a label and a prediction, and the class of each."""

import re
from typing import NamedTuple

import polars as pl

from oloproof import limits
from oloproof.importers.table import column_names, headers, identity, roles
from oloproof.importers.table.derived import DerivedMetric
from oloproof.importers.table.table import Table
from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.export_attributes import is_category_label
from oloproof.ingest.options import ImportKeywords
from oloproof.model.classes import ACCURACY, digest_prediction, to_class_key

_PREDICTION_NAME = re.compile(r"(y_|model_)?(pred|prediction|predicted)(_\w+)?|\w+_(pred|prediction|predicted)")
_LABEL_NAME = re.compile(
    r"(y|labels?|class|category|intent)|(actual|true|expected|gold|correct)(_\w+)?|\w+_(true|gold|label|expected)"
)
_MIN_CASES_PER_CLASS = 3


class ClassFields(NamedTuple):
    """The fields that `--expected` and `--predicted` name, or that were recognised as those."""

    expected: str
    predicted: str

    @property
    def keywords(self) -> ImportKeywords:
        return {"expected": self.expected, "predicted": self.predicted}


def _is_prediction(field: str) -> bool:
    return bool(_PREDICTION_NAME.fullmatch(headers.get_leaf_name(field)))


def _is_label(field: str) -> bool:
    is_named = column_names.is_answer_key(field) or _LABEL_NAME.fullmatch(headers.get_leaf_name(field))
    return bool(is_named) and not _is_prediction(field) and not column_names.is_verdict(field)


def may_hold_classes(field: str) -> bool:
    return _is_prediction(field) or _is_label(field)


def find_unique_fields(fields: list[str]) -> ClassFields | None:
    """Return the label and the prediction among `fields` by name, or None unless there is exactly one of each."""
    labels, predictions = list(filter(_is_label, fields)), list(filter(_is_prediction, fields))
    return ClassFields(labels[0], predictions[0]) if len(labels) == len(predictions) == 1 else None


def choose_fields(table: Table) -> ClassFields | None:
    """Return the fields that the options name, or without a project file, a pair whose names and values fit."""
    options = table.options
    if options.expected and options.predicted:
        return ClassFields(
            table.require_field("--expected", options.expected), table.require_field("--predicted", options.predicted)
        )
    if options.declarations or options.metrics or not table.preset.is_generic or table.find_field(ACCURACY):
        return None
    fields = [
        field for field in table.fields if not roles.is_ignored(field, options.ignore) and field not in options.verdicts
    ]
    labels = sorted(filter(_is_label, fields), key=lambda field: not column_names.is_answer_key(field))
    pairs = (ClassFields(label, prediction) for prediction in filter(_is_prediction, fields) for label in labels)
    return next((pair for pair in pairs if _shares_classes(table, pair)), None)


def _shares_classes(table: Table, fields: ClassFields) -> bool:
    """Return whether the labels are a few short classes, and the predictions are classes too and not probabilities."""
    labels, predictions = (identity.read_labels(table, field).drop_nulls() for field in fields)
    classes = labels.unique()
    if not 1 < classes.len() <= min(limits.SLICE_VALUES, labels.len() / _MIN_CASES_PER_CLASS):
        return False
    if _has_fractions(classes) or not all(is_category_label(label.removesuffix(".")) for label in classes):
        return False
    class_keys = set(map(to_class_key, classes))
    return not _has_fractions(predictions) and not class_keys.isdisjoint(map(to_class_key, predictions.unique()))


def _has_fractions(labels: pl.Series) -> bool:
    """Return whether most `labels` are numbers that are not whole."""
    return 2 * labels.str.contains(r"^-?\d*[.,]\d+([eE]-?\d+)?$").sum() > labels.len()


def read_labels(table: Table, field: str) -> pl.Series:
    """Return each row's class under `field`, in one spelling for each class."""
    labels = identity.read_labels(table, field)
    distinct = labels.drop_nulls().unique().sort()
    if distinct.len() > limits.SLICE_VALUES or not all(is_category_label(text.removesuffix(".")) for text in distinct):
        table.errors.stop(
            0,
            f"{headers.format_names([field])} reads like content, which is never stored. Give --expected a column of "
            f"at most {limits.SLICE_VALUES:,} short classes. For free text, export a verdict on each answer.",
            code="slice_holds_content",
        )
    spellings: dict[str, str] = {}
    return labels.replace({text: spellings.setdefault(to_class_key(text), text.removesuffix(".")) for text in distinct})


def digest_labels(labels: pl.Series) -> pl.Series:
    """Return a hexadecimal digest of each of `labels`, which is the same for every spelling of a class."""
    digests = {label: compute_digest(to_class_key(label)) for label in labels.drop_nulls().unique()}
    return labels.replace(digests)


def read_metric(table: Table, fields: ClassFields, labels: pl.Series) -> DerivedMetric:
    """Return whether each prediction is its row's class in `labels`; null if either is blank."""
    predictions = identity.read_labels(table, fields.predicted)
    classes = {to_class_key(label): label for label in labels.drop_nulls().unique()}
    stored = {
        text: classes.get(to_class_key(text)) or digest_prediction(text) for text in predictions.drop_nulls().unique()
    }
    predicted = predictions.replace(stored)
    is_class = predicted.is_in(list(classes.values()))
    is_unusable = predicted.count() and not is_class.any() and not table.options.declarations
    if is_unusable or _has_fractions(predictions.filter(~is_class).extend_constant("", int(is_class.sum()))):
        table.errors.stop(
            table.find_first_line(~is_class),
            f"{headers.format_names([fields.predicted])} does not hold the classes of "
            f"{headers.format_names([fields.expected])}. Give --predicted a column with the class itself, spelled as "
            "the labels are, and not its probability.",
            code="invalid_class",
        )
    note = (
        f"'{ACCURACY}' is whether {headers.format_names([fields.predicted])} has the class in "
        f"{headers.format_names([fields.expected])}."
    )
    values, details = (predicted == labels).cast(pl.Float64), {"predicted": predicted}
    return DerivedMetric(ACCURACY, fields.predicted, values, True, frozenset(["classes", "computed"]), details, note)
