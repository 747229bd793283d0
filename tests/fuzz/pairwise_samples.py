"""Small exports of pairwise judgments, which use every field that their importers read."""

from tests.fuzz.samples import build_metadata, encode_json_lines
from tests.importers.tools.test_alpaca_eval import build_annotations
from tests.importers.tools.test_promptfoo_select_best import build_rows


def encode_annotations():
    annotations = build_annotations([1, 2, 1.5, 0, None, 1.25], input="x")
    return encode_json_lines([[item | build_metadata(f"c{index}") for index, item in enumerate(annotations)]])


def encode_selections():
    winners = ["new", "baseline", None]
    rows = [row for case, winner in enumerate(winners) for row in build_rows(case, winner, failing=["new"] * case)]
    return encode_json_lines([{"results": {"results": rows}, "runtimeOptions": {"maxConcurrency": 1}}])
