"""`init_example`, which copies a bundled example into a directory."""

import filecmp
from pathlib import Path

from oloproof.bundled import get_bundled_directory
from oloproof.errors import InputError, suggest_name
from oloproof.files import PathLike, translate_read_errors, translate_write_errors, write_atomically
from oloproof.safe_text import escape_controls, quote_text


def init_example(name: str, folder: PathLike) -> tuple[Path, ...]:
    """Copy the example `name` and the recipes into the directory `folder`, and return the paths written.

    If any of those paths holds anything else, raise InputError and write nothing. An interrupted call can be repeated.
    """
    examples = {path.parent.name: path.parent for path in sorted(get_bundled_directory("examples").glob("*/README.md"))}
    if name not in examples:
        raise InputError(
            f"there is no example {quote_text(name)}. {suggest_name(name, examples)}", code="unknown_example"
        )
    recipe_directory = Path(folder, "recipes")
    sources = {Path(folder, path.name): path for path in sorted(examples[name].iterdir()) if path.is_file()}
    sources |= {recipe_directory / path.name: path for path in sorted(get_bundled_directory("recipes").glob("*.py"))}
    for target, source in sources.items():
        if target.is_symlink() or (target.exists() and not _is_copy(target, source)):
            raise InputError(
                f"{escape_controls(target)}: already exists, and nothing was written. Choose an empty directory.",
                code="output_exists",
            )
    with translate_write_errors(folder):
        recipe_directory.mkdir(parents=True, exist_ok=True)
    for target, source in sources.items():
        write_atomically(target, source.read_bytes())
    return tuple(sources)


def _is_copy(target: Path, source: Path) -> bool:
    with translate_read_errors(target):
        return target.is_file() and filecmp.cmp(target, source, shallow=False)
