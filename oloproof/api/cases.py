"""`cases` and `sample`, which list individual cases."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Unpack

import polars as pl

from oloproof.analysis import case_listing, sampling_order
from oloproof.analysis.baseline_matching import match_baselines
from oloproof.api.baseline import attach_history
from oloproof.api.content import ExportPaths, list_export_paths
from oloproof.api.reading import choose_options
from oloproof.files import PathLike
from oloproof.importers.inputs import Data, resolve_inputs
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.policy.policy_file import PolicySource, load_policy


def cases(
    baseline: Data,
    candidate: Data,
    *,
    criterion: str | None = None,
    where: Mapping[str, str] | None = None,
    policy: PolicySource | None = None,
    changed: bool = False,
    limit: int | None = None,
    with_files: ExportPaths = (),
    store: PathLike | None = None,
    **options: Unpack[ImportKeywords],
) -> pl.DataFrame:
    """Return the cases of a comparison: broken ones first, then those that got worst, and missing ones last.

    Args:
        criterion: Keep only this criterion.
        where: Keep only the cases in these slices, given as a value for each slice name.
        policy: A policy whose rules say on which criteria lower is better.
        changed: Leave out the cases whose value stayed the same.
        limit: The maximum number of rows.
        with_files: The exports of either run or both, which add columns with the text of each case.
        options: How to read frames and paths. See `ImportKeywords`.
    """
    loaded_policy = load_policy(policy)
    imports, run_store = resolve_inputs([baseline, candidate], store, choose_options(loaded_policy, candidate, options))
    baseline_analysis, analysis = match_baselines(imports, run_store)
    attach_history(analysis, loaded_policy, run_store)
    rows = case_listing.list_cases(analysis, loaded_policy.is_lower_better, criterion, where or {}, changed, limit)
    paths = list_export_paths(with_files)
    if not paths:
        return rows
    from oloproof.analysis.case_details import add_text_columns  # Only text needs the importers.
    from oloproof.importers.case_texts import TextReader

    with ExitStack() as stack:
        return add_text_columns(
            rows, analysis, TextReader([baseline_analysis.imported, analysis.imported], paths, stack)
        )


def sample(run: Data, *, size: int, with_files: Sequence[PathLike] = (), store: PathLike | None = None) -> list[str]:
    """Return the ids of the first `size` cases of `run`, and the rest of the last group, in a fixed random order.

    The order is independent of the scores, and a larger `size` extends a smaller one. If `with_files` has the run's
    export, the ids are the tool's own, as its filter takes them.
    """
    (imports,), _ = resolve_inputs([run], store, ImportOptions())
    case_ids = sampling_order.order_run_cases(imports[0].run, size)["case_id"].to_list()
    if not with_files:
        return case_ids
    from oloproof.importers.content_reader import find_tool_ids

    tool_ids = find_tool_ids(imports[0], case_ids, with_files)
    return list(dict.fromkeys(tool_id for case_id in case_ids for tool_id in tool_ids[case_id] or [case_id]))
