"""`evaluators`, `validate` and `compare_evaluators`."""

from collections.abc import Sequence
from pathlib import Path

from oloproof.errors import InputError
from oloproof.files import PathLike
from oloproof.ingest.options import validate_name
from oloproof.judges import validation, validation_file
from oloproof.judges.agreement_counts import find_disagreements
from oloproof.judges.evaluator_registry import EvaluatorRegistry
from oloproof.judges.judge_comparison import compare_judges
from oloproof.judges.label_repository import LabelRepository
from oloproof.judges.raters import check_rater_agreement
from oloproof.model.judge import EvaluatorStatus
from oloproof.model.store_paths import StorePaths
from oloproof.policy.policy_file import Policy, PolicySource, load_policy
from oloproof.policy.project import PROJECT_FILE
from oloproof.report.commands import format_export_labels
from oloproof.report.judge_comparison import JudgeComparison
from oloproof.report.output_files import write_output
from oloproof.report.results import Validation
from oloproof.safe_text import quote_text
from oloproof.store import labels as label_store
from oloproof.store.directory import Store
from oloproof.store.records import open_import

_DEFAULT_POLICY_PATHS = (Path("release.yaml"), Path(PROJECT_FILE))
_MAX_LISTED_DISAGREEMENTS = 20
_MAX_SHOWN_DISAGREEMENTS = 500


def evaluators(
    *, policy: PolicySource | None = None, store: PathLike | None = None, judges: PathLike | None = None
) -> tuple[EvaluatorStatus, ...]:
    """Return the status of each evaluator in the store or the judges file, under the thresholds of `policy`.

    Each `check` is computed from the store's labels if there are any, and otherwise from the judges file.
    """
    run_store, loaded_policy = Store(store), _load_policy_or_default(policy)
    records = validation_file.load_records(judges)
    registry = EvaluatorRegistry(run_store, records, loaded_policy.thresholds, loaded_policy.deterministic)
    return validation.list_statuses(run_store, registry)


def validate(
    evaluator: str,
    *,
    by: str,
    replace: bool = False,
    with_files: Sequence[PathLike] = (),
    html: PathLike | None = None,
    policy: PolicySource | None = None,
    store: PathLike | None = None,
    judges: PathLike | None = None,
) -> Validation:
    """Check a judge against all its blind labels, and record the outcome in the judges file.

    Missing a threshold is a result, not an error, and revokes any earlier validation.

    Args:
        evaluator: An evaluator id, a prefix of one, or a criterion's name.
        by: The name of the person who is responsible for this validation.
        replace: Whether to replace a record that is based on more cases or groups.
        policy: The source of the thresholds. The default is `release.yaml`, or else `oloproof.yaml`, if it exists.
        with_files: The exports of any of the labelled runs, whose text then appears on the page.
        html: A path to write a page with each disagreement to.
    """
    validated_by = validate_name("--by", by)
    if not validated_by:
        raise InputError(
            "--by is empty. Give the name of whoever answers for this validation.", code="invalid_argument"
        )
    if with_files and html is None:
        raise InputError("--with gives the text for a page. Add --html OUT.", code="missing_option")
    run_store, loaded_policy, paths = Store(store), _load_policy_or_default(policy), StorePaths(store, judges)
    imports_by_evaluator = validation.group_imports_by_evaluator(run_store)
    criterion = validation.resolve_evaluator(evaluator, imports_by_evaluator)
    imports, judges_path = imports_by_evaluator[criterion], Path(judges or validation_file.DEFAULT_PATH)
    # The labels are read under the lock, so that the last validation written has seen the most of them.
    with validation_file.update_records(judges_path) as records:
        repository = LabelRepository(run_store)
        answers = repository.find_scored_answers(criterion)
        if answers is None:
            raise InputError(
                f"{quote_text(criterion.name)} has no blind labels on cases that its judge scored. Labels count if "
                "they come from a drawn sheet, cover every case, or were imported with --random-sample. Draw one:\n"
                f"  {format_export_labels([imports[0].id], criterion, paths)}",
                code="no_blind_labels",
            )
        check = validation.check_drawn_answers(criterion, answers, loaded_policy.thresholds)
        disagreements = find_disagreements(criterion, answers)
        labelled_runs = repository.list_blind_labelled_runs(criterion)
        shown = disagreements.head(_MAX_SHOWN_DISAGREEMENTS)
        if with_files:
            from oloproof.importers.case_texts import read_row_texts

            runs = [open_import(run_store, run) for run in labelled_runs]
            shown = read_row_texts(runs, with_files, criterion.name, shown)
        previous = records.get(criterion.evaluator_id)
        if previous and not replace:
            validation.require_no_smaller_sample(check.counts, previous)
        if previous or not check.shortfalls:
            records[criterion.evaluator_id] = validation.build_record(
                repository,
                criterion,
                answers,
                check,
                imports=imports,
                validated_by=validated_by,
                previous=previous,
                allow_smaller_sample=replace,
            )
    if disagreements.height:
        label_store.mark_shown(run_store, [criterion.name])
    run_names = {run.id: run.name for run in labelled_runs}
    run_ids = tuple(run_names)
    result = Validation(
        criterion=criterion,
        check=check,
        runs=run_ids,
        disagreements=tuple(disagreements.drop("trial").head(_MAX_LISTED_DISAGREEMENTS).to_dicts()),
        disagreeing=disagreements.height,
        raters=check_rater_agreement(repository, criterion, loaded_policy.thresholds),
        versions=validation.count_judge_versions(repository, criterion),
        revoked=bool(check.shortfalls) and previous is not None and not previous.is_revoked,
        is_fully_drawn=answers["drawn"].all(),
        suggested_runs=validation.suggest_runs_to_compare(imports, run_ids),
        policy_path=loaded_policy.path,
        judges_path=str(judges_path),
        paths=paths,
        shown_disagreements=tuple(row | {"run_name": run_names[row["run"]]} for row in shown.to_dicts()),
    )
    if html is not None:
        write_output("--html", html, result.to_html().encode())
    return result


def compare_evaluators(
    *references: str, policy: PolicySource | None = None, store: PathLike | None = None
) -> JudgeComparison:
    """Set judges side by side on the blind labels that they share, with each one's change in agreement from the first.

    Args:
        references: Two or more evaluator ids, prefixes of ids, or names of criteria.
        policy: The source of the confidence level and the thresholds.
    """
    run_store = Store(store)
    imports_by_evaluator = validation.group_imports_by_evaluator(run_store)
    criteria = [validation.resolve_evaluator(reference, imports_by_evaluator) for reference in references]
    if len(criteria) < 2 or len(set(criteria)) < len(criteria):
        raise InputError(
            "give two or more different evaluators. `oloproof evaluators list` shows them.", code="invalid_argument"
        )
    return JudgeComparison(
        compare_judges(LabelRepository(run_store), criteria, _load_policy_or_default(policy).thresholds)
    )


def _load_policy_or_default(policy: PolicySource | None) -> Policy:
    return load_policy(next(filter(Path.is_file, _DEFAULT_POLICY_PATHS), None) if policy is None else policy)
