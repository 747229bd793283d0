"""The reading options that every importer shares, and the digests of cases."""

import polars as pl
import pytest

from oloproof.errors import InputError
from oloproof.ingest.column_mapping import ColumnMapping
from oloproof.ingest.metric_column import MetricColumn
from oloproof.ingest.options import ImportOptions
from oloproof.model.criterion import CriterionKind, Declaration
from tests.support import read_stored_text, write_file

col = pl.col
SCORE, VERDICT, AMOUNT = CriterionKind.SCORE, CriterionKind.PASS_FAIL, CriterionKind.AMOUNT
ATTEMPTS = pl.DataFrame(
    {
        "name": ["a", "b", "c"],
        "correct": [1.0, 0.0, 1.0],
        "toxicity": [0.1, 0.2, 0.3],
        "rating": [2.0, 5.0, 3.0],
        "words": [120.0, 30.0, 400.0],
        "margin": [-12.0, 3.0, 0.0],
        "latency": [1.5, 2.5, 3.5],
    }
).with_row_index("attempt")
METRICS = [
    *(MetricColumn(name, col(name)) for name in ("correct", "rating", "words", "margin")),
    MetricColumn("toxicity", col("toxicity"), lower_is_better=pl.lit(True)),
    MetricColumn("latency", col("latency"), unit="s"),
]


def export_attempts(options, **fields):
    return ColumnMapping("run", ATTEMPTS.lazy(), pl.LazyFrame(), METRICS, **fields).export_with_options(options)


def list_criteria(export):
    return export.frame["criterion"].unique(maintain_order=True).to_list()


def test_metric_off_its_scale_is_undeclared_unless_ignored():
    export = export_attempts(ImportOptions(ignore=("Words", "latency")))
    assert list_criteria(export) == ["correct", "toxicity"]
    assert export.undeclared == ("rating", "margin")
    assert "Ignored: 'words', 'latency'." in export.notes


def test_declarations_set_kind_scale_and_unit():
    declarations = (
        Declaration("correct", VERDICT),
        Declaration("rating", SCORE, (0.0, 10.0)),
        Declaration("words", AMOUNT, unit="words"),
        Declaration("absent", VERDICT),
    )
    export = export_attempts(ImportOptions(declarations=declarations, ignore=("margin",)))
    assert export.frame.filter(case_id="a").select(
        "criterion", "passed", "score", "score_max", "amount", "unit"
    ).rows() == [
        ("correct", True, None, None, None, None),
        ("rating", None, 2.0, "10.0", None, None),
        ("words", None, None, None, 120.0, "words"),
    ]
    assert export.undeclared == ("toxicity", "latency")


@pytest.mark.parametrize(
    ("declaration", "code"),
    [
        (Declaration("rating", SCORE, (0.0, 4.0)), "score_out_of_range"),
        (Declaration("toxicity", VERDICT), "invalid_verdict"),
        (Declaration("margin", AMOUNT), "invalid_amount"),
        (Declaration("latency", AMOUNT, unit="ms"), "inconsistent_criterion"),
        (Declaration("absent", VERDICT), "no_scores"),
    ],
)
def test_value_that_does_not_fit_its_declaration_is_refused(declaration, code):
    with pytest.raises(InputError) as raised:
        export_attempts(ImportOptions(declarations=(declaration,)))
    assert raised.value.code == code


def test_proposal_takes_the_narrowest_usual_scale_or_an_amount():
    export = export_attempts(ImportOptions(is_proposal=True))
    rows = export.frame.filter(case_id="a").select("criterion", "score_min", "score_max", "amount").rows()
    assert rows[1:4] == [
        ("rating", "1.0", "5.0", None),
        ("words", None, None, 120.0),
        ("margin", "-100.0", "100.0", None),
    ]
    assert [name for name, traits in export.traits.items() if "assumed_scale" in traits] == ["rating", "margin"]
    assert "words" not in export.directions


def test_crash_gets_the_worst_value_and_other_errors_stay_missing():
    export = export_attempts(ImportOptions(errors="fail"), error=col("name") != "b", is_crash=col("name") == "a")
    scores = export.frame.filter(col("criterion").is_in(["correct", "toxicity"]))["score"]
    assert scores.to_list() == [0.0, 0.0, None, 1.0, 0.2, None]
    assert export.frame.filter(criterion="latency")["amount"].to_list() == [1.5, 2.5, 3.5]


def test_tests_that_share_a_case_id_share_one_digest_of_all_their_references():
    def digest_references(*references):
        export = export_attempts(ImportOptions(), name=pl.lit("a"), reference_digest=pl.lit(pl.Series(references)))
        return export.frame["reference_digest"].unique().item()

    first, second, third = "a" * 8, "b" * 8, "c" * 8
    assert digest_references(first, None, first) == first
    assert digest_references(first, second, second) == digest_references(second, second, first)
    assert digest_references(first, second, second) != digest_references(first, third, third)


def test_score_file_stores_eight_digits_of_each_digest(cli):
    rows = "a,m,true,1,ABCDEF0123456789,\na,m,false,2,,\nb,m,true,1,00000007,12345678\nb,m,true,2,00000007,12345678\n"
    path = write_file("a.csv", "case_id,criterion,passed,trial,input_digest,reference_digest\n" + rows)
    assert cli("scores import", path).code == 0
    query = "SELECT input_digest, reference_digest FROM '.oloproof/scores/*/*.parquet' ORDER BY case_id"
    assert [tuple(row.values()) for row in cli("query --format json", query).json] == [
        ("abcdef01", None),
        ("00000007", "12345678"),
    ]
    counts = "SELECT (FROM scores SELECT count(*)) s, (FROM trials SELECT count(*)) t, (FROM cases SELECT count(*)) c"
    assert cli("query --format json", counts).json == [{"s": 2, "t": 4, "c": 2}]


@pytest.mark.parametrize("cell", ["CANARY what is it", "abcdef01 CANARY", "abc"])
def test_text_in_a_digest_column_is_refused_and_not_quoted(cli, cell):
    result = cli(
        "scores import --json", write_file("a.csv", f"case_id,criterion,passed,input_digest\na,m,true,{cell}\n")
    )
    assert result.json["error"]["code"] == "invalid_digest"
    assert "CANARY" not in str(result.json) + read_stored_text()


def test_crash_gets_the_high_end_of_a_criterion_declared_lower_is_better():
    declarations = (Declaration("rating", SCORE, (1.0, 5.0), is_lower_better=True),)
    export = export_attempts(ImportOptions(errors="fail", declarations=declarations), error=col("name") == "a")
    assert export.frame["score"][0] == 5
