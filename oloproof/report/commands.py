"""The commands that output suggests, quoted to be pasted into a shell. Each repeats the user's `paths`."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from oloproof.model.store_paths import StorePaths
from oloproof.safe_text import format_command

if TYPE_CHECKING:  # `--help` imports this module, and does not need the model.
    from oloproof.model.criterion import Criterion

DEFAULT_SAMPLE_SIZE = 60
"""The default of `labels export --sample`."""
NAME_PLACEHOLDER = "YOUR_NAME"


def _build_command(words: Sequence[str], **options: object) -> str:
    """Return `oloproof`, `words`, and a flag for each of `options` that is not None."""
    arguments = ["oloproof", *words]
    for name, value in options.items():
        if value is None:
            continue
        if str(value).startswith("-"):
            arguments.append(f"--{name}={value}")
        else:
            arguments += [f"--{name}", str(value)]
    return format_command(arguments)


def _build_run_arguments(run_ids: Sequence[str]) -> list[str]:
    """Return a single run as a positional argument, and several as a baseline and its candidates."""
    if len(run_ids) < 2:
        return list(run_ids)
    arguments = ["--baseline", run_ids[0]]
    for run_id in run_ids[1:]:
        arguments += ["--candidate", run_id]
    return arguments


def _format_path_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def format_export_labels(
    run_ids: Sequence[str], criterion: "Criterion", paths: StorePaths, sample_size: int = DEFAULT_SAMPLE_SIZE
) -> str:
    file_stem = "labels-" + re.sub(r"\W+", "-", criterion.name)[:40]
    if sample_size != DEFAULT_SAMPLE_SIZE:
        file_stem += f"-{sample_size}"
    words = ["labels", "export", *(run_ids[-1:] if criterion.is_measured_from_even else run_ids)]
    return _build_command(
        words, criterion=criterion.name, sample=sample_size, out=f"{file_stem}.csv", store=paths.store
    )


def format_fill_labels(sheet_path: str, paths: StorePaths, labeller: str = NAME_PLACEHOLDER) -> str:
    return _build_command(["labels", "fill", _format_path_argument(sheet_path)], by=labeller, store=paths.store)


def format_import_labels(sheet_paths: Sequence[str], paths: StorePaths, labeller: str | None) -> str:
    return _build_command(
        ["labels", "import", *map(_format_path_argument, sheet_paths)], by=labeller, store=paths.store
    )


def format_validate(criterion: "Criterion", paths: StorePaths, policy_path: str | None = None) -> str:
    words = ["evaluators", "validate", criterion.evaluator_id]
    return _build_command(words, by=NAME_PLACEHOLDER, policy=policy_path, store=paths.store, judges=paths.judges)


def format_disagreements_query(paths: StorePaths) -> str:
    return _build_command(["query", "@disagreements"], store=paths.store)


def format_gate(run_ids: Sequence[str], policy_path: str | None, paths: StorePaths) -> str:
    """Return `gate` for one run, and `compare` for several."""
    words = ["compare" if len(run_ids) > 1 else "gate", *_build_run_arguments(run_ids)]
    return _build_command(words, policy=policy_path, store=paths.store, judges=paths.judges)


def format_cases(
    run_ids: Sequence[str],
    criterion: "Criterion",
    where: Sequence[tuple[str, str]],
    policy_path: str | None,
    paths: StorePaths,
) -> str:
    words = ["cases", *_build_run_arguments(run_ids), "--changed"]
    for name, value in where:
        words += ["--where", f"{name}={value}"]
    return _build_command(words, criterion=criterion.name, policy=policy_path, limit=20, store=paths.store)


def format_plan(run_ids: Sequence[str], policy_path: str | None, paths: StorePaths) -> str:
    words = ["plan", *_build_run_arguments(run_ids)]
    return _build_command(words, policy=policy_path, store=paths.store, judges=paths.judges)


def format_sample(run_id: str, size: int, paths: StorePaths) -> str:
    return _build_command(["sample", run_id], size=size, store=paths.store)
