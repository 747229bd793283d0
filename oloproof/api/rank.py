"""`rank`, which orders many runs on one criterion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from oloproof.analysis import rank_ranges
from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.reading import choose_options
from oloproof.errors import InputError, suggest_name
from oloproof.files import PathLike
from oloproof.importers.inputs import Data, require_distinct, resolve_inputs
from oloproof.ingest.options import ImportKeywords
from oloproof.model.criterion import Criterion
from oloproof.model.run import RunImport
from oloproof.policy import rule_validation
from oloproof.policy.policy_file import Policy, PolicySource, load_policy
from oloproof.report.output_files import write_output
from oloproof.report.ranks import Ranks
from oloproof.safe_text import quote_text


def rank(
    *sources: Data,
    criterion: str,
    policy: PolicySource | None = None,
    html: PathLike | None = None,
    store: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> Ranks:
    """Order `sources` on `criterion`, with simultaneous confidence intervals for their ranks. Nothing is stored.

    Args:
        sources: Two or more stored runs, frames or paths.
        policy: The source of the confidence level, `unseen_groups` and the direction. Its rules are not decided.
        html: A path to write a page with plots to.
        options: How to read frames and paths. See `ImportKeywords`.
    """
    loaded_policy = load_policy(policy)
    if loaded_policy.growing:
        raise InputError(
            "the policy says growing: true, and ranks are not anytime-valid. Rank finished runs, under a policy "
            "without that key.",
            code="conflicting_options",
        )
    require_distinct(sources)
    imports_by_input, _ = resolve_inputs(
        sources, store, choose_options(loaded_policy, sources[0] if sources else "", options)
    )
    imports = [run for input_imports in imports_by_input for run in input_imports]
    _require_rankable(imports, criterion)
    common_criterion, aligned_runs = rank_ranges.align_runs(imports, criterion)
    _validate_rules(loaded_policy, imports[0], common_criterion)
    lower_is_better = loaded_policy.is_lower_better(common_criterion)
    level, method, cap = loaded_policy.thresholds.level, loaded_policy.unseen_groups, loaded_policy.get_cap(criterion)
    ranks = Ranks(
        runs=rank_ranges.rank_runs(aligned_runs, lower_is_better, level, method, cap),
        criterion=common_criterion,
        lower_is_better=lower_is_better,
        is_directed=loaded_policy.is_directed(common_criterion),
        level=level,
        one_pair=rank_ranges.estimate_pair_change(aligned_runs[0].scores, aligned_runs[1].scores, level, method, cap),
    )
    if html is not None:
        write_output("--html", html, ranks.to_html().encode())
    return ranks


def _require_rankable(imports: Sequence[RunImport], criterion_name: str) -> None:
    """Raise InputError unless `imports` are two or more distinct runs that all have the criterion."""
    if len(imports) < 2:
        raise InputError(
            "there is nothing to rank against. Give at least two runs; `oloproof runs` lists them.",
            code="invalid_argument",
        )
    origins_by_id: dict[str, str] = {}
    for run in imports:
        if run.id in origins_by_id:
            raise InputError(
                f"{origins_by_id[run.id]} and {run.origin} are one run ({run.id}), so it would be ranked against "
                "itself. Give each run once.",
                code="duplicate_run",
            )
        origins_by_id[run.id] = run.origin
        if criterion_name not in run.run.criteria:
            raise InputError(
                f"{run.origin} has no criterion {quote_text(criterion_name)}. "
                f"{suggest_name(criterion_name, run.run.criteria)}",
                code="unknown_criterion",
            )


def _validate_rules(policy: Policy, run: RunImport, criterion: Criterion) -> None:
    """Raise PolicyError if a rule on `criterion` does not fit it, since those rules give its direction and cap."""
    analysis = RunAnalysis(replace(run, run=replace(run.run, criteria={criterion.name: criterion})), None)
    for rule in policy.rules:
        if rule.metric == criterion.name:
            rule_validation.validate_rule(policy, rule, analysis)
