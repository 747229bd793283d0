"""The JSON Schemas of docs/schemas, generated from the code. `python -m tests.reference.schemas` rewrites them."""

import json
from typing import get_args

import msgspec

from oloproof.policy import schema as policy_schema
from oloproof.report.renderers.json_types import FailureJson, ReportJson
from tests.support import ROOT

SCHEMA_DIRECTORY = ROOT / "docs/schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"


def build_report_schema():
    references, definitions = msgspec.json.schema_components([ReportJson, FailureJson])
    return {
        "$schema": DIALECT,
        "title": "oloproof report",
        "description": "What check, record, scores import, compare and gate print with --json. "
        "A later release may add properties.",
        "anyOf": list(references),
        "$defs": definitions,
    }


def allow_unquoted_text(schema):
    """Return `schema` with numbers and booleans allowed for each string, since oloproof reads YAML scalars as text."""
    if isinstance(schema, list):
        return [allow_unquoted_text(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    widened = {keyword: allow_unquoted_text(value) for keyword, value in schema.items()}
    if schema.get("type") == "string" and not schema.keys() & {"pattern", "format"}:
        widened["type"] = ["string", "number", "boolean"]
    return widened


def build_section_schema(key_types, required_keys=(), **overrides):
    """Return the schema of a mapping with `key_types`. `overrides` replaces the constraints of a key."""
    properties = {}
    for key, key_type in key_types.items():
        constraints = overrides.get(key) or allow_unquoted_text(msgspec.json.schema(key_type))
        properties[key] = {"description": get_args(key_type)[1].description, **constraints}
    return {
        "type": ["object"] if required_keys else ["object", "null"],
        "properties": properties,
        "required": list(required_keys),
        "additionalProperties": False,
    }


def build_list_schema(item_schema):
    return {"type": ["array", "null"], "items": item_schema}


def build_project_schema():
    margin = {"type": ["number", "string"], "minimum": 0, "pattern": r"^[0-9.]+ *%?$"}
    criterion = build_section_schema(policy_schema.CRITERION_KEYS)
    root = build_section_schema(
        policy_schema.POLICY_KEYS,
        version={"enum": [1, "1"]},
        source=build_section_schema(policy_schema.SOURCE_KEYS, ["format"]),
        criteria={"type": ["object", "null"], "additionalProperties": criterion},
        baseline=build_section_schema(policy_schema.BASELINE_KEYS),
        rules=build_list_schema(build_section_schema(policy_schema.RULE_KEYS, ["id", "metric"], margin=margin)),
        families=build_list_schema(build_section_schema(policy_schema.FAMILY_KEYS, ["id", "rules"])),
        waivers=build_list_schema(build_section_schema(policy_schema.WAIVER_KEYS, ["until", "reason"])),
    )
    return {
        "$schema": DIALECT,
        "title": "oloproof project file",
        "description": "The keys of oloproof.yaml or of a policy. oloproof itself checks which keys go together.",
        **root,
    }


def render_schemas():
    """Return the text of each schema, by its path."""
    schemas = {"report": build_report_schema(), "project": build_project_schema()}
    return {
        SCHEMA_DIRECTORY / f"{name}.schema.json": json.dumps(schema, indent=2) + "\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for path, text in render_schemas().items():
        path.write_text(text)
