"""`--with`: the text of cases in every format, what failures share, and that no text is stored."""

import random
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import oloproof
from oloproof.analysis.failure_patterns import Contrast, find_patterns
from oloproof.model.case_content import TrialText
from oloproof.stats.fisher import compute_enrichment_p_value
from tests.project.formats import WRITERS, write_csv, write_json, write_json_lines
from tests.report.support_bot import OUTAGE, build_rows, write_export
from tests.support import get_shared_path, read_stored_text

BROKEN = range(0, 40, 4)


def list_patterns(before, after, **options):
    files = write_export("a", before), write_export("b", after)
    report = oloproof.import_scores(*files, with_files=files[1], **options)
    patterns = report.to_dict()["comparisons"][0]["patterns"]
    return [(pattern["kind"], pattern["value"], len(pattern["cases"])) for pattern in patterns]


def test_the_same_answer_comes_first_and_a_slice_replaces_its_word():
    runs = build_rows(), build_rows(broken=BROKEN)
    assert list_patterns(*runs) == [("answer", OUTAGE, 10), ("word", "refunds", 10)]
    assert list_patterns(*runs, slices=["topic"]) == [("answer", OUTAGE, 10), ("slice", "refunds", 10)]
    assert list_patterns(runs[0], build_rows(fixed=[1])) == []


def test_crashes_share_their_error():
    rows = build_rows()
    rows[2:8] = [row | {"failureReason": 2, "error": "429 Too Many Requests", "response": None} for row in rows[2:8]]
    assert list_patterns(build_rows(), rows) == [("error", "429 Too Many Requests", 6)]


def test_an_answer_that_passing_cases_give_too_is_no_pattern():
    rows = [row | {"response": {"output": "B"}} for row in build_rows(broken=range(2, 12))]
    assert list_patterns(build_rows(), rows) == []


@pytest.mark.parametrize("group_size", [1, 5])
def test_at_most_five_percent_of_reports_on_random_breaks_claim_a_pattern(group_size):
    generator, words = random.Random(26), [f"word{index}" for index in range(300)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    groups = {f"c{index}": f"g{index // group_size}" for index in range(300)}
    names, claim_count, report_count = sorted(set(groups.values())), 0, 200
    for _ in range(report_count):
        questions = {name: " ".join(generator.choices(words, weights, k=12)) for name in names}
        topics = {name: f"t{generator.randrange(8)}" for name in names}
        texts = {case: [TrialText(None, questions[name], case, "", "", {})] for case, name in groups.items()}
        slices = pl.DataFrame({"case_id": list(groups), "slice_topic": [topics[name] for name in groups.values()]})
        broken_groups = generator.sample(names, generator.randint(3, len(names) // 5))
        broken = frozenset(case for case, name in groups.items() if name in broken_groups)
        contrast = Contrast("m", broken, frozenset(groups) - broken)
        claim_count += bool(find_patterns(contrast, [contrast], slices, texts, {}, groups))
    assert claim_count <= 0.05 * report_count


@pytest.mark.parametrize("counts", [(3, 3, 0, 5), (16, 26, 1, 198), (0, 4, 2, 9), (40, 900, 100, 9000), (2, 2, 0, 0)])
def test_the_p_value_is_fishers(counts):
    matches, size, other_matches, other_size = counts
    expected = stats.hypergeom.sf(matches - 1, size + other_size, matches + other_matches, size)
    assert compute_enrichment_p_value(*counts) == pytest.approx(expected)


def test_the_support_bot_outage_is_quoted(cli):
    main, candidate = (get_shared_path(f"faults/support-bot/{name}.json.gz") for name in ("main", "refunds-break"))
    cli("setup", main)
    cli("record", main)
    output = cli("check", candidate, "--with", candidate).out
    assert '16 new failures give the same answer: "No documents found in index kb-v2.' in output


def test_a_quotation_stays_text():
    outage = "\x1b[2J<img src=x> [a](http://b) @team `c`\n# d \ud800"
    files = write_export("a", build_rows()), write_export("b", build_rows(broken=BROKEN, outage=outage))
    report = oloproof.import_scores(*files, with_files=files)
    markdown = MarkdownIt("commonmark").render(report.to_markdown())
    for output in (report.to_text(), markdown, report.to_html()):
        assert ("same answer" in output, "\x1b" in output) == (True, False)
    assert not any(tag in markdown + report.to_html() for tag in ("<img", "<a ", "<h1>d"))


def test_only_outputs_with_the_flag_have_text_and_shards_have_it_too(cli):
    rows = build_rows(broken=BROKEN)
    main, shards = write_export("main", build_rows()), [write_export("s1", rows[:20]), write_export("s2", rows[20:])]
    cli("setup", main)
    cli("record", main)
    runs, canaries = "--baseline main --candidate s1", ("kb-v2", "work for order", "30 days", "does not answer")
    commands = ["check s1.json s2.json", f"compare {runs}", "scores import s1.json s2.json --merge --baseline main"]
    for command in commands:
        output = cli(f"{command} --html r.html --with main.json --with", shards[0], "--with", shards[1]).out
        assert "10 new failures give the same answer" in output
        assert all(canary in Path("r.html").read_text().lower() for canary in canaries)
        output = cli(f"{command} --html r.html --json").out + Path("r.html").read_text()
        assert not any(canary in output.lower() for canary in (*canaries, "<script"))
    listed = cli(f"cases {runs} --format json --limit 1 --with s1.json --with main.json").json[0]
    assert [listed[name] for name in ("before_answer", "after_answer")] == ["Order 0 takes 30 days.", OUTAGE]
    assert "lacks 1 of the 2 shards" in cli(f"compare {runs} --with s2.json").err
    assert not any(canary in read_stored_text() for canary in canaries)
    assert cli(f"compare {runs} --json --with", write_export("other", rows)).error_code == "export_mismatch"


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_its_questions(name, cli):
    files = [WRITERS[name](stem, {"correct": [1, value, 0]}) for stem, value in (("a", 1), ("b", 0))]
    cli("setup", files[0])
    cli("record", files[0])
    result = cli("check --json --html r.html", files[1], "--with", files[0], "--with", files[1])
    if name == "score file":
        assert result.error_code == "content_unavailable"
    else:
        assert result.json["comparisons"][0]["patterns"] == []
        has_questions = name not in {"lm-eval", "junit", "harbor", "helm"}
        assert ("What is item 1?" in Path("r.html").read_text()) == has_questions


def write_table(cells, write=write_json_lines):
    return lambda: write("a", [{"id": "c", **cells}])


REASON_EXPORTS = {
    "deepeval": lambda: write_json(
        "a", {"testCases": [{"input": "Q", "metricsData": [{"name": "Tone", "score": 1, "reason": "Because"}]}]}
    ),
    "inspect": lambda: write_json(
        "a",
        {"status": "success", "eval": {"model": "m"}}
        | {"samples": [{"id": "c", "input": "Q", "scores": {"tone": {"value": "C", "explanation": "Because"}}}]},
    ),
    "braintrust": lambda: write_json_lines(
        "a",
        [
            {"id": "1", "root_span_id": "r", "input": "Q"},
            {"id": "2", "root_span_id": "r", "span_parents": ["r"], "scores": {"tone": 1}}
            | {"metadata": {"rationale": "Because"}},
        ],
    ),
    "table": write_table({"tone": 1, "tone_reason": "Because", "reason": "Other"}, write_csv),
    "mlflow": write_table({"request": "Q", "tone/value": 1, "assessments": [{"name": "tone", "rationale": "Because"}]}),
    "pydantic-evals": write_table({"name": "c", "scores": {"tone": {"value": 1, "reason": "Because"}}}),
    "azure": write_table({"inputs.query": "Q", "outputs.tone.tone": 1, "outputs.tone.tone_reason": "Because"}),
    "phoenix": write_table({"input": "Q", "tone_score": {"score": 1, "explanation": "Because"}}),
}


@pytest.mark.parametrize("tool", REASON_EXPORTS)
def test_every_tool_gives_its_reasons(tool):
    path = REASON_EXPORTS[tool]()
    (details,) = oloproof.import_scores(path, from_tool=tool, with_files=path).case_details
    assert [trials[0].reasons for trials in details.candidate_texts.values()] == [{"tone": "Because"}]
