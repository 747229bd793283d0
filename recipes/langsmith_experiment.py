"""Write a score file, with ids and scores only, from a LangSmith experiment.

Cases are identified by `reference_example_id`. LangSmith stores true and false as numbers, so a key is a verdict if
its feedback config has just the categories 0 and 1, or by --verdict. Any other number takes the scale of its config,
or else --scale. Needs `pip install langsmith` and LANGSMITH_API_KEY.

With --against, write the pairwise comparison of EXPERIMENT with that baseline instead, as a table of id and winner.
"""

import argparse
import asyncio
import shlex
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any

from oloproof import recipe

IDS_PER_REQUEST = 50  # The ids go into the URL, which has a maximum length.
EXAMPLE_PREFIX = "ls_example_"
QUERY_WINDOW = timedelta(days=400)  # A query may span at most 401 days.
SELECTS = [
    "ID",
    "REFERENCE_EXAMPLE_ID",
    "STATUS",
    "START_TIME",
    "THREAD_ID",
    "LATENCY_SECONDS",
    "TOTAL_COST",
    "TOTAL_TOKENS",
]


async def fetch_root_runs(client: Any, project: Any, selects: list[str]) -> list[Any]:
    runs: dict[str, Any] = {}
    start = project.start_time.replace(tzinfo=project.start_time.tzinfo or UTC)
    while start < datetime.now(UTC) + timedelta(days=1):
        query = client.runs.query(
            project_ids=[str(project.id)],
            is_root=True,
            min_start_time=start,  # The default looks back one day.
            max_start_time=start + QUERY_WINDOW,
            selects=selects,
            page_size=1000,
        )
        runs |= {run.id: run async for run in query}
        start += QUERY_WINDOW
    # Repetitions are trials, oldest first.
    return sorted(runs.values(), key=lambda run: run.start_time)


def add_run_details(collector: recipe.Collector, runs: list[Any]) -> None:
    """Add each run's thread, latency, cost, tokens and metadata to `collector`."""
    # Each repetition can have new threads, so an example is assigned its first one.
    threads = {
        case: run.thread_id for case, run in reversed([*zip(collector.cases, runs, strict=True)]) if run.thread_id
    }
    # A thread for each example relates none of them, and one for all of them is a session, not a conversation.
    are_groups = 1 < len(set(threads.values())) < len(threads)
    for attempt, (case, run) in enumerate(zip(collector.cases, runs, strict=True)):
        metadata = run.metadata or {}
        collector.describe(
            attempt,
            group=threads.get(case) if are_groups else None,
            latency=run.latency_seconds,
            # A run with no traced model call, or none with a price, can report zero.
            cost=run.total_cost or None,
            tokens=run.total_tokens or None,
            # LangSmith copies an example's metadata to its runs, under a prefix.
            example={
                key.removeprefix(EXAMPLE_PREFIX): value
                for key, value in metadata.items()
                if key.startswith(EXAMPLE_PREFIX)
            },
            metadata=metadata,
            tags=run.tags,
        )


def fetch_runs(client: Any, name: str, selects: list[str]) -> list[Any]:
    """Return the root runs of the experiment `name`, oldest first."""
    from langsmith.utils import LangSmithNotFoundError

    origin = f"experiment {name!r}"
    try:
        project = client.read_project(project_name=name)
    except LangSmithNotFoundError:
        raise recipe.InputError(
            f"{origin}: not found. Check its name and the workspace.", code="unknown_experiment"
        ) from None
    runs = asyncio.run(fetch_root_runs(client, project, selects))
    if not any(run.reference_example_id for run in runs):
        raise recipe.InputError(f"{origin}: has no runs of dataset examples. Run it on a dataset.", code="no_cases")
    return runs


def fetch_feedback(client: Any, run_ids: list[str]) -> list[Any]:
    entries: list[Any] = []
    for start in range(0, len(run_ids), IDS_PER_REQUEST):
        entries += client.list_feedback(run_ids=run_ids[start : start + IDS_PER_REQUEST])
    return entries


def has_failed(run: Any) -> bool:
    return not run.reference_example_id or str(run.status).upper() == "ERROR"


def fetch_experiment(
    name: str, scale: tuple[float, float] | None, judge: str | None, verdict_keys: list[str], fields: recipe.Options
) -> recipe.Export:
    from langsmith import Client

    origin, client = f"experiment {name!r}", Client(auto_batch_tracing=False)
    metadata_selects = ["METADATA", "TAGS"] if fields.group or fields.slices or fields.amounts else []
    runs = fetch_runs(client, name, SELECTS + metadata_selects)
    # With error_handling="ignore" a failed run loses its example. It stays a missing case.
    collector = recipe.Collector(
        origin, [str(run.reference_example_id or f"no-example-{run.id}") for run in runs], fields
    )
    add_run_details(collector, runs)
    attempts = {str(run.id): attempt for attempt, run in enumerate(runs)}
    failed = {str(run.id) for run in runs if has_failed(run)}

    entries = fetch_feedback(client, list(attempts))
    entries = sorted((entry for entry in entries if str(entry.run_id) in attempts), key=lambda entry: entry.created_at)
    # Pairwise feedback ranks a run against another experiment's, and may have the key of one of its own scores.
    pairwise_keys = sorted({entry.key for entry in entries if entry.comparative_experiment_id})
    entries = [entry for entry in entries if not entry.comparative_experiment_id]
    keys = {entry.key for entry in entries if entry.score is not None or entry.value is None}
    collector.left_out = {
        entry.key: "it is a category or text, not a score." for entry in entries if entry.key not in keys
    }
    collector.left_out |= {
        f"{key} (pairwise)": "it compares two experiments, which --against reads." for key in pairwise_keys
    }
    collector.scale_remedy = "Give --scale LOW HIGH, or --verdict KEY if it is true or false."
    verdicts = set(verdict_keys)
    if unknown := sorted(verdicts - keys):
        raise recipe.InputError(
            f"{origin}: has no scores under {unknown[0]!r}. Check --verdict.", code="unknown_criterion"
        )
    for config in client.list_feedback_configs(feedback_key=sorted(keys)) if keys else ():
        low, high = config.feedback_config.get("min"), config.feedback_config.get("max")
        if low is not None and high is not None:
            collector.scales[config.feedback_key] = low, high
        if {category.get("value") for category in config.feedback_config.get("categories") or ()} == {0, 1}:
            verdicts.add(config.feedback_key)
    for entry in entries:
        if entry.key in verdicts and entry.score not in (None, 0, 1):
            raise recipe.InputError(
                f"{origin}: {recipe.as_name(entry.key)!r} has scores other than 0 and 1, so it is not a verdict. "
                "Check --verdict and its feedback config.",
                code="invalid_verdict",
            )
    feedback = (
        (
            attempts[str(entry.run_id)],
            entry.key,
            entry.feedback_source is not None and entry.feedback_source.type == "app",
            None if str(entry.run_id) in failed or (entry.extra or {}).get("error") else entry.score,
            entry.key in verdicts or isinstance(entry.score, bool),
        )
        for entry in entries
        if entry.key in keys
    )
    recipe.add_feedback(collector, feedback)
    return collector.export({}, judge, scale)


def choose_comparison(origin: str, comparisons: set[tuple[str, str]], choice: str | None) -> tuple[str, str]:
    """Return the one of `comparisons`, each a comparative experiment's id and a key, that `choice` names."""
    names = {f"{experiment_id}:{recipe.as_name(key)}": (experiment_id, key) for experiment_id, key in comparisons}
    if not names:
        raise recipe.InputError(f"{origin}: they were never compared. Run evaluate() on the pair.", code="no_scores")
    matches = [item for name, item in names.items() if choice in (None, name, *item)]
    if len(matches) != 1:
        flags = " or ".join(f"--comparison {shlex.quote(name)}" for name in sorted(names))
        raise recipe.InputError(f"{origin}: name one of their comparisons. Give {flags}.", code="ambiguous_input")
    return matches[0]


def decide_outcome(entries: list[Any], sides: dict[str, str]) -> float | None:
    """Return the candidate's result in the `entries` of one judgment. `sides` has the side of each run that worked."""
    scores: dict[str | None, list[float]] = defaultdict(list)
    for entry in entries:
        if entry.score is None or (entry.extra or {}).get("error"):
            return None
        scores[sides.get(str(entry.run_id))].append(entry.score)
    if not scores["candidate"] or not scores["baseline"]:
        return None
    candidate, baseline = fmean(scores["candidate"]), fmean(scores["baseline"])
    if candidate != baseline:
        return float(candidate > baseline)
    # If a third experiment won, either of these two may be the better one.
    return None if any(score > candidate for score in scores[None]) else 0.5


def fetch_comparison(name: str, baseline_name: str, choice: str | None, is_shuffled: bool) -> recipe.Judgments:
    from langsmith import Client

    origin = f"experiments {baseline_name!r} and {name!r}"
    if name == baseline_name:
        raise recipe.InputError(f"{origin}: are the same. Give --against another one.", code="duplicate_input")
    # The SDK's asynchronous connections belong to one event loop, so each query has its own client.
    client = Client(auto_batch_tracing=False)
    runs = {
        "baseline": fetch_runs(Client(auto_batch_tracing=False), baseline_name, SELECTS),
        "candidate": fetch_runs(client, name, SELECTS),
    }
    examples = {str(run.id): str(run.reference_example_id or run.id) for side in runs.values() for run in side}
    sides = {str(run.id): side for side in runs for run in runs[side] if not has_failed(run)}
    comparisons: dict[str | None, set[tuple[str, str]]] = defaultdict(set)
    for entry in fetch_feedback(client, list(sides)):
        if entry.comparative_experiment_id:
            comparisons[sides.get(str(entry.run_id))].add((str(entry.comparative_experiment_id), entry.key))
    experiment_id, key = choose_comparison(origin, comparisons["baseline"] & comparisons["candidate"], choice)

    groups = defaultdict(list)
    for entry in client.list_feedback(feedback_key=[key], comparative_experiment_id=experiment_id):
        if (str(entry.comparative_experiment_id), entry.key) == (experiment_id, key):
            groups[entry.feedback_group_id or examples.get(str(entry.run_id))].append(entry)
    results: dict[str, list[Any]] = {example: [] for example in examples.values()}
    for entries in groups.values():
        for example in {examples[str(entry.run_id)] for entry in entries if str(entry.run_id) in examples}:
            results[example].append(decide_outcome(entries, sides))
    outcomes = {example: fmean(items) if items and None not in items else None for example, items in results.items()}
    note = "LangSmith does not record the order shown, so the baseline counts as first. After randomize_order=True, "
    return recipe.Judgments(outcomes, is_shuffled, [] if is_shuffled else [f"{note}add --shuffled."])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", metavar="EXPERIMENT")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the scale of numbers")
    parser.add_argument("--judge", metavar="MODEL", help="the model that scored the cases")
    parser.add_argument("--verdict", action="append", default=[], metavar="KEY", help="a key that is true or false")
    recipe.add_field_flags(parser)
    parser.add_argument("--against", metavar="BASELINE", help="the experiment that EXPERIMENT was compared with")
    parser.add_argument("--comparison", metavar="ID:KEY", help="with --against: which one, if there are several")
    parser.add_argument("--shuffled", action="store_true", help="with --against: it ran with randomize_order=True")
    arguments = parser.parse_args()
    settings = "LANGSMITH_API_KEY and LANGSMITH_ENDPOINT"
    fields = recipe.chosen_fields(arguments)
    if arguments.against:
        if arguments.scale or arguments.judge or arguments.verdict or fields != recipe.Options():
            parser.error("--against takes only --comparison and --shuffled")
        comparison = arguments.experiment, arguments.against, arguments.comparison, arguments.shuffled
        sys.exit(recipe.write_judgments(arguments.out, lambda: fetch_comparison(*comparison), settings))
    if arguments.comparison or arguments.shuffled:
        parser.error("--comparison and --shuffled need --against")
    sys.exit(
        recipe.write(
            arguments.out,
            lambda: fetch_experiment(arguments.experiment, arguments.scale, arguments.judge, arguments.verdict, fields),
            settings,
        )
    )
