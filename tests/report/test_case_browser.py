"""The case browser of `--html --with`, in Chromium."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import oloproof
from tests.project.formats import write_json
from tests.report.support_bot import OUTAGE, build_row, build_rows, launch_browser, open_page, write_export
from tests.support import ROOT

HOSTILE = '</script><img src=x onerror="alert(1)"><!-- {{ 7*7 }} `x` &amp;'


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as instance:
        yield instance


def write_report(*runs, **options):
    files = [write_export(f"run{index}", rows) for index, rows in enumerate(runs)]
    options = {"with_files": files, "slices": ["topic"]} | options
    oloproof.import_scores(*files, html="r.html", **options)
    return "r.html"


def write_outage_report(**options):
    return write_report(build_rows(), build_rows(broken=range(0, 40, 4), fixed=[1]), **options)


def list_ids(page):
    return page.locator("#list b").all_text_contents()


def get_selected_id(page):
    return page.text_content("#detail h3 a")


def test_filters_search_and_sort(browser):
    with open_page(browser, write_outage_report()) as page:
        assert page.locator("#list .status").all_text_contents()[:12] == [*["broken"] * 10, "fixed", "unchanged"]
        detail = page.inner_text("#detail")
        assert all(text in detail for text in ("for order 0?", "Order 0 takes", OUTAGE, "Does not answer.", "1 of 1"))
        page.select_option("#status", "fixed")
        assert list_ids(page) == ["shipping-1"]
        assert [page.inner_text(f"#detail {tag}").strip() for tag in ("del", "ins")] == ["90", "30"]
        page.select_option("#slice", label="topic=billing")
        assert (list_ids(page), page.inner_text("#detail")) == ([], "No case matches.")
        page.click("#clear")
        page.select_option("#criterion", "helpful")
        page.fill("#search", "WRONG period")
        assert list_ids(page) == ["shipping-1"]
        page.click("#clear")
        for order, first_id in (("gain", "shipping-1"), ("id", "accounts-3"), ("drop", "refunds-0")):
            page.select_option("#sort", order)
            assert list_ids(page)[0] == first_id
        page.locator("[data-pattern]").first.click()
        assert page.inner_text("#count").startswith("10 of 80 cases")


def test_keyboard_and_links(browser):
    path = write_outage_report(with_files="run1.json")
    with open_page(browser, path) as page:
        ids = list_ids(page)
        for key, index in (("k", 0), ("j", 1), ("ArrowDown", 2), ("k", 1)):
            page.keyboard.press(key)
            assert get_selected_id(page) == ids[index]
        page.keyboard.type("/order 42?")
        page.keyboard.press("Enter")
        fragment = page.evaluate("location.hash")
    with open_page(browser, path, fragment, width=360) as page:
        assert (fragment, get_selected_id(page)) == ("#case=billing-42", "billing-42")
        assert "To see the baseline's answers too" in page.inner_text("#cases")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hostile_text_in_every_field_stays_text(browser):
    def build_run(score):
        text = f"{HOSTILE}\u202e\x1b{score}"
        rows = [build_row(case, f"q{HOSTILE}", f"a{text}", score, f"r{text}", "<b>x", HOSTILE) for case in case_ids]
        return [*rows[:-1], rows[-1] | {"failureReason": 2, "error": f"e{text}"}]

    case_ids = ["<img src=x>#&", "__proto__", "constructor", "z"]
    path = write_report(build_run(1), build_run(0), names=["<i>a", "<i>b"])
    with open_page(browser, path) as page:
        assert list_ids(page) == case_ids
        page.locator("#list a").last.click()
        assert f"e{HOSTILE}\\u202e\\u001b0" in page.inner_text("#detail")
        page.locator("#list a").first.click()
        assert all(prefix + HOSTILE in page.inner_text("#detail") for prefix in "qar")
        assert (page.locator("img, i").count(), page.locator("script").count()) == (0, 2)
        fragment = page.evaluate("location.hash")
    with open_page(browser, path, fragment) as page:
        assert get_selected_id(page) == case_ids[0]


def test_the_policy_blocks_any_other_script(browser):
    path = Path(write_outage_report())
    path.write_text(path.read_text().replace("</body>", "<script>document.title = 'ran'</script></body>"))
    page = browser.new_page()
    page.goto(path.resolve().as_uri())
    assert (page.title()[:8], len(list_ids(page))) == ("oloproof", 80)


def test_trials_and_conversations_of_a_run_without_a_baseline(browser):
    chat = json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Refund?"}])
    rows = [build_row("chat", chat, answer, score) for answer, score in (("Yes.", 1), ("No.", 0))]
    with open_page(browser, write_report(rows)) as page:
        assert page.locator("#detail .role").all_text_contents() == ["system:", "user:"]
        trials = page.locator("#detail details").all_inner_texts()
        assert ["Yes." in trials[0], "No." in trials[1], "helpful: 0" in trials[1]] == [True] * 3


def test_a_batch_links_to_a_candidate(browser):
    path = write_report(build_rows(8), build_rows(8, broken=[2]), build_rows(8, broken=[3]))
    with open_page(browser, path, "#run=1&case=accounts-3") as page:
        assert OUTAGE in page.inner_text("#detail")
        page.select_option("#run", "0")
        assert get_selected_id(page) == "billing-2"


def test_a_page_says_what_is_past_its_limits(browser):
    rows = [{"id": f"c{index}", "question": "Why?", "answer": "So.", "correct": True} for index in range(10_050)]
    changed = [*rows[:-1], rows[-1] | {"correct": False, "answer": "word " * 5000}]
    files = write_json("a", rows), write_json("b", changed)
    oloproof.import_scores(*files, from_tool="table", with_files=files, html="r.html")
    with open_page(browser, "r.html") as page:
        assert (page.inner_text("#count"), get_selected_id(page)) == ("10,000 of 10,000 cases", "c10049")
        assert "[5,000 more characters]" in page.inner_text("#detail")
        assert "The last 50 of 10,050 cases are left out" in page.inner_text("#cases")
        row_count = len(list_ids(page))
        page.click("#more")
        assert len(list_ids(page)) == 2 * row_count


def test_the_wheel_carries_every_template():
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps", ROOT], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        templates = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("oloproof/report/templates/*")}
        assert "oloproof/report/templates/cases.js" in templates <= set(wheel.namelist())


def test_the_overview_fits_on_one_screen(browser):
    policy = {"rules": [{"id": "helpful", "metric": "helpful", "kind": "no_regression"}]}
    with open_page(browser, write_outage_report(policy=policy)) as page:
        assert page.locator(".overview [scope=row]").all_text_contents() == ["helpful", "score", "success"]
        assert page.evaluate("document.getElementById('overview').getBoundingClientRect().bottom") < 800
