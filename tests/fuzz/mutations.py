"""Mutations of a file: of its bytes, or of its values, so that it still parses and later stages are reached."""

import contextlib
import csv
import io
import json
import re
import zipfile

import polars as pl

TOKENS = [
    *(bytes([byte]) for byte in b",;\t\"\n\r {}[]:\\-.019e#&*!|>'\0\xff"),
    *b'null NaN true 1e999 -1 "" [] {} \\ud800 \xef\xbb\xbf \xc3\xa9 \xe2\x80\xa8'.split(),
    *b"<<: case_id 1e-320 x^ --- 0,5".split(),
    b"9" * 400,
]
WORDS = ["", " ", "x", "\0", "*", "^x$", "a.b", "%", "1e999", "1e-320", "1,234", "é", "=1+1", "{'a': [1]}", "{[]: 1}"]
WORDS += ["__line", "line", "id", "case_id", "trial", "group", "score", "error", "latency", "slice_", "x (0-1)"]
VALUES = [None, True, -1, 0, 1, 2, 0.5, 10**9, 2**70, 1e308, 10**400, float("nan"), "\ud800", "", " ", "x", "\0"]
VALUES += [[], {}, [None], {"a": None}, [[]], ["x"], [1], {"": 1}]
TYPES = [pl.String, pl.Binary, pl.Boolean, pl.Int8, pl.UInt64, pl.Float32, pl.Decimal(38, 9), pl.Categorical]
TYPES += [pl.Date, pl.Time, pl.Datetime("ms", "UTC"), pl.Duration("ms"), pl.Null]


def mutate_bytes(data, rng):
    if rng.random() < 0.6:
        with contextlib.suppress(ValueError, csv.Error, pl.exceptions.PolarsError):
            return next(mutator for start, mutator in MUTATORS if data.startswith(start))(data, rng)
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset, size = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 3, 30])
        other = rng.randrange(len(data) + 1)
        data[offset : offset + size] = rng.choice(
            [b"", rng.choice(TOKENS), rng.choice(TOKENS), data[other : other + size]]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def _choose_value(rng):
    return rng.choice(rng.choice([VALUES, VALUES, WORDS]))


def _mutate_values(documents, rng):
    """Replace, drop, rename or repeat a few values, in one record or under that key in all."""
    slots, pending = [], list(documents)
    while pending:
        item = pending.pop()
        keys = list(item) if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ()
        slots += [(item, key) for key in keys]
        pending += [item[key] for key in keys]
    for slot in rng.sample(slots, rng.choice([1, 1, 3])):
        value, name, roll = _choose_value(rng), rng.choice(WORDS), rng.random()
        targets = [other for other in slots if other[1] == slot[1]] if rng.random() < 0.3 else [slot]
        for item, key in targets:
            with contextlib.suppress(LookupError):
                if roll < 0.75:
                    item[key] = value
                elif roll < 0.85:
                    del item[key]
                elif isinstance(item, dict):
                    item[name] = item.pop(key)
                else:
                    item.append(item[key])
    return documents


def _mutate_json(data, rng):
    documents = [json.loads(line) for line in ([data] if data.startswith(b"{\n") else data.splitlines())]
    return "\n".join(json.dumps(document) for document in _mutate_values(documents, rng)).encode()


def _mutate_csv(data, rng):
    rows, text = list(csv.reader(io.StringIO(data.decode()))), io.StringIO()
    csv.writer(text).writerows(_mutate_values(rows, rng))
    return text.getvalue().encode(errors="replace")


def _replace_match(pattern, data, rng):
    scalar_match = rng.choice(list(re.finditer(pattern, data)))
    return data[: scalar_match.start()] + str(_choose_value(rng)).encode(errors="replace") + data[scalar_match.end() :]


def _mutate_yaml(data, rng):
    return _replace_match(rb"(?<=: )[^\s,{}\[\]]+", data, rng)


def _mutate_xml(data, rng):
    return _replace_match(rb'(?<==")[^"/]+(?=")|(?<=>)[^<\s][^<]*|$', data, rng)


def _mutate_archive(data, rng):
    """Mutate one member of an archive, since a change to the archive's own bytes only fails its checksum."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        mutated_name = rng.choice([name for name in old.namelist() if not re.search("theme|docProps", name)])
        for name in old.namelist():
            new.writestr(
                zipfile.ZipInfo(name), mutate_bytes(old.read(name), rng) if name == mutated_name else old.read(name)
            )
    return buffer.getvalue()


def _mutate_parquet(data, rng):
    frame, buffer = pl.read_parquet(data), io.BytesIO()
    name = rng.choice(frame.columns)
    other = pl.Series([rng.choice([None, 0, 1, -1, 2**62]) for _ in range(frame.height)], dtype=pl.Int64)
    column = rng.choice([frame[name], other]).cast(rng.choice(TYPES), strict=False).alias(name)
    nested = rng.choice([pl.col(name), pl.col(name), pl.struct(name), pl.concat_list(name)])
    frame.with_columns(column).with_columns(nested).write_parquet(buffer)
    return buffer.getvalue()


MUTATORS = [
    ((b"{", b"["), _mutate_json),
    (b"PK", _mutate_archive),
    (b"PAR1", _mutate_parquet),
    (b"<", _mutate_xml),
    ((b"version:", b"#"), _mutate_yaml),
]
MUTATORS += [(b"", _mutate_csv)]
