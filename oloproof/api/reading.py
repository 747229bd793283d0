"""Choosing between the caller's reading options and those of the project file."""

from dataclasses import replace

from oloproof.importers.detection import resolve_options
from oloproof.importers.inputs import Data
from oloproof.ingest.options import ImportKeywords, ImportOptions
from oloproof.policy.policy_file import Policy


def choose_options(policy: Policy, data: Data, keywords: ImportKeywords) -> ImportOptions:
    """Return the reading options `keywords`, or if there are none, those of `policy` if it is a project file."""
    has_keywords = any(value for name, value in keywords.items() if (name, value) != ("encoding", "utf-8"))
    if policy.source and not has_keywords:
        return policy.source
    options = resolve_options(data, **keywords)
    return replace(options, declarations=policy.source.declarations) if policy.source else options
