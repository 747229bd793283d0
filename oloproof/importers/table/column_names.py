"""Recognizing by name the columns of a user's table that hold a result, an answer or nested scores."""

import re

from oloproof.importers.table import headers, roles

_VERDICTS = "ok|pass|passed|correct|success|solved|resolved|match|exact_match|result|verdict|outcome|grade"
_QUALITIES = (
    "correctness|quality|accuracy|safety|relevance|relevancy|faithfulness|groundedness|helpfulness|coherence|fluency"
    "|hallucination|toxicity|judge?ment|assessment|evaluation"
)
_VERDICT_NAME = re.compile(rf"((is|test|eval|overall|final|answer)_)?({_VERDICTS})")
_RESULT_NAME = re.compile(
    rf"(.*_)?({_VERDICTS}|score|rating|eval|precision|recall|f1|reward|({_QUALITIES})(_(label|level|tier))?)"
)
_CERTAIN_ANSWER_NAME = re.compile(
    r"(y_|model_)?(pred|prediction|predicted)(_(label|class|value|answer))?|got|actual|output"
    r"|(model|actual|generated|bot|llm|extracted|parsed)_(answer|output|response|label|value)"
)
_ANSWER_NAME = re.compile(r"(final_)?(answer|response)")
_CERTAIN_KEY_NAME = re.compile(
    r"gold|golden|ground_truth|truth|answer_key|target|reference"
    r"|(expected|gold|golden|reference|true|target|ground_truth)_(answer|output|response|label|class|value)"
)
_KEY_NAME = re.compile(r"expected|label|y_true|gt|solution|correct_(answer|option|choice)")
_CONTENT_CONTAINER_NAME = re.compile(
    r"(.*_)?(docs|documents?|chunks?|sources|hits|args|arguments|tool_calls?|logprobs|probs|probabilities|choices)"
    r"|retrieved(_.*)?"
)
_METADATA_CONTAINER_NAME = re.compile(r"(.*_)?(metadata|meta|tags|config|params|parameters|settings|options|vars)")
_GROUP_NAME = re.compile(r"(conversation|chat|session|thread|dialog|dialogue|document|cluster|group)(_(id|name))?")


def is_verdict(field: str) -> bool:
    """Return whether `field` is named like the overall verdict of a case, of which false is a failure."""
    return bool(_VERDICT_NAME.fullmatch(headers.get_leaf_name(field)))


def is_result(field: str) -> bool:
    """Return whether `field` is named like a score or a verdict, and not like the expected one."""
    name = headers.get_leaf_name(field)
    return bool(_RESULT_NAME.fullmatch(name)) and not name.startswith(("expected_", "gold_", "target_", "reference_"))


def is_certain_answer(field: str) -> bool:
    return bool(_CERTAIN_ANSWER_NAME.fullmatch(headers.get_leaf_name(field)))


def is_answer(field: str) -> bool:
    """Return whether `field` may hold the system's answer. A boolean `answer` may be a verdict instead."""
    return is_certain_answer(field) or bool(_ANSWER_NAME.fullmatch(headers.get_leaf_name(field)))


def is_certain_answer_key(field: str) -> bool:
    return bool(_CERTAIN_KEY_NAME.fullmatch(headers.get_leaf_name(field)))


def is_answer_key(field: str) -> bool:
    """Return whether `field` may hold the answer key. A boolean `label` may be a verdict instead."""
    return is_certain_answer_key(field) or bool(_KEY_NAME.fullmatch(headers.get_leaf_name(field)))


def is_group(field: str) -> bool:
    return bool(_GROUP_NAME.fullmatch(headers.normalize_name(field)))


def may_contain_scores(key: str) -> bool:
    """Return whether the object under `key` may contain scores: it is not a question, an answer or a context."""
    is_content = headers.is_plain_content(key) or is_answer(key) or is_answer_key(key) or roles.is_reference(key)
    return not (is_content or _CONTENT_CONTAINER_NAME.fullmatch(headers.get_leaf_name(key)))


def may_be_nested_score(path: str) -> bool:
    """Return whether the dotted `path` may lead to a score. Within metadata, only a result's name does."""
    *parents, _ = keys = path.split(".")
    if not all(map(may_contain_scores, parents)) or not all(map(headers.is_safe_to_show, keys)):
        return False
    is_metadata = any(_METADATA_CONTAINER_NAME.fullmatch(headers.normalize_name(key)) for key in parents)
    return not is_metadata or is_result(path)
