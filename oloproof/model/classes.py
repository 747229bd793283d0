"""A classifier's classes, the counts of its predictions, and the statistics that a rule can ask of them."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

ACCURACY = "accuracy"
"""The name of the verdict that `--expected` and `--predicted` give."""
CLASS_SLICE = "class"
OTHER, MISSING, CRASHED = -1, -2, -3
"""In place of the index of a class: a prediction that is no class, a label or prediction that is absent, and a crash
that counts as a failure, which is the worst prediction for whichever class is measured."""
StatisticName = Literal["precision", "recall", "f1", "macro_f1"]
PER_CLASS_STATISTICS: tuple[StatisticName, ...] = ("precision", "recall", "f1")
_SYNONYMS = {"true": "1", "yes": "1", "1.0": "1", "false": "0", "no": "0", "0.0": "0"}


def to_class_key(label: str) -> str:
    """Return what all spellings of the class `label` have in common, such as `Spam` and `spam.`, or `true` and `1`."""
    key = unicodedata.normalize("NFKC", label).strip().casefold().removesuffix(".")
    return _SYNONYMS.get(key, key)


def digest_prediction(label: str) -> str:
    """Return what is stored for a prediction that is none of its file's classes, and so may be content."""
    return "other-" + hashlib.sha256(to_class_key(label).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class ClassStatistic:
    """The statistic `name` of the class `class_name`, which is None for `macro_f1`."""

    name: StatisticName
    class_name: str | None = None


@dataclass(frozen=True)
class ClassCounts:
    """How many cases have each combination of label and predictions.

    Each of `cells` is a label, the baseline's prediction, the candidate's, and a count. The first three are indices
    into `classes`, or one of the codes above. Unless it `is_change`, the baseline's prediction is always `OTHER`.
    """

    classes: tuple[str, ...]
    cells: tuple[tuple[int, int, int, int], ...]
    is_change: bool

    @cached_property
    def _indices_by_key(self) -> dict[str, int]:
        return {to_class_key(label): index for index, label in enumerate(self.classes)}

    def find_class(self, label: str) -> int | None:
        return self._indices_by_key.get(to_class_key(label))

    def count_labels(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for label, _, _, count in self.cells:
            counts[label] += count
        return counts

    def count_confusion(self, column: int, classes: Collection[int]) -> Counter[tuple[int, int]]:
        """Count the cases by their label and the prediction in `column`, which is `OTHER` unless among `classes`."""
        counts: Counter[tuple[int, int]] = Counter()
        for cell in self.cells:
            counts[cell[0], cell[column] if cell[column] in classes or cell[column] == MISSING else OTHER] += cell[3]
        return counts
