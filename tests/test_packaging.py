"""The package states its floors, and runs the tutorial when installed outside the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.doc_pages import run_page
from tests.support import ROOT, run_process


def test_every_dependency_starts_with_a_floor_that_make_can_pin():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    assert [need for need in needs if not re.match(r"[\w.-]+>=\d", need)] == []


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_wheel_built_from_a_git_url_runs_the_tutorial(monkeypatch):
    for name in ("oloproof", "sql", "recipes", "examples"):
        shutil.copytree(ROOT / name, Path("source", name))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *step], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", f"git+{Path('source').resolve().as_uri()}"], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", *Path().glob("*.whl")], check=True)

    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    where = run_process(
        "-c",
        "from oloproof import bundled; print(bundled.get_bundled_directory('sql'))",
        command=[sys.executable],
    )
    assert Path(where.out.strip()) == Path("site/oloproof/_bundled/sql").resolve()
    assert Path("site/oloproof/py.typed").exists()
    # The name on PyPI is another project's, so no extra may ask for it.
    assert "Requires-Dist: oloproof" not in next(Path("site").glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    run_page(ROOT / "docs/tutorial.md")
    assert len(list(Path("demo/recipes").iterdir())) == 4
    assert run_process("check", "fixed.csv", "--html", "report.html", cwd="demo").code == 0
    assert "correct" in run_process("query", "@history", cwd="demo").out
