"""The question, answer and reference in a row of promptfoo's output."""

import json
import re
from typing import Any, TypedDict

from oloproof.importers.content.fields import REFERENCE_NAMES, Record, get_path_value, to_list
from oloproof.importers.content.records import CaseContent
from oloproof.importers.content.text_format import format_value
from oloproof.ingest.record_batches import JsonNonObject

_REFERENCE_ASSERTION_TYPE = re.compile(
    r"(model-graded-)?factuality|similar|equals|context-recall|[bg]leu|rouge-n|meteor|levenshtein"
)
_TEMPLATE_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_RED_TEAM_KEYS = ("storedGraderResult", "redteamHistory", "redteamTreeHistory", "successfulAttacks", "stopReason")
_JUDGE_PATHS = (
    *("gradingResult", "success", "score", "namedScores", "failureReason", "error"),
    *(f"{prefix}metadata.{key}" for prefix in ("", "response.") for key in _RED_TEAM_KEYS),
)

_PROVIDER_ERROR = 2
"""A value of `failureReason`. After a failed assertion, `error` only repeats the reason."""


class _Assertion(TypedDict, total=False):
    type: Any
    metric: Any
    value: Any


class _Grading(TypedDict, total=False):
    reason: Any
    assertion: _Assertion | None
    componentResults: "list[_Grading | None] | None"


class _Prompt(TypedDict, total=False):
    raw: Any


class _Response(TypedDict, total=False):
    output: Any
    error: Any


_TestCase = TypedDict("_TestCase", {"vars": Any, "assert": list[_Assertion] | None}, total=False)


class ContentFields(TypedDict, total=False):
    """The fields of a row that `extract_content` reads, which are a small part of it."""

    testCase: _TestCase
    vars: Any
    prompt: _Prompt | None
    response: _Response | JsonNonObject
    gradingResult: _Grading | None
    failureReason: Any
    error: Any


def extract_content(row: Record) -> CaseContent:
    variables = row["testCase"].get("vars") or row.get("vars") or {}
    question = _parse_chat_prompt((row.get("prompt") or {}).get("raw")) or variables
    reference_variable = next((variables[name] for name in REFERENCE_NAMES if name in variables), None)
    reference = _list_expected_texts(row, variables) or reference_variable
    response = row["response"] if isinstance(row.get("response"), dict) else {}
    error = response.get("error") or (row.get("error") if row.get("failureReason") == _PROVIDER_ERROR else None)
    return CaseContent(row, question, response.get("output"), reference, _JUDGE_PATHS, error, _collect_reasons(row))


def _collect_reasons(row: Record) -> dict[str, Any]:
    """Return the reasons of each metric's assertions, and the overall reason under the names of the overall result."""
    grading = row.get("gradingResult") or {}
    reasons: dict[str, list[Any]] = {}
    for component in filter(None, grading.get("componentResults") or ()):
        if metric := (component.get("assertion") or {}).get("metric"):
            reasons.setdefault(str(metric), []).append(component.get("reason"))
    overall_names = ("score", "success", "overall_score", "overall_success")
    overall_reason = grading.get("reason")
    if str(overall_reason).startswith("Output not selected"):  # A lost `select-best` overwrites the row's own reason.
        component_reasons = (item.get("reason") for item in grading.get("componentResults") or () if item)
        overall_reason = [reason for reason in component_reasons if reason != overall_reason]
    return dict.fromkeys(overall_names, overall_reason) | reasons


def _parse_chat_prompt(prompt: Any) -> Any:
    """Return the messages if `prompt` is the JSON text of a chat, and otherwise `prompt` itself."""
    if not isinstance(prompt, str) or not prompt.lstrip().startswith("["):
        return prompt
    try:
        messages = json.loads(prompt)
    except (ValueError, RecursionError):
        return prompt
    return messages if get_path_value(messages, "0.role") else prompt


def _list_expected_texts(row: Record, variables: dict[str, Any]) -> list[str]:
    """Return the distinct texts that the assertions of `row` compare the output with, with `variables` filled in."""

    def render_variable(match: re.Match[str]) -> str:
        return format_value(get_path_value(variables, match[1])) or match[0]

    texts = []
    for assertion in to_list(row["testCase"].get("assert")):
        if _REFERENCE_ASSERTION_TYPE.fullmatch(str(assertion.get("type"))):
            text = format_value(assertion.get("value"))
            if not text.startswith("file:"):
                texts.append(_TEMPLATE_VARIABLE.sub(render_variable, text))
    return list(dict.fromkeys(texts))
