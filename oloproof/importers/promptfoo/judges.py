"""The metrics that a promptfoo test declares, their judges, and the digests of each judge's configuration."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from oloproof.importers.promptfoo.digests import list_assertion_checksums
from oloproof.importers.promptfoo.failures import Assertion, GradingResult, get_base_type
from oloproof.importers.promptfoo.names import get_judge_name, remove_checkout_path
from oloproof.importers.promptfoo.traits import AssertionSummary
from oloproof.ingest.case_ids import compute_digest
from oloproof.ingest.judge_versions import digest_parts
from oloproof.ingest.record_batches import Row

_MODEL_GRADED_TYPE = re.compile(
    r"(not-)?(llm-rubric|g-eval|factuality|model-graded-|answer-relevance|context-|conversation-relevance"
    r"|select-best|(search|agent)-rubric|similar|moderation|classifier|pi$|trajectory:goal|promptfoo:redteam)"
)
_TEXT_FILE_URL = re.compile(r"file://.*\.(txt|md|j2)$")
_TEMPLATE_EXPRESSION = re.compile(r"\{[{%]([^{}]*)")


class TestCase(msgspec.Struct, gc=False):
    description: str | int | None = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    options: dict[str, Any] | None = None
    threshold: Any = None
    assertions: list[Assertion] | None = msgspec.field(name="assert", default=None)
    scoring_function: Any = msgspec.field(name="assertScoringFunction", default=None)


class TestPlan(NamedTuple):
    """What the assertions of a test declare. Each rubric is a result of `digest_parts`."""

    assertions: list[Assertion]
    """All assertions, including the members of sets."""
    declared_metrics: dict[str, None]
    assertions_id: int
    """Equal for two tests of one system if their assertions have the same types, metrics and values."""
    metric_rubrics: dict[str, str | None]
    template_rubric: str | None
    """The rubric of the metrics whose name is a template. Only the scores have the rendered names."""
    score_rubric: str | None
    success_rubric: str | None
    checksums: list[Row]
    """The rows of `digests.CHECKSUM_SCHEMA` for the expected values."""
    has_shared_metric: bool
    """Whether several assertions have the same metric."""


class JudgeCollector:
    """Collects the judges of one system (a prompt and a provider) from its rows."""

    def __init__(self) -> None:
        self.judges_by_metric: dict[str | None, set[str]] = defaultdict(set)
        """The key None has the judges of the overall result."""
        self.rubric_files: dict[str, str | None] = {}
        """The digest of the text of each rubric file, by URL, once a result has shown it."""
        self.summary = AssertionSummary()
        self.output_variables: set[str] = set()
        """The variables that can hold what the evaluated system produced."""
        self._indirect_texts: dict[str, Any] = {}
        """The text behind each version part that refers to a file or to template variables."""
        self._last_test: Any = None
        self._last_plan: TestPlan | None = None

    def get_plan(self, test: TestCase) -> TestPlan:
        """Return the plan of `test`. The last one is cached, since most tests repeat the previous assertions."""
        key = test.assertions, test.options, test.threshold
        if self._last_plan is None or key != self._last_test:
            self._last_test, self._last_plan = key, self._build_plan(test)
        return self._last_plan

    def _build_plan(self, test: TestCase) -> TestPlan:
        self.summary.add_assertions(test.assertions or ())
        if output_variable := (test.options or {}).get("storeOutputAs"):
            self.output_variables.add(str(output_variable))
        assertions = []
        rubrics_by_metric: dict[str | None, list[str | None]] = defaultdict(list)
        overall_rubrics: list[str | None] = []
        template_rubrics: list[str | None] = []
        for assertion, judge, rubric in self._walk_assertions(test.assertions or [], test.options or {}):
            assertions.append(assertion)
            if not judge:
                continue
            if assertion.type.startswith("context-"):  # Some releases log the retrieved text in place of its script.
                self.output_variables.add("context")
            self.judges_by_metric[assertion.metric].add(judge)
            self.judges_by_metric[None].add(judge)
            overall_rubrics += [rubric, digest_parts(settings=assertion.weight)]
            if is_template(assertion.metric):
                template_rubrics.append(rubric)
            else:
                rubrics_by_metric[assertion.metric].append(rubric)
        metrics = [
            assertion.metric for assertion in assertions if assertion.metric and not is_template(assertion.metric)
        ]
        declared_metrics = dict.fromkeys(metrics)
        return TestPlan(
            assertions,
            declared_metrics,
            hash(tuple([(assertion.type, assertion.metric, str(assertion.value)) for assertion in assertions])),
            {metric: _join_parts(rubrics_by_metric[metric]) for metric in declared_metrics},
            _join_parts(template_rubrics),
            _join_parts(overall_rubrics),
            _join_parts([*overall_rubrics, _digest_threshold("test", test.threshold)]),
            list_assertion_checksums([assertion for assertion in assertions if not is_model_graded(assertion)]),
            len(metrics) > len(declared_metrics),
        )

    def _walk_assertions(
        self, assertions: list[Assertion], options: dict[str, Any]
    ) -> Iterator[tuple[Assertion, str | None, str | None]]:
        """Yield each assertion with its judge and rubric. A set is yielded again with those of each member."""
        for assertion in assertions:
            if is_model_graded(assertion):
                yield assertion, *self.identify_judge(assertion, options)
            else:
                yield assertion, None, None
            if assertion.members:
                for member, member_judge, rubric in self._walk_assertions(assertion.members, options):
                    yield member, member_judge, rubric
                    yield assertion, member_judge, _join_parts([rubric, _digest_threshold("set", assertion.threshold)])

    def identify_judge(self, assertion: Assertion, options: dict[str, Any]) -> tuple[str, str | None]:
        """Return the judge and the rubric of the model-graded `assertion`, in a test that has `options`."""
        judge = get_judge_name(assertion.provider) or get_judge_name(options.get("provider"))
        return judge or "promptfoo default", self._digest_assertion(assertion, options)

    def _digest_assertion(self, assertion: Assertion, options: dict[str, Any]) -> str | None:
        prompt = assertion.rubric_prompt or options.get("rubricPrompt")
        rubric_part = digest_parts(rubric=[assertion.type, remove_checkout_path(assertion.value)])
        prompt_part = digest_parts(prompt=remove_checkout_path(prompt))
        for part, text in ((rubric_part, assertion.value), (prompt_part, prompt)):
            if isinstance(text, str) and _TEXT_FILE_URL.match(text):
                self.rubric_files.setdefault(text, None)
            if part and (is_template(str(text)) or str(text) in self.rubric_files):
                self._indirect_texts[part] = text
        settings = options.get("factuality") if get_base_type(assertion) == "factuality" else None
        return _join_parts([rubric_part, prompt_part, digest_parts(threshold=assertion.threshold, settings=settings)])

    def record_rubric_files(self, overall: GradingResult) -> None:
        """Record the text of each rubric file in a row's `overall` result, which is the only place that has it."""
        for component in filter(None, overall.get("componentResults") or ()):
            assertion, metadata = component.get("assertion"), component.get("metadata")
            rendered_text = metadata.rendered_assertion_value if metadata else None
            if assertion and rendered_text and str(assertion.value) in self.rubric_files:
                self.rubric_files[assertion.value] = compute_digest(rendered_text)

    def resolve_indirect_parts(self, shared_variables: dict[str, Any]) -> dict[str, str]:
        """Return a replacement for each version part that depends on a rubric file or on `shared_variables`."""
        replacements = {}
        for part, text in self._indirect_texts.items():
            identifiers = set(re.findall(r"\w+", " ".join(_TEMPLATE_EXPRESSION.findall(str(text)))))
            variables = {
                name: remove_checkout_path(shared_variables[name]) for name in identifiers & shared_variables.keys()
            }
            if dependency := self.rubric_files.get(str(text)) or variables:
                part_name = part.partition("-")[0]
                replacements[part] = digest_parts(**{part_name: [part, dependency]}) or part
        return replacements


def is_model_graded(assertion: Assertion) -> bool:
    return bool(_MODEL_GRADED_TYPE.match(assertion.type))


def is_template(text: str | None) -> bool:
    return text is not None and "{{" in text


def _digest_threshold(owner: str, threshold: Any) -> str | None:
    return None if threshold is None else digest_parts(threshold=[owner, threshold])


def _join_parts(parts: list[str | None]) -> str | None:
    return "+".join(filter(None, parts)) or None
