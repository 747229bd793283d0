"""Is the change in an eval score real, and can the judge that measured it be trusted?

See docs/python.md. Names load on first use, so importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

from oloproof.version import __version__ as __version__

if TYPE_CHECKING:
    from oloproof.api.cases import cases, sample
    from oloproof.api.compare import compare, gate, import_scores, plan
    from oloproof.api.evaluators import compare_evaluators, evaluators, validate
    from oloproof.api.examples import init_example
    from oloproof.api.history import history
    from oloproof.api.labels import copy_labels, export_labels, fill_labels, import_labels
    from oloproof.api.policy import draft_policy
    from oloproof.api.project import check, record
    from oloproof.api.query import connect, query
    from oloproof.api.rank import rank
    from oloproof.api.removal import remove_runs
    from oloproof.api.runs import runs
    from oloproof.api.setup import setup
    from oloproof.api.transfer import pull_store, push_store
    from oloproof.errors import InputError, OloproofError, PolicyError, StoreError
    from oloproof.model.codes import Reason, State
    from oloproof.report.results import Plan, Report, Validation

_NAMES_BY_MODULE = {
    "api.cases": ("cases", "sample"),
    "api.compare": ("compare", "gate", "import_scores", "plan"),
    "api.evaluators": ("compare_evaluators", "evaluators", "validate"),
    "api.examples": ("init_example",),
    "api.history": ("history",),
    "api.labels": ("copy_labels", "export_labels", "fill_labels", "import_labels"),
    "api.policy": ("draft_policy",),
    "api.project": ("check", "record"),
    "api.query": ("connect", "query"),
    "api.rank": ("rank",),
    "api.removal": ("remove_runs",),
    "api.runs": ("runs",),
    "api.setup": ("setup",),
    "api.transfer": ("pull_store", "push_store"),
    "model.codes": ("Reason", "State"),
    "errors": ("InputError", "OloproofError", "PolicyError", "StoreError"),
    "report.results": ("Plan", "Report", "Validation"),
}
__all__ = [
    "InputError",
    "OloproofError",
    "Plan",
    "PolicyError",
    "Reason",
    "Report",
    "State",
    "StoreError",
    "Validation",
    "cases",
    "check",
    "compare",
    "compare_evaluators",
    "connect",
    "copy_labels",
    "draft_policy",
    "evaluators",
    "export_labels",
    "fill_labels",
    "gate",
    "history",
    "import_labels",
    "import_scores",
    "init_example",
    "plan",
    "pull_store",
    "push_store",
    "query",
    "rank",
    "record",
    "remove_runs",
    "runs",
    "sample",
    "setup",
    "validate",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(importlib.import_module(f"oloproof.{module_name}"), name)
        raise AttributeError(f"module 'oloproof' has no attribute {name!r}")
