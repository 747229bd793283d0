"""Recognizing by name the columns that describe a row: its question, reference, run, trial, category or output."""

import re

from oloproof.importers.content.fields import REFERENCE_NAMES
from oloproof.importers.table import headers

QUESTION_NAMES = ("question", "user_question", "user_input", "user_query", "query", "problem", "ticket", "utterance")
"""The names of a column that holds the dataset's own question, the most certain first."""
INPUT_NAMES = ("input", "inputs", "request")
"""The names of a column that holds either the question or the prompt that was rendered from it."""
_REFERENCE_NAME = re.compile(
    "|".join(REFERENCE_NAMES) + "|(expected|reference|gold|golden|correct|true|ground_truth)_(answer|response|output)"
    "(_value)?|(expected|gold|true)_label|references|truth|answer_key|target"
)
_OUTPUT_WORD = re.compile(
    r"(^|_)(answers?|responses?|outputs?|completions?|pred|predicted|predictions?|reply|generated|generations?|actual"
    r"|detected|rewritten|summary|translation|hypothesis|results?|status|outcome|verdict|grade|errors?|failure"
    r"|exception|reasons?|reasoning|rationale|explanation|justification|critique|feedback|comments?|notes?|contexts?"
    r"|retrieved|trace|spans?|logs?|timestamp|date|time|at)(_|$)"
)
_RUN_NAME = re.compile(
    r"(model|llm|system|provider|variant|agent|engine|method|config|configuration|experiment|checkpoint|pipeline|arm)"
    r"(_(name|id|version))?|prompt_(name|version|variant)|run_name|version|temperature"
)
_TRIAL_NAME = re.compile(
    r"(trial|epoch|repeat|repetition|rep|attempt|iteration|sample|rollout|run|seed|rater|annotator|reviewer|labell?er"
    r"|judge|grader)(_(id|idx|index|no|num|number))?|(judge|grader)_(model|name)"
)
_JUDGE_WORD = re.compile("judge|grader|evaluator")
_CATEGORY_NAME = re.compile(
    r"(.*_)?(category|subcategory|topic|subject|domain|area|lang|language|locale|country|region|market|type|kind"
    r"|difficulty|level|tier|segment|persona|channel|product|feature|team|department|scenario|skill|genre|suite"
    r"|section|split|subset|dataset|benchmark|task|source|group|tag)|slice_.+"
)
_TURN_NAME = re.compile(r"(turn|step|part)(_(id|idx|index|no|num|number))?")
_ID_SUFFIXES = ("id", "name", "key", "case", "uuid")
_PER_RUN_WORDS = ("trace", "run", "span")


def is_output(field: str) -> bool:
    """Return whether `field` is named like something that the evaluated system, its judge or the harness produced."""
    return not is_reference(field) and bool(_OUTPUT_WORD.search(headers.normalize_name(field)))


def is_question(field: str) -> bool:
    return headers.get_leaf_name(field) in (*QUESTION_NAMES, *INPUT_NAMES) and not is_output(field)


def is_reference(field: str) -> bool:
    """Return whether `field` is named like an answer key. LangSmith puts each part of one under `reference.`."""
    parent = field.rpartition(".")[0]
    if parent == "reference":
        return True
    return parent in ("", "inputs") and bool(_REFERENCE_NAME.fullmatch(headers.get_leaf_name(field)))


def is_id(field: str) -> bool:
    """Return whether `field` is named like an id that is the same for a case in every run."""
    has_id_suffix = headers.get_leaf_name(field).rpartition("_")[2] in _ID_SUFFIXES
    return has_id_suffix and not is_run(field) and not any(word in field for word in _PER_RUN_WORDS)


def is_run(field: str) -> bool:
    """Return whether `field` is named like the evaluated system or one of its settings."""
    return bool(_RUN_NAME.fullmatch(headers.get_leaf_name(field))) and not _JUDGE_WORD.search(field.lower())


def is_trial(field: str) -> bool:
    return bool(_TRIAL_NAME.fullmatch(headers.get_leaf_name(field)))


def is_certain_trial(field: str) -> bool:
    """Return whether `field` names a rater or a repeat. A `run`, an `attempt` or a `judge` may be something else."""
    return is_trial(field) and not re.match("run|attempt|iteration|judge|grader", headers.get_leaf_name(field))


def is_category(field: str) -> bool:
    return bool(_CATEGORY_NAME.fullmatch(headers.get_leaf_name(field))) and not is_output(field)


def is_turn(field: str) -> bool:
    return bool(_TURN_NAME.fullmatch(headers.get_leaf_name(field)))


def is_ignored(field: str, ignored_names: tuple[str, ...]) -> bool:
    """Return whether one of `ignored_names`, the arguments of `--ignore`, refers to `field`."""
    return any(headers.matches_name(name, field) for name in ignored_names)
