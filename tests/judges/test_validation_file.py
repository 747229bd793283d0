"""The stored form of the judges file. The released fixtures were written by 0.1.0 and 0.2.0."""

import hashlib
import json
import shutil
from dataclasses import replace

import msgspec
import pytest
import yaml

from oloproof.judges.validation_file import load_records, update_records
from tests.judges.simulated_labels import JUDGES_FILE
from tests.support import FIXTURES

FORMAT_1, FORMAT_2 = (FIXTURES / name / JUDGES_FILE for name in ("format-1/example", "format-2"))


def rewrite_records(path, **changes):
    """Convert every record of `path` back from the model, with `changes` applied, and write it."""
    with update_records(path) as records:
        for evaluator_id, record in records.items():
            records[evaluator_id] = replace(record, **changes)


def test_format_2_is_written_byte_for_byte_after_a_round_trip_through_the_model():
    shutil.copy(FORMAT_2, JUDGES_FILE)
    rewrite_records(JUDGES_FILE)
    assert JUDGES_FILE.read_bytes() == FORMAT_2.read_bytes()


def test_format_1_keeps_its_meaning_when_it_is_rewritten():
    shutil.copy(FORMAT_1, JUDGES_FILE)
    rewrite_records(JUDGES_FILE)
    assert yaml.safe_load(JUDGES_FILE.read_text())["format"] == 2
    assert load_records(JUDGES_FILE) == load_records(FORMAT_1)


@pytest.mark.parametrize("text", ["null", "true", "007", "1e5", "~"])
def test_text_that_looks_like_another_type_stays_text(text):
    shutil.copy(FORMAT_2, JUDGES_FILE)
    (record,) = load_records(JUDGES_FILE).values()
    criterion = replace(record.criterion, name=text, judge=text, judge_version=text)
    rewrite_records(JUDGES_FILE, criterion=criterion, validated_by=text, tools=(text,))
    (loaded,) = load_records(JUDGES_FILE).values()
    assert (loaded.criterion, loaded.validated_by, loaded.tools) == (criterion, text, (text,))


def test_an_entry_with_the_retired_key_typical_opens_and_is_written_back_unchanged():
    (record,) = load_records(FORMAT_2).values()
    encoded = msgspec.json.encode(record.to_entry()).replace(b'"largest":', b'"typical":1.5,"largest":')
    entry = json.loads(encoded) | {"checksum": "sha256:" + hashlib.sha256(encoded).hexdigest()[:24]}
    JUDGES_FILE.write_text(yaml.safe_dump({"format": 2, "evaluators": [entry]}, sort_keys=False))
    with update_records(JUDGES_FILE) as records:
        assert list(records.values()) == [record]
        records |= load_records(FORMAT_1)
    assert entry in yaml.safe_load(JUDGES_FILE.read_text())["evaluators"]
