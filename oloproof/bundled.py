"""The locations of the `sql/`, `recipes/` and `examples/` directories that ship with the package."""

from pathlib import Path


def get_bundled_directory(name: str) -> Path:
    """Return the directory `name` inside an installed wheel, or else at the top of the checkout."""
    package = Path(__file__).parent
    packaged = package / "_bundled" / name
    return packaged if packaged.is_dir() else package.parent / name


def list_named_queries() -> dict[str, Path]:
    return {path.stem: path for path in sorted((get_bundled_directory("sql") / "queries").glob("*.sql"))}
