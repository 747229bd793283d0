"""Streaming of the test cases in a JUnit XML report. No entity is expanded, and no error quotes content."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NoReturn
from xml.parsers import expat

from oloproof import limits
from oloproof.errors import InputError
from oloproof.io.source import Source

Attributes = dict[str, str]


class Outcome(IntEnum):
    """The result of a test. Where a report gives several for one test, the greatest applies."""

    PASSED = 0
    FLAKY = 1
    SKIPPED = 2
    ERRORED = 3
    FAILED = 4


_OUTCOME_BY_TAG = {
    "flakyFailure": Outcome.FLAKY,
    "flakyError": Outcome.FLAKY,
    "skipped": Outcome.SKIPPED,
    "error": Outcome.ERRORED,
    "rerunError": Outcome.ERRORED,
    "failure": Outcome.FAILED,
    "rerunFailure": Outcome.FAILED,
}
_OUTCOME_BY_STATUS = {
    **dict.fromkeys(("notrun", "disabled", "skipped"), Outcome.SKIPPED),
    **dict.fromkeys(("fail", "failed", "failure"), Outcome.FAILED),
    "error": Outcome.ERRORED,
}
_SUITE_TAGS = ("testsuite", "testsuites")


@dataclass(slots=True)
class CaseElement:
    """One `<testcase>`. `messages` and `output` are content, and are filled only on request."""

    suite: str
    class_name: str
    name: str
    time: str | None
    line: int
    outcome: Outcome
    properties: tuple[tuple[str, str], ...] = ()
    messages: tuple[list[str], ...] = ()
    """For each failure, error or skip, its `message` and then the pieces of its text."""
    output: list[str] | None = None


@dataclass(slots=True)
class _Suite:
    name: str
    line: int
    declares_failures: bool
    first_case_index: int


def raise_suite_error(source: Source, line: int) -> NoReturn:
    """Refuse a report in which a suite failed outside its tests, because the tests that it lacks would look retired."""
    raise InputError(
        f"{source.name}, line {line}: a suite was interrupted or failed outside its tests, as on an import error or in "
        "a hook, so its tests were not all run. Fix the cause, which the runner's output shows, and run them again.",
        code="incomplete_export",
    )


class ReportParser:
    """Parses the report `source` once. Messages and output are kept only if `keeps_content`."""

    def __init__(self, source: Source, encoding: str, keeps_content: bool = False) -> None:
        self._source, self._encoding, self._keeps_content = source, encoding, keeps_content
        self._cases: list[CaseElement] = []
        self._suites: list[_Suite] = []
        self._case: CaseElement | None = None
        self._depth = 0
        # By default the XML declaration names the encoding. With --encoding, the chunks arrive as UTF-8.
        self._parser = expat.ParserCreate(None if encoding == "utf-8" else "utf-8")
        self._parser.StartElementHandler = self._start_element
        self._parser.EndElementHandler = self._end_element
        self._parser.EntityDeclHandler = self._reject_entity

    def parse_cases(self) -> list[CaseElement]:
        """Return the test cases in document order. Raise InputError unless the report is whole."""
        if not self._source.size:
            raise InputError(f"{self._source.name}: is empty. Run the tests again.", code="file_empty")
        try:
            for chunk in self._source.read_chunks(self._encoding):
                self._parser.Parse(chunk)
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            cause = (
                f"is cut off or is not XML ({expat.ErrorString(error.code)}). Give the report as the runner wrote it."
            )
            raise InputError(self._locate_message(cause), code="file_damaged") from None
        except InputError:
            raise
        except (LookupError, ValueError):
            cause = "declares an encoding that XML parsers do not support. Name it with --encoding."
            raise InputError(self._locate_message(cause), code="invalid_encoding") from None
        return self._cases

    def _locate_message(self, cause: str) -> str:
        return f"{self._source.name}, line {self._parser.CurrentLineNumber}: {cause}"

    def _reject_entity(self, *_declaration: object) -> NoReturn:
        cause = "declares an XML entity, which is never expanded. Give the report as the runner wrote it."
        raise InputError(self._locate_message(cause), code="wrong_format")

    def _start_element(self, tag: str, attributes: Attributes) -> None:
        self._depth += 1
        if self._depth > limits.XML_DEPTH:
            cause = f"is nested past the limit of {limits.XML_DEPTH} levels. Give the report as the runner wrote it."
            raise InputError(self._locate_message(cause), code="limit_exceeded")
        if tag == "testcase" and self._suites:
            get_attribute = attributes.get
            self._case = CaseElement(
                self._suites[-1].name,
                get_attribute("classname", ""),
                get_attribute("name", ""),
                get_attribute("time"),
                self._parser.CurrentLineNumber,
                _OUTCOME_BY_STATUS.get(get_attribute("status", "").lower(), Outcome.PASSED),
            )
            self._cases.append(self._case)
        elif tag in _SUITE_TAGS:
            declares_failures = any(attributes.get(key, "").strip("0 ") for key in ("errors", "failures"))
            line = self._parser.CurrentLineNumber
            self._suites.append(_Suite(attributes.get("name", ""), line, declares_failures, len(self._cases)))
        elif self._case is not None:
            self._read_case_child(self._case, tag, attributes)
        elif not self._suites:
            cause = "is not JUnit XML, whose root is <testsuites> or <testsuite>. Use the runner's JUnit reporter."
            raise InputError(self._locate_message(cause), code="wrong_format")
        elif tag in ("error", "failure"):
            raise_suite_error(self._source, self._parser.CurrentLineNumber)

    def _read_case_child(self, case: CaseElement, tag: str, attributes: Attributes) -> None:
        if tag == "property":
            if len(case.properties) >= limits.CRITERIA:
                cause = f"a test is past the limit of {limits.CRITERIA:,} properties. Record fewer."
                raise InputError(self._locate_message(cause), code="limit_exceeded")
            case.properties += ((attributes.get("name", ""), attributes.get("value", "")),)
        elif tag in _OUTCOME_BY_TAG:
            case.outcome = max(case.outcome, _OUTCOME_BY_TAG[tag])
            message = attributes.get("message", "")
            if tag == "error" and message in ("collection failure", "internal error"):  # As pytest words them.
                raise_suite_error(self._source, case.line)
            if self._keeps_content:
                case.messages += ([message],)
                self._parser.CharacterDataHandler = case.messages[-1].append
        elif tag == "system-out" and self._keeps_content:
            case.output = []
            self._parser.CharacterDataHandler = case.output.append

    def _end_element(self, tag: str) -> None:
        self._depth -= 1
        if self._keeps_content:
            self._parser.CharacterDataHandler = None
        if tag == "testcase":
            self._case = None
        elif tag in _SUITE_TAGS:
            suite = self._suites.pop()
            # The counts are otherwise unusable: runners disagree on whether they include reruns and subtests.
            outcomes = (case.outcome for case in self._cases[suite.first_case_index :])
            if suite.declares_failures and all(outcome in (Outcome.PASSED, Outcome.SKIPPED) for outcome in outcomes):
                raise_suite_error(self._source, suite.line)
