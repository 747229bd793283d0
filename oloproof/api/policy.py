"""`draft_policy`."""

from oloproof.analysis.run_analysis import RunAnalysis
from oloproof.files import PathLike
from oloproof.importers.inputs import Data, resolve_inputs
from oloproof.ingest.options import ImportOptions
from oloproof.model.columns import TABLES, TOOLS
from oloproof.policy.draft import render_policy


def draft_policy(run: Data, *, store: PathLike | None = None) -> str:
    """Return the YAML of a policy with an alarm on each criterion of `run`: a stored run, a frame or a path."""
    (imports,), run_store = resolve_inputs([run], store, ImportOptions())
    means = RunAnalysis(imports[0], run_store).estimate_means(0.95)
    return render_policy(means, is_score_file=imports[0].run.reading is None and imports[0].tool not in TOOLS + TABLES)
