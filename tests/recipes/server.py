"""A loopback server that answers like Braintrust, LangSmith and Langfuse, for the real SDKs to talk to."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

KEY, CASE_COUNT, TIME = "good-key", 130, "2027-01-01T00:00:00Z"
SENTENCE_NAME = "It names the SECRET."
ERRORED, UNSCORED, RETRIED = 3, 4, 5


def make_uuid(number):
    return str(uuid.UUID(int=number + 1))


def list_attempts():
    """Return (case, quality, failed) for two repetitions, newest first.

    One case fails once, one is unscored once, and one is retried.
    """
    first = [(case, None if case == UNSCORED else case % 5 / 4, case == ERRORED) for case in range(CASE_COUNT)]
    second = [(case, 0.5, False) for case in range(CASE_COUNT)]
    return [*first, *second, (RETRIED, 1.0, False)][::-1]


def format_start_time(index):
    return f"{TIME[:-1]}.{999 - index:03}Z"


def build_metadata(case):
    return {"topic": ["law", "art"][case % 2], "source": f"The SECRET of {case // 10}.", "steps": 3, "note": "SECRET"}


def build_run_fields(index, case, name):
    """Return the optional fields of a LangSmith run. In the experiment `threads`, five examples share each thread."""
    return {
        "thread_id": make_uuid(5000 + (index // (CASE_COUNT + 1) * 100 + case // 5 if name == "threads" else index)),
        "latency_seconds": 1.5,
        "total_cost": 0.25,
        "total_tokens": 30,
        "tags": ["tier:gold"],
        "metadata": {f"ls_example_{key}": value for key, value in build_metadata(case).items()},
    }


def get_page(items, cursor, size=50):
    start = int(cursor or 0)
    return items[start : start + size], str(start + size) if start + size < len(items) else None


def handle_braintrust(path, query, body, url, name):
    if path == "/api/apikey/login":
        return {"org_info": [{"id": "org", "name": "org", "api_url": url}]}
    if path == "/v1/experiment":
        name = query["experiment_name"][0]
        return {
            "objects": [] if name == "unknown" else [{"id": make_uuid(0), "name": name, "project_id": make_uuid(1)}]
        }
    events = []
    for index, (case, quality, failed) in enumerate([] if name == "empty" else list_attempts()):
        span = {"root_span_id": f"t{index}", "_xact_id": "1", "created": format_start_time(index), "input": "SECRET"}
        events.append(
            span
            | {
                "id": f"r{index}",
                "metadata": build_metadata(case),
                "origin": {"id": make_uuid(case)},
                "error": "SECRET" if failed else None,
            }
        )
        events.append(
            span
            | {
                "id": f"s{index}",
                "span_parents": ["p"],
                "scores": {SENTENCE_NAME if name == "wordy" else "Quality": quality},
            }
        )
    events, cursor = get_page(events, body.get("cursor"))
    return {"events": events, "cursor": cursor}


def handle_langsmith(path, query, body, url, name):
    if path == "/info":
        return {"version": "0.99.0"}
    if path == "/sessions":
        project = {
            "id": make_uuid(0),
            "tenant_id": make_uuid(1),
            "reference_dataset_id": make_uuid(2),
            "start_time": TIME,
        }
        if query["name"] == ["old"]:
            project["start_time"] = "2024-01-01T00:00:00"
        return [] if query["name"] == ["unknown"] else [project]
    if path == "/feedback-configs":
        configs = {
            "Stars": {"type": "continuous", "min": 1, "max": 5},
            "Polite": {
                "type": "categorical",
                "categories": [{"value": 0, "label": "no"}, {"value": 1, "label": "yes"}],
            },
        }
        return [
            {"feedback_key": key, "feedback_config": config, "tenant_id": make_uuid(1), "modified_at": TIME}
            for key, config in configs.items()
        ]
    if path == "/api/v2/runs/query":
        start = datetime.fromisoformat(body["min_start_time"])
        end = datetime.fromisoformat(body.get("max_start_time") or datetime.now(UTC).isoformat())
        if end - start > timedelta(days=401):
            return None
        assert not {"INPUTS", "OUTPUTS", "INPUTS_PREVIEW", "OUTPUTS_PREVIEW", "ERROR", "EXTRA"} & {*body["selects"]}
        runs = [
            {
                "id": make_uuid(1000 + index),
                "reference_example_id": make_uuid(case),
                "status": "ERROR" if failed else "SUCCESS",
            }
            | ({"start_time": format_start_time(index)} if "START_TIME" in body["selects"] else {})
            | {
                key: value
                for key, value in build_run_fields(index, case, name).items()
                if key.upper() in body["selects"]
            }
            for index, (case, _, failed) in enumerate([] if name == "empty" else list_attempts())
            if start <= datetime.fromisoformat(format_start_time(index)) < end
        ]
        runs, cursor = get_page(runs, body.get("cursor"))
        return {"items": runs, "next_cursor": cursor}
    assert path == "/feedback"
    feedback = [
        {
            "id": make_uuid(index),
            "run_id": run,
            "trace_id": run,
            "created_at": TIME,
            "modified_at": TIME,
            "comment": "SECRET",
        }
        | entry
        for index, (_, quality, _) in enumerate(list_attempts())
        if (run := make_uuid(1000 + index)) in query["run"]
        for entry in (
            {"key": "Quality", "score": quality},
            {"key": "Quality", "score": 0, "feedback_source": {"type": "app"}},
            {"key": "Stars", "score": 4},
            *([{"key": "Stars", "score": 1, "comparative_experiment_id": make_uuid(2)}] if name == "pairwise" else []),
            {"key": "Polite", "score": 1.0},  # It was sent as true.
            *([{"key": "Correct", "score": float(index % 2)}] if name == "unconfigured" else []),
            *(
                [{"key": SENTENCE_NAME, "score": 1}, {"key": f"{SENTENCE_NAME}!", "value": "a"}]
                if name == "wordy"
                else []
            ),
            *([{"key": SENTENCE_NAME, "score": 1, "feedback_source": {"type": "app"}}] if name == "wordy" else []),
            {"key": "Tone", "value": "SECRET"},
        )
    ]
    return get_page(feedback, query["offset"][0], int(query["limit"][0]))[0]


def handle_langfuse(path, query, body, url, name):
    def build_score(metric, kind, value, **overrides):
        times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), TIME)
        return (
            {
                "id": "s",
                "projectId": "p",
                "environment": "e",
                "source": "API",
                "name": metric,
                "dataType": kind,
                "value": value,
            }
            | times
            | overrides
        )

    route = path.removeprefix("/api/public")
    if route == "/experiments":
        items = [
            {"id": experiment, "name": experiment, "startTime": TIME, "endTime": TIME, "itemCount": 1}
            for experiment in ("exp", "empty", "wordy")
        ]
    elif route == "/v3/scores":
        items = [build_score("Stars", "NUMERIC", 4, configId="stars", subject={"kind": "trace", "id": "t"})]
    elif route == "/v2/observations":
        assert query["fields"] == ["core,usage"]
        items = [
            {"id": step, "traceId": trace, "parentObservationId": parent, "startTime": TIME, "projectId": "p"}
            | {"type": "GENERATION", "totalCost": 0.125, "usageDetails": {"input": 5, "output": 10, "total": 15}}
            for trace in json.loads(query["filter"][0])[0]["value"]
            for step, parent in (("call", f"i{trace[1:]}"), ("inner", "call"), ("judge", "evaluation"))
        ]
    elif route == "/score-configs/stars":
        return build_score("Stars", "NUMERIC", 0, isArchived=False, minValue=1, maxValue=5)
    else:
        assert "io" not in query["fields"][0].split(",")
        items = [
            {
                "id": f"i{index}",
                "traceId": f"t{index}",
                "startTime": format_start_time(index),
                "endTime": (datetime.fromisoformat(format_start_time(index)) + timedelta(seconds=1.5)).isoformat(),
                "experimentItemMetadata": build_metadata(case) if "itemMetadata" in query["fields"][0] else None,
                "environment": "e",
                "experimentId": "exp",
                "experimentName": "exp",
            }
            | {"experimentItemId": make_uuid(case), "level": "ERROR" if failed else "DEFAULT"}
            | {
                "scores": [
                    *([] if quality is None else [build_score("Quality", "NUMERIC", quality)]),
                    build_score("Quality", "NUMERIC", 0, source="ANNOTATION"),
                    build_score("Stars", "NUMERIC", 4),
                    build_score("Polite", "BOOLEAN", True),
                    build_score("Tone", "TEXT", "SECRET"),
                    *(
                        [build_score(SENTENCE_NAME, "BOOLEAN", True), build_score(f"{SENTENCE_NAME}!", "TEXT", "a")]
                        if name == "wordy"
                        else []
                    ),
                ]
            }
            for index, (case, quality, failed) in enumerate([] if name == "empty" else list_attempts())
        ]
    data, cursor = get_page(items, query.get("cursor", [0])[0])
    return {"data": data, "meta": {"limit": 50} | ({"cursor": cursor} if cursor else {})}


COMPARED_EXPERIMENTS = ("old", "new", "third")
COMPARISON_SCORES = [(0, 1), (1, 0), (0, 0), (None, None), (0, 0, 1), (), (0, 1), (1,), *[(0, 1)] * 60]
"""For each example, the score of each of `COMPARED_EXPERIMENTS`."""
FAILED_BASELINE = 6


def handle_langsmith_comparison(path, query, body, url, name):
    """Answer for experiments that were compared once, or if `name` is `twice`, under two keys."""
    if path == "/sessions":
        index = COMPARED_EXPERIMENTS.index(query["name"][0])
        return [handle_langsmith(path, {"name": []}, body, url, name)[0] | {"id": make_uuid(index)}]
    if path == "/api/v2/runs/query":
        side = uuid.UUID(body["project_ids"][0]).int - 1
        runs = [
            {"id": make_uuid(1000 * (side + 1) + case), "reference_example_id": make_uuid(case), "start_time": TIME}
            | {"status": "ERROR" if (side, case) == (0, FAILED_BASELINE) else "SUCCESS"}
            for case in range(len(COMPARISON_SCORES))
        ]
        return {"items": runs, "next_cursor": None}
    if path != "/feedback":
        return handle_langsmith(path, query, body, url, name)
    assert "run" in query or query["comparative_experiment_id"] == [make_uuid(9)]
    feedback = [
        {"id": make_uuid(case), "run_id": run, "trace_id": run, "created_at": TIME, "modified_at": TIME}
        | {"key": key, "score": score, "comment": "SECRET", "comparative_experiment_id": make_uuid(9)}
        | {"feedback_group_id": make_uuid(7000 + case)}
        for key in {"once": ["helpful"], "twice": ["helpful", "concise"], "never": []}[name]
        for case, scores in enumerate(COMPARISON_SCORES)
        for side, score in enumerate(scores)
        if (run := make_uuid(1000 * (side + 1) + case)) in query.get("run", [run])
    ]
    return get_page(feedback, query["offset"][0], int(query["limit"][0]))[0]


HANDLERS = {
    "braintrust": handle_braintrust,
    "langsmith": handle_langsmith,
    "langsmith-comparison": handle_langsmith_comparison,
    "langfuse": handle_langfuse,
}


@contextmanager
def serve_api(tool, name, later_statuses=()):
    """Serve the API of `tool` and yield its URL. `later_statuses` are the HTTP statuses of requests for later pages."""
    statuses = iter(later_statuses)

    class Handler(BaseHTTPRequestHandler):
        def send_reply(self):
            target = urlparse(self.path)
            query = parse_qs(target.query)
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
            keys = (f"Bearer {KEY}", KEY, "Basic " + base64.b64encode(f"public:{KEY}".encode()).decode())
            status = 200 if self.headers.get("x-api-key", self.headers.get("Authorization")) in keys else 401
            if status == 200 and (body.get("cursor") or query.get("cursor")):
                status = next(statuses, 200)
            reply = HANDLERS[tool](target.path, query, body, url, name) if status == 200 else {"message": "SECRET"}
            status = 400 if reply is None else status
            data = json.dumps(reply).encode()
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("Content-Length", len(data)), ("Retry-After", 0)):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = send_reply  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
