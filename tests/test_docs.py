"""The manual's commands print what it shows, its links resolve, and it names every reason and limit."""

import re
import shutil
from pathlib import Path

import pytest

import oloproof
from oloproof import limits
from tests.doc_pages import run_page
from tests.support import FIXTURES, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# test_packaging.py runs the tutorial, from a wheel.
RUNNABLE = [page for page in PAGES if re.search("```(console|python)", page.read_text()) and page.name != "tutorial.md"]


def get_page_label(page):
    return str(page.relative_to(ROOT))


def record_tutorial_baseline():
    """Do steps 1 to 3 of the tutorial through the API, which starts no process."""
    oloproof.init_example("support-bot", ".")
    oloproof.setup("main-01.csv")
    project_file = Path("oloproof.yaml")
    project_file.write_text(project_file.read_text().replace("deterministic: []", "deterministic: [correct]"))
    for path in sorted(Path().glob("main-*.csv")):
        oloproof.record(path, tags={"commit": path.name})


def prepare_directory(page):
    """Write the files that `page` tells its reader to start from into the current directory."""
    text = page.read_text()
    if page.parent.parent.name == "examples":
        oloproof.init_example(page.parent.name, ".")
    elif "(tutorial.md#3-record-main)" in text:
        record_tutorial_baseline()
    elif match := re.search(r"`oloproof init (?:--example (\S+) )?DIR`", text):
        oloproof.init_example(match[1] or "second-opinion", ".")
    if "fixtures/exports" in text:
        shutil.copytree(FIXTURES / "exports", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("page", RUNNABLE, ids=get_page_label)
def test_the_commands_run(page):
    prepare_directory(page)
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=get_page_label)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=get_page_label)
def test_anchors_name_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.+)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_reason_and_limit_is_documented():
    assert [reason for reason in oloproof.Reason if f"`{reason}`" not in (ROOT / "docs/policy.md").read_text()] == []
    stated = (ROOT / "docs/score-file.md").read_text()
    counts = [limits.ID_BYTES, limits.NAME_BYTES, limits.CRITERIA, limits.COLUMNS, limits.ROWS, limits.BLANK_LINES]
    assert [count for count in (*counts, limits.YAML_ALIASED_VALUES) if f"{count:,}" not in stated] == []


def test_the_paths_in_the_development_page_exist():
    paths = re.findall(r"`([\w/]+/(?:\w+\.py)?)`", (ROOT / "docs/development.md").read_text())
    missing = [path for path in paths if not (ROOT / path).exists() and not (ROOT / "oloproof" / path).exists()]
    assert (len(paths) > 50, missing) == (True, ["oloproof/_bundled/"])
