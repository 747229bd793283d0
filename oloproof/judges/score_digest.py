"""The start of a score digest, which tells most runs apart without loading Polars."""

import hashlib

from oloproof.model.run import RunImport


def compute_digest_prefix(run: RunImport, criterion_name: str) -> str:
    """Return a digest of the criterion's evaluator id and of its mean in `run.means`, without reading Parquet.

    Runs with equal scores have equal prefixes. The judges file stores it, so the algorithm is part of that format.
    """
    mean = run.means[criterion_name]
    rounded_mean = None if mean is None else round(mean, 9) + 0.0
    evaluator_id = run.run.criteria[criterion_name].evaluator_id
    return "s" + hashlib.sha256(f"{evaluator_id} {rounded_mean}".encode()).hexdigest()[:7]
