import json
import shutil
from pathlib import Path

import pytest

import oloproof
from oloproof.store import runs
from tests.support import FIXTURES, write_file, write_policy, write_score_file

GOOD, BAD = [1] * 40, [1] * 20 + [0] * 20


def test_a_tag_names_its_newest_import_and_a_baseline_is_not_imported_again(cli):
    result = cli(
        "scores import --json --tag branch=main", write_score_file("old.csv", [0] * 40), write_score_file("a.csv", GOOD)
    )
    assert [run["tags"] for run in result.json["runs"]] == [{}, {"branch": "main"}]
    result = cli("scores import --json --baseline branch=main --tag branch=main", write_score_file("b.csv", BAD))
    assert ([run["name"] for run in result.json["runs"]], result.difference["estimate"]) == (["a", "b"], -0.5)
    assert oloproof.query("SELECT name FROM imports ORDER BY imported_at")["name"].to_list() == ["old", "a", "b"]
    assert oloproof.compare("old", "branch=main").runs[1].name == "b"
    assert "Did you mean 'branch=main'" in cli("scores import b.csv --baseline branch=mian").err


def test_a_name_may_have_an_equals_sign(cli):
    cli("scores import", write_score_file("lr=1.csv", GOOD), write_score_file("lr=2.csv", BAD))
    assert cli("compare --json --baseline lr=1 --candidate lr=2").difference["estimate"] == -0.5


@pytest.mark.parametrize("tag", ["a", "a=", "=b", "a b=c", "a=b\nc", "a= b", "a=" + "x" * 257])
def test_a_faulty_tag_stores_nothing(cli, tag):
    result = cli("scores import --tag", tag, write_score_file("a.csv", GOOD))
    assert (result.code, "--tag" in result.err, Path(".oloproof").exists()) == (2, True, False)


def test_a_run_does_not_pass_against_itself_unnoticed(cli):
    cli("scores import --tag branch=main", write_score_file("a.csv", GOOD))
    command = f"scores import --policy {write_policy('kind: no_regression')} --baseline branch=main"
    same = cli(command, "a.csv")
    assert (same.code, "nothing can differ" in same.err) == (0, True)
    assert "win its own batch" in cli(command, "a.csv", write_score_file("b.csv", BAD), "--require=any").err
    assert [cli(command, "b.csv", "--tag=branch=main").code for _ in range(2)] == [1, 1]
    assert cli(command.replace("branch=main", "latest"), "b.csv").code == 2


def write_promptfoo_export(name, providers):
    rows = [
        {"promptIdx": index, "provider": {"id": provider}, "testCase": {"description": f"c{case}"}, "success": True}
        for index, provider in enumerate(providers)
        for case in range(3)
    ]
    write_file(name, json.dumps({"results": {"results": rows}}))


def test_columns_meet_their_namesakes(cli):
    write_promptfoo_export("a.json", ["small", "large"])
    write_promptfoo_export("b.json", ["large", "small"])
    first = cli("scores import --from promptfoo --json --tag branch=main", "a.json").json["runs"]
    command = "scores import --from promptfoo --json --baseline branch=main"
    report = cli(command, "b.json").json
    names = {run["id"]: run["name"] for run in report["runs"]}
    assert len(first) > 1
    assert [(comparison["baseline"], names[comparison["candidate"]]) for comparison in report["comparisons"]] == [
        (run["id"], run["name"]) for run in first[::-1]
    ]
    assert cli("gate branch=main --json --policy", write_policy("min: 0.5")).error_code == "ambiguous_run"
    cli("runs remove", first[0]["id"])
    assert "not a whole baseline" in cli(command, "b.json").err


def test_history_has_one_row_per_release_from_the_records_alone(cli, monkeypatch):
    write_score_file("a.csv", GOOD), write_score_file("b.csv", BAD)
    for words in ("a.csv --tag v=1", "a.csv b.csv --tag v=2", "b.csv --tag v=2", "b.csv --tag v=3", "a.csv"):
        cli("scores import " + words)
    monkeypatch.setattr(runs, "load_run", None)
    rows = cli("history --format json").json
    assert [(row["tags"]["v"], row["estimate"]) for row in rows] == [("1", 1), ("2", 0.5), ("3", 0.5)]
    assert cli("history --format json --tag v=2").json == rows[1:2]
    assert cli("history --format csv").out.splitlines()[1].endswith(",false,v=1,")
    assert [cli("history", option).code for option in ("--tag=v=9", "--criterion=x")] == [2, 2]


def test_history_is_at_one_level_and_marks_a_new_judge(cli):
    cli("scores import", write_score_file("a.csv", BAD, judge="j1"))
    strict = write_policy("min: 0.1", confidence_level=0.99)
    cli("scores import --tag x=<b> --policy", strict, write_score_file("b.csv", BAD, judge="j2"))
    first, second = cli("history --format json --html h.html").json
    assert (first["lower"], first["judge_changed"], second["judge_changed"]) == (second["lower"], False, True)
    page = Path("h.html").read_text()
    assert (page.count('class="range"'), page.count('class="line"'), "x=<b>" in page) == (2, 1, False)
    assert "changed here (now j2)" in cli("history").out


def test_history_works_out_an_interval_once_and_removal_takes_it(cli, monkeypatch):
    rows = write_file("t.csv", "case_id,criterion,passed,amount\nc1,time,,2\nc2,time,,4\nc1,ok,true,\n")
    cli("scores import --policy", write_policy("metric: ok, min: 0.1", confidence_level=0.99), rows)
    first = oloproof.history().points
    with monkeypatch.context() as patched:
        patched.setattr(runs, "load_run", None)
        assert oloproof.history().points == first
    assert [point.interval.upper for point in first] == [1, float("inf")]
    oloproof.remove_runs("t")
    assert not list(Path(".oloproof/cache").glob("run_*"))


def test_history_of_amounts_and_of_format_1(cli):
    shutil.copytree(FIXTURES / "format-1/store", ".oloproof")
    cli("scores import", write_file("t.csv", "case_id,criterion,amount,unit\nc1,time,2,s\nc2,time,4,s\n"))
    rows = oloproof.history(html="h.html").to_frame()
    assert rows["estimate"].to_list() == pytest.approx([0.5, 2.85, 0.75, 3.6, 3])
    assert rows["upper"][-1] is None
    assert rows["lower"][0] == oloproof.compare("before", "after").runs[0].metrics[0].interval.lower
