"""`setup`, which guesses once how a project's results are read, and writes that down for review."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Unpack, cast

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.api.hints import suggest_corrected_command
from oloproof.errors import InputError
from oloproof.files import PathLike, write_atomically
from oloproof.importers.detection import detect_format, expand_log_directories
from oloproof.importers.inputs import Data, Input, read_inputs, require_distinct
from oloproof.ingest.declarations import conform_import
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.model.columns import to_slice_column
from oloproof.model.estimate import Estimate
from oloproof.model.run import RunImport
from oloproof.policy import draft, rule_validation
from oloproof.policy.policy_file import parse_policy
from oloproof.policy.project import PROJECT_FILE, BaselineSettings
from oloproof.report.setup_result import Setup
from oloproof.safe_text import escape_controls

_MAX_PROJECT_DEPTH = 3


class _Proposal(NamedTuple):
    """The runs of the files, with the reading options that were guessed and the fields that would work as slices."""

    imports: list[RunImport]
    pinned: ImportKeywords
    suggested_slices: tuple[str, ...]


def setup(
    *files: Data,
    critical: Mapping[str, str | Sequence[str]] | None = None,
    config: PathLike = PROJECT_FILE,
    **options: Unpack[ImportKeywords],
) -> Setup:
    """Write a project file that reads results like `files` and raises an alarm on each criterion. Nothing is stored.

    Args:
        files: One run's exports, tables or score files, or a tool's log directory.
        critical: For each slice name, the value or values in which no case may newly fail.
        config: The path to write. An existing file is never replaced.
        options: How to read the files, where that cannot be seen. See `ImportKeywords`.
    """
    if not files:
        raise InputError("there is nothing to read. Give at least one file or frame.", code="invalid_argument")
    if os.path.lexists(config):
        message = f"{escape_controls(config)}: already exists, and is not replaced. Edit it, or move it away."
        raise InputError(message, code="output_exists")
    require_distinct(files)
    critical_slices = [
        (name, value)
        for name, values in (critical or {}).items()
        for value in ([values] if isinstance(values, str) else values)
    ]
    paths = expand_log_directories(files)
    options["from_tool"] = options.get("from_tool") or detect_format(paths[0], options.get("encoding", "utf-8"))
    flags: list[tuple[str, object]] = [
        *ImportOptions.from_keywords(**options).flags,
        *(("--critical", f"{name}={value}") for name, value in critical_slices),
        ("--config", None if config == PROJECT_FILE else config),
    ]
    with suggest_corrected_command("setup", files, flags):
        proposal = _read_proposal(paths, options)
        keywords = cast("ImportKeywords", proposal.pinned | {name: value for name, value in options.items() if value})
        keywords["from_tool"] = proposal.imports[0].tool
        if keywords["from_tool"]:
            slices = list(options.get("slices") or proposal.suggested_slices)
            slice_columns = {to_slice_column(name.rpartition(".")[2]) for name in slices} | {
                *proposal.imports[0].run.columns
            }
            keywords["slices"] = slices + [
                name for name, _ in critical_slices if to_slice_column(name) not in slice_columns
            ]
            proposal = _read_proposal(paths, keywords)
    text = draft.render_project(
        _estimate_means(proposal.imports), ImportOptions.from_keywords(**keywords), critical_slices, _choose_tag(config)
    )
    result = _verify_project(text, config, paths)
    write_atomically(Path(config), text.encode())
    return result


def _choose_tag(config: str | os.PathLike[str]) -> str:
    """Return the baseline's tag. Project files may share a store, so a further one in the repository gets its own."""
    directories = [Path.cwd(), *Path.cwd().parents]
    root = next((directory for directory in directories if (directory / ".git").exists()), directories[0])
    path = Path(os.path.relpath(config, root))
    other_files = (file for depth in range(_MAX_PROJECT_DEPTH + 1) for file in root.glob("*/" * depth + PROJECT_FILE))
    if path.name == PROJECT_FILE and not os.path.lexists(PROJECT_FILE) and not any(other_files):
        return BaselineSettings.tag
    return "project=" + "-".join(re.findall(r"\w+", str(path.with_suffix(""))))


def _read_proposal(paths: Sequence[Data], keywords: ImportKeywords) -> _Proposal:
    options = replace(ImportOptions.from_keywords(**keywords), is_proposal=True)
    with ExitStack() as stack:
        inputs = [Input(data, options, "run", stack) for data in paths]
        imports = [conform_import(imported, options) for item in inputs for imported in item.load_runs(None)]
    exports = inputs[0].exports
    return _Proposal(imports, exports[0].pinned, exports[0].suggested_slices) if exports else _Proposal(imports, {}, ())


def _estimate_means(imports: Sequence[RunImport]) -> list[Estimate]:
    """Return a mean for each criterion of any of `imports`, from the run with the widest scale that scored it."""
    means = [mean for imported in imports for mean in RunAnalysis(imported, None).estimate_means(0.95)]
    means.sort(key=lambda mean: (mean.summary.observed > 0, mean.criterion.is_amount, mean.criterion.width))
    return list({mean.criterion.name: mean for mean in means}.values())


def _verify_project(text: str, config: PathLike, paths: Sequence[Data]) -> Setup:
    """Read `paths` as the project file `text` says, so that a file that would not work is never written."""
    policy = parse_policy(text, os.fspath(config))
    assert policy.source is not None
    imports = [imported for file in read_inputs(paths, policy.source, None) for imported in file]
    analysis = RunAnalysis(imports[0], None)
    for rule in policy.rules:
        rule_validation.validate_rule(policy, rule, analysis)
        if rule.where and len(paths) == 1:
            analysis.estimate_metrics([rule.build_spec(has_baseline=False)], policy.level)
    means = tuple(analysis.estimate_means(policy.level))
    return Setup(policy, replace(analysis.imported, metrics=means))
