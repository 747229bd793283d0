"""A simulated promptfoo export of a support bot, and a browser for the reports on it."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.project.formats import write_json

OUTAGE = "No documents found in index kb-v2."
TOPICS = ("refunds", "shipping", "billing", "accounts")


def build_row(case, question, answer, score, reason="Follows the policy.", topic="refunds", reference="30 days"):
    assertion = {"type": "llm-rubric", "value": "Is helpful", "metric": "helpful"}
    variables = {"question": question, "reference": reference}
    component = {"pass": score == 1, "score": score, "reason": reason, "assertion": assertion}
    return {
        "promptIdx": 0,
        "provider": {"id": "bot"},
        "prompt": {"label": "plain", "raw": question},
        "testCase": {"description": case, "vars": variables, "assert": [assertion], "metadata": {"topic": topic}},
        "response": {"output": answer},
        "success": score == 1,
        "score": score,
        "namedScores": {"helpful": score},
        "failureReason": int(score < 1),
        "gradingResult": {"pass": score == 1, "score": score, "reason": reason, "componentResults": [component]},
    }


def build_rows(case_count=80, broken=(), fixed=(), outage=OUTAGE):
    """Case 1 fails unless it is in `fixed`, and those in `broken` fail with the answer `outage`."""
    rows = []
    for index in range(case_count):
        topic = TOPICS[index % len(TOPICS)]
        case, question = f"{topic}-{index}", f"How do {topic} work for order {index}?"
        if index in broken:
            rows.append(build_row(case, question, outage, 0, "Does not answer.", topic))
        elif index == 1 and index not in fixed:
            rows.append(build_row(case, question, "Order 1 takes 90 days.", 0, "Wrong period.", topic))
        else:
            rows.append(build_row(case, question, f"Order {index} takes 30 days.", 1, topic=topic))
    return rows


def write_export(stem, rows):
    return write_json(stem, {"evalId": stem, "results": {"version": 3, "results": rows}, "config": {}})


@contextmanager
def launch_browser():
    browser_path = os.environ.get("OLOPROOF_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser_path:
        pytest.skip("there is no Chromium on PATH or in OLOPROOF_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path)


@contextmanager
def open_page(browser, path, fragment="", width=1280):
    """Yield the page at `path`, and then check that it made no request, logged nothing and opened no dialog."""
    page = browser.new_page(viewport={"width": width, "height": 800})
    events, url = [], Path(path).resolve().as_uri()
    page.on("request", lambda request: events.append(request.url.partition("#")[0]))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.goto(url + fragment)
    yield page
    assert events == [url]
    page.close()
