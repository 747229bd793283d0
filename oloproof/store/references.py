"""Finding the import that a user refers to: by id, name, `latest~N` or tag."""

import re
from collections.abc import Iterable
from itertools import groupby

from oloproof.errors import InputError, suggest_name
from oloproof.model.run import RunImport
from oloproof.safe_text import quote_text
from oloproof.store.directory import Store
from oloproof.store.records import iter_imports, open_import

RESERVED_NAME = re.compile(r"latest(~[0-9]+)?|run_[0-9a-f]{16}")
"""The references that cannot be a run's name."""
_MAX_LISTED = 5


def has_tag(imported: RunImport, tag: str) -> bool:
    """Return whether `imported` has `tag`, which is written `KEY=VALUE`."""
    key, _, value = tag.partition("=")
    return imported.tags.get(key) == value


def build_unknown_tag_error(tag: str, imports: Iterable[RunImport]) -> InputError:
    known_tags = dict.fromkeys(f"{key}={value}" for imported in imports for key, value in imported.tags.items())
    suggestion = suggest_name(tag, known_tags) if known_tags else "None has any tag."
    return InputError(
        f"no import in the store has the tag {quote_text(tag)}. {suggestion} "
        "To set a baseline, import its file with that --tag and no --baseline. If it is lost, restore it.",
        code="unknown_tag",
    )


def resolve_reference(store: Store, reference: str) -> RunImport:
    """Return the one import that `reference` means, with its run's files. Raise InputError if it means several."""
    imports = find_imports(store, reference)
    if len(imports) > 1:
        choices = ", ".join(f"{imported.id} ({quote_text(imported.name)})" for imported in imports[:_MAX_LISTED])
        message = f"{quote_text(reference)} is the tag of a file with several runs: {choices}. Give one id."
        raise InputError(message, code="ambiguous_run")
    return open_import(store, imports[0])


def find_imports(store: Store, reference: str, skips_checks: bool = False) -> list[RunImport]:
    """Return the runs of the newest file with the tag `reference`, in order, or else the one import that it means.

    With `skips_checks`, an import that `check` made is found only by its id.
    """
    if "=" in reference:
        for _, same_command in groupby(iter_imports(store), key=lambda imported: imported.imported_at):
            if tagged := [imported for imported in same_command if has_tag(imported, reference)]:
                return tagged[::-1]
    return [_find_untagged_import(store, reference, skips_checks)]


def _find_untagged_import(store: Store, reference: str, skips_checks: bool) -> RunImport:
    """Return the newest import for an id, a unique prefix of one from `run_` on, a name, `latest` or `latest~N`."""
    latest = re.fullmatch(r"latest(?:~([0-9]{1,9}))?", reference)
    newest_by_id: dict[str, RunImport] = {}
    names: dict[str, None] = {}
    for imported in iter_imports(store):
        if skips_checks and imported.is_check and not reference.startswith("run_"):
            continue
        newest_by_id.setdefault(imported.id, imported)
        names[imported.name] = None
        is_match = len(newest_by_id) > int(latest[1] or 0) if latest else reference in (imported.id, imported.name)
        if is_match:
            return imported
    matching_ids = [run_id for run_id in newest_by_id if reference.startswith("run_") and run_id.startswith(reference)]
    if len(matching_ids) == 1:
        return newest_by_id[matching_ids[0]]
    if matching_ids:
        choices = ", ".join(matching_ids[:_MAX_LISTED])
        message = f"{quote_text(reference)} starts several run ids: {choices}. Give more of it."
        raise InputError(message, code="ambiguous_run")
    if "=" in reference:
        raise build_unknown_tag_error(reference, iter_imports(store))
    if not newest_by_id:
        raise InputError(
            f"the store {quote_text(store.root, 200)} holds no runs. Add one with `oloproof scores import FILE`, "
            "or name another store with --store.",
            code="unknown_run",
        )
    hint = f"It holds {len(newest_by_id)}." if latest else suggest_name(reference, names)
    message = f"the store has no run {quote_text(reference)}. {hint} `oloproof runs` lists them."
    raise InputError(message, code="unknown_run")
