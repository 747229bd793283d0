"""What the name of a column says about an amount. Each function takes a name in snake case."""

import re
from typing import Literal

from oloproof.io.cell_parsing import CURRENCIES, SECONDS_PER_UNIT, UNIT_SPELLINGS

Resource = Literal["time", "cost", "tokens"]
"""What a system spends, so that less of it is better."""

UNKNOWN_TIME_UNIT = "time"
"""The unit of a duration for which neither the column's name nor its cells give one."""

_QUALIFIERS = (
    r"((total|avg|average|mean|median|p\d+|est|estimated|num|n|input|output|prompt|completion|reasoning|thinking|cached"
    r"|context|response|answer|request|query|call|api|llm|model|agent|judge|tool|search|retrieval|embedding|rerank"
    r"|generation|gen|inference|processing|execution|exec|run|eval|task|wall|clock|cpu|gpu|e2e|wait|usage|token)_)*"
)
_STATISTICS = r"p\d+|avg|mean|median|min|max|total|taken|spent|used|per_(case|query|request|call|token)"
_TIME_UNITS = "s|secs?|seconds|ms|msec|millis|milliseconds|us|ns|minutes|hours"
_CURRENCY_CODES = "usd|eur|gbp|jpy|cny|inr|chf"
_RESOURCE_NAMES: dict[Resource, re.Pattern[str]] = {
    "time": re.compile(
        rf"((\w+_)?(latency|duration|elapsed|runtime|ttft)|{_QUALIFIERS}(time|seconds|ms)|time_to_first_\w+)"
        rf"(_(time|in|{_STATISTICS}|{_TIME_UNITS}))*"
    ),
    "cost": re.compile(rf"{_QUALIFIERS}(cost|spend|usd)(_(in|cents|{_STATISTICS}|{_CURRENCY_CODES}))*"),
    "tokens": re.compile(rf"{_QUALIFIERS}(tokens|token_count)(_(in|out|input|output|count|{_STATISTICS}))*"),
}
_JUDGMENT_WORD = re.compile(
    r"(^|_)(is|has|low|good|ok|acceptable|correct|valid|meets?|met|within|under|below|no|saved?|savings?|remaining"
    r"|left|uptime|budget|score)(_|$)"
)
_AMOUNT_SUFFIX = re.compile(rf"\w+_(time|cost|tokens|token_count|seconds|ms|{_CURRENCY_CODES})(_({_TIME_UNITS}))?")
_TOKEN_RATE = re.compile(r"(\w+_)?tok(en)?s?(_per)?_(s|sec|second)")
_RATE = re.compile(r"(\w+_)?(throughput|tps|qps|rps|\w+_per_(s|sec|second|min|minute|hour|dollar|usd))(_\w+)?")
_COUNT = re.compile(r"(n|num|number)_\w+|(\w+_)?(count|length|len|size|steps|turns|calls|retries|words|chars)")
_CERTAIN_COUNT = re.compile(r"(n|num|number)_\w+|\w+_count|(\w+_)?(retries|attempts|tries|calls|turns)|steps|warnings")
_UNIT_SUFFIX = re.compile(rf"(?:^|_)({_TIME_UNITS}|{_CURRENCY_CODES}|tokens)(?:_(?:{_STATISTICS}))*$")


def find_resource(name: str) -> Resource | None:
    """Return the resource that `name` names beyond doubt: `response_time` does, and `resolved_first_time` does not."""
    if _JUDGMENT_WORD.search(name):
        return None
    return next((resource for resource, pattern in _RESOURCE_NAMES.items() if pattern.fullmatch(name)), None)


def suggests_amount(name: str) -> bool:
    """Return whether `name` is that of a rate or ends as an amount's does, which a score's name may too."""
    return _is_rate(name) or bool(_AMOUNT_SUFFIX.fullmatch(name))


def suggests_count(name: str) -> bool:
    return bool(_COUNT.fullmatch(name)) or is_certain_count(name)


def is_certain_count(name: str) -> bool:
    """Return whether `name` is that of a count even if its values are only 0 and 1."""
    return bool(_CERTAIN_COUNT.fullmatch(name)) and not _JUDGMENT_WORD.search(name)


def parse_unit(name: str, header: str) -> str:
    """Return the unit that `name` ends with or that its unnormalized `header` shows as a symbol, or else ""."""
    if _is_rate(name):
        return "tokens/s" if _TOKEN_RATE.fullmatch(name) else ""
    if suffix := _UNIT_SUFFIX.search(name):
        return UNIT_SPELLINGS[suffix[1]]
    return next((currency for symbol, currency in CURRENCIES.items() if symbol in header), "")


def is_lower_better(name: str, unit: str) -> bool:
    """Return whether the amount `name` in `unit` is known to be a duration, a cost or a count of tokens."""
    if _is_rate(name) or _JUDGMENT_WORD.search(name):
        return False
    return find_resource(name) is not None or unit in (*SECONDS_PER_UNIT, "tokens") or "cost" in name.split("_")


def _is_rate(name: str) -> bool:
    return bool(_TOKEN_RATE.fullmatch(name) or _RATE.fullmatch(name))
