"""Write a score file, with ids and scores only, from a Langfuse 5 experiment.

Cases are identified by `experiment_item_id`. A number takes the scale of its score config, or else --scale.
Needs `pip install langfuse`, LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL.
"""

import argparse
import json
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from oloproof import recipe

REQUEST_OPTIONS: Any = {"max_retries": 5, "timeout_in_seconds": 60}
TRACES_PER_REQUEST = 50  # The ids go into the URL, which has a maximum length.
MAX_SCORES_PER_ITEM = 50  # The server truncates the scores that it lists with an item to this many.
# A late start time silently drops items, so SINCE only finds the experiment, and its items are read from this time.
EARLIEST_START_TIME = datetime(2020, 1, 1, tzinfo=UTC)


def iter_paginated(call: Callable[..., Any], **query: Any) -> Iterator[Any]:
    cursor = None
    while True:
        page = call(**query, limit=100, cursor=cursor, request_options=REQUEST_OPTIONS)
        yield from page.data
        if not (cursor := page.meta.cursor):
            return


def add_item_details(collector: recipe.Collector, api: Any, items: list[Any]) -> None:
    """Add each item's latency, cost, tokens and metadata to `collector`.

    Cost and tokens are summed over the item's observation and its descendants, which excludes the evaluators.
    """
    observations, children = {}, defaultdict(list)
    traces = sorted({item.trace_id for item in items})
    for start in range(0, len(traces), TRACES_PER_REQUEST):
        trace_ids = traces[start : start + TRACES_PER_REQUEST]
        trace_filter = [{"type": "stringOptions", "column": "traceId", "operator": "any of", "value": trace_ids}]
        for observation in iter_paginated(
            api.observations.get_many, fields="core,usage", filter=json.dumps(trace_filter)
        ):
            observations[observation.trace_id, observation.id] = observation
            children[observation.trace_id, observation.parent_observation_id].append(
                (observation.trace_id, observation.id)
            )
    for attempt, item in enumerate(items):
        subtree = [(item.trace_id, item.id)]
        for key in subtree:
            subtree += children.pop(key, [])
        item_observations = [observations[key] for key in set(subtree) if key in observations]
        collector.describe(
            attempt,
            latency=(item.end_time - item.start_time).total_seconds() if item.end_time else None,
            # An observation with no model call, or none with a price, reports zero.
            cost=math.fsum(observation.total_cost or 0 for observation in item_observations) or None,
            tokens=sum((observation.usage_details or {}).get("total", 0) for observation in item_observations) or None,
            metadata=item.experiment_item_metadata,
        )


def fetch_experiment(
    name: str, since: datetime, scale: tuple[float, float] | None, judge: str | None, fields: recipe.Options
) -> recipe.Export:
    from langfuse import Langfuse

    if not (os.environ.get("LANGFUSE_PUBLIC_KEY") and os.environ.get("LANGFUSE_SECRET_KEY")):
        raise recipe.InputError(
            "there are no credentials. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.", code="missing_credentials"
        )
    origin, api = f"experiment {name!r}", Langfuse(tracing_enabled=False).api
    # Names need not be unique, and the server's name filter splits on commas.
    ids = sorted(
        {
            experiment.id
            for experiment in iter_paginated(api.experiments.list, from_start_time=since)
            if name in (experiment.name, experiment.id)
        }
    )
    if not ids:
        raise recipe.InputError(f"{origin}: not found. Check its name and SINCE.", code="unknown_experiment")
    if len(ids) > 1:
        raise recipe.InputError(
            f"{origin}: is the name of several: {', '.join(ids)}. Give one id.", code="ambiguous_input"
        )
    all_items = iter_paginated(
        api.experiments.list_items,
        from_start_time=min(since, EARLIEST_START_TIME),
        experiment_id=ids[0],
        fields="core,dataset,scores" + (",itemMetadata" if fields.group or fields.slices or fields.amounts else ""),
    )
    # Repetitions are trials, oldest first.
    items = sorted({item.id: item for item in all_items}.values(), key=lambda item: item.start_time)
    if not items:
        raise recipe.InputError(f"{origin}: has no items. Check that it ran.", code="no_cases")

    def fetch_item_scores(item: Any) -> list[Any]:
        """Return all scores of `item` with their config ids, except those of other observations in its trace."""
        scores = iter_paginated(api.scores.get_many, trace_id=item.trace_id, fields="details,subject")
        return [
            score
            for score in scores
            if getattr(score.subject, "kind", None) != "observation" or score.subject.id == item.id
        ]

    collector = recipe.Collector(origin, [item.experiment_item_id for item in items], fields)
    add_item_details(collector, api, items)
    configs: dict[str, str | None] = {}
    feedback = []
    for attempt, item in enumerate(items):
        scores = item.scores or []
        if len(scores) >= MAX_SCORES_PER_ITEM:
            scores = fetch_item_scores(item)
        for score in sorted(scores, key=lambda score: score.timestamp):
            if score.data_type not in ("NUMERIC", "BOOLEAN"):
                collector.left_out[score.name] = "it is a category or text, not a score."
                continue
            if score.data_type == "NUMERIC" and score.name not in configs:
                candidates = [score] if score.config_id else fetch_item_scores(item)
                config_ids = (other.config_id for other in candidates if other.name == score.name)
                configs[score.name] = next(filter(None, config_ids), None)
            value = None if item.level == "ERROR" else score.value
            feedback.append((attempt, score.name, score.source == "ANNOTATION", value, score.data_type == "BOOLEAN"))
    for metric, config_id in configs.items():
        config = api.score_configs.get_by_id(config_id, request_options=REQUEST_OPTIONS) if config_id else None
        if config and config.min_value is not None and config.max_value is not None:
            collector.scales[metric] = config.min_value, config.max_value
    recipe.add_feedback(collector, feedback)
    return collector.export({}, judge, scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", metavar="EXPERIMENT", help="its name or id")
    parser.add_argument("since", metavar="SINCE", type=datetime.fromisoformat, help="a date before it ran, in UTC")
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the scale of numbers")
    parser.add_argument("--judge", metavar="MODEL", help="the model that scored the cases")
    recipe.add_field_flags(parser)
    arguments = parser.parse_args()
    since = arguments.since.replace(tzinfo=arguments.since.tzinfo or UTC)
    settings = "LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and LANGFUSE_BASE_URL"
    fields = recipe.chosen_fields(arguments)
    sys.exit(
        recipe.write(
            arguments.out,
            lambda: fetch_experiment(arguments.experiment, since, arguments.scale, arguments.judge, fields),
            settings,
        )
    )
