"""The LangSmith recipe with --against, with the real SDK and a loopback server."""

import re
from pathlib import Path

from tests.recipes import server
from tests.recipes.test_recipes import run_recipe
from tests.support import read_rows, write_file, write_policy


def download_comparison(*flags, name="once"):
    with server.serve_api("langsmith-comparison", name) as url:
        settings = {"LANGSMITH_ENDPOINT": url, "LANGSMITH_API_KEY": server.KEY, "LANGSMITH_TRACING": "false"}
        arguments = "new", "out.csv", "--against", "old", *flags
        result = run_recipe("langsmith_experiment.py", *arguments, NO_PROXY="127.0.0.1", **settings)
    assert "SECRET" not in result.out + result.err
    return result


def test_a_comparison_passes_only_if_its_order_was_shuffled(cli):
    policy = write_policy("metric: winner, kind: superiority")
    for flags, passes in (([], False), (["--shuffled"], True)):
        result = download_comparison(*flags)
        assert result.code == 0, result.err
        # No score, a third winner, no feedback, a failed run and a score for one side are all missing.
        expected = ["candidate", "baseline", "tie", *[""] * 5, *["candidate"] * 60]
        assert [row["winner"] for row in read_rows("out.csv")] == expected
        gated = cli("scores import out.csv --from table --preference winner --json --policy", policy)
        assert (gated.code == 0, "order_not_balanced" in gated.out) == (passes, not passes), gated.err


def test_the_hint_chooses_among_several_comparisons():
    result = download_comparison(name="twice")
    assert (result.code, Path("out.csv").exists()) == (2, False)
    assert download_comparison(*re.search(r"(--comparison) (\S+helpful)", result.err).groups(), name="twice").code == 0


def test_a_users_table_and_experiments_that_were_never_compared_are_refused():
    table = "id,winner\nc1,candidate\n"
    write_file("out.csv", table)
    assert "never compared" in download_comparison(name="never").err
    assert "left as it is" in download_comparison().err
    assert Path("out.csv").read_text() == table
