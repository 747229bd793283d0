"""`store pull` and `store push`, on a directory and on a real S3 server."""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest

import oloproof
from oloproof.store.directory import Store
from oloproof.store.locations import DirectoryLocation, open_location
from oloproof.store.transfer import copy_store
from tests.support import COMMAND, FIXTURES, write_file, write_rows, write_score_file, write_trial_file

KEY_ID, SECRET = "CANARYKEYID", "canary-secret"
VIEWS = ("imports", "scores", "trials", "labels", "decisions")


def find_free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("the S3 server is absent: install seaweedfs")
    from obstore.store import S3Store

    directory, ports = tmp_path_factory.mktemp("s3"), find_free_ports(8)
    identity = {"name": "ci", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    config = write_file(directory / "s3.json", json.dumps({"identities": [identity]}))
    flags = map(
        "-{0[0]}.port{0[1]}={1}".format, itertools.product(("s3", "master", "volume", "filer"), ("", ".grpc")), ports
    )
    command = ["weed", "server", "-ip=127.0.0.1", f"-dir={directory}", "-s3", f"-s3.config={config}", *flags]
    command += [
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=16",
        "-master.raftHashicorp",
    ]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    bucket = S3Store(
        "evals",
        endpoint=endpoint,
        access_key_id=KEY_ID,
        secret_access_key=SECRET,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until_writable(bucket)
            yield endpoint
        finally:
            server.kill()


def wait_until_writable(bucket, timeout=90):
    """The server creates a bucket on its first object."""
    from obstore.exceptions import BaseError

    deadline = time.monotonic() + timeout
    while True:
        try:
            return bucket.put("ready", b"1")
        except (BaseError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


@pytest.fixture
def bucket_url(s3_endpoint, monkeypatch):
    settings = {"ENDPOINT_URL": s3_endpoint, "ACCESS_KEY_ID": KEY_ID, "SECRET_ACCESS_KEY": SECRET, "ALLOW_HTTP": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return f"s3://evals/{uuid.uuid4()}"


@pytest.fixture(params=["directory", "s3"])
def url(request):
    return request.getfixturevalue("bucket_url") if request.param == "s3" else "shared"


@pytest.fixture
def _source(cli):
    """The store `a`, with a plain run, one with trials, and labels."""
    cli("scores import --store a", write_score_file("x.csv", [1, 0, 1]), write_trial_file("y.csv", [[1, 0]] * 3))
    cli("labels import --store a --run x", write_rows("l.csv", [["case_id", "criterion", "passed"], ["c1", "m", "1"]]))


def read_views(store):
    return {view: oloproof.query(f"FROM {view} ORDER BY ALL", store=store).rows() for view in VIEWS}


def list_names(store):
    return sorted(run.name for run in oloproof.runs(store=store))


@pytest.mark.usefixtures("_source")
def test_a_round_trip_keeps_everything_and_copies_it_once(cli, url):
    assert "holds no store yet" in cli("store pull --store b", url).out
    assert "Copied 2 runs and 1 record" in cli("store push --store a", url).out
    assert "already has all" in cli("store push --store a", url).out
    assert oloproof.pull_store(url, store="b").counts.runs == 2
    views = read_views("b")
    assert (views, len(views["labels"])) == (read_views("a"), 1)
    assert cli("compare --baseline x --candidate y --store b").code == 0


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_released_store_is_copied_whole(url, release):
    source = FIXTURES / release / "store"
    oloproof.push_store(url, store=source)
    oloproof.pull_store(url, store="b")
    assert read_views("b") == read_views(source)


@pytest.mark.usefixtures("_source")
def test_a_removal_is_not_undone(cli, url):
    cli("store push --store a", url), cli("store pull --store b", url)
    cli("runs remove y --store b"), cli("store pull --store b", url)
    assert (list_names("b"), len(list(Path("b/scores").glob("run_id=*")))) == (["x"], 1)
    assert "1 removal" in cli("store push --store b", url).out
    for command in ("push --store a", "pull --store a", "pull --store c"):
        assert cli(f"store {command}", url).code == 0
    assert (list_names("a"), list_names("c"), len(list(Path("c/scores").glob("run_id=*")))) == (["x"], ["x"], 1)
    cli("scores import y.csv --store c"), cli("store push --store c", url), cli("store pull --store b", url)
    assert cli("compare --baseline x --candidate y --store b").code == 0


@pytest.mark.usefixtures("_source")
def test_a_pull_refuses_any_damaged_file(cli, url):
    cli("store push --store a", url)
    remote = open_location(url)
    paths = [path for directory in ("records", "scores", "trials", "labels") for path in remote.list_paths(directory)]
    assert len(paths) == 7
    for index, path in enumerate(paths):
        data = remote.read_file(path)
        remote.write_file(path, data[:-1] + b"?")
        result = cli(f"store pull --store b{index}", url)
        assert (result.code, path in result.err, list_names(f"b{index}")) == (5, True, [])
        remote.write_file(path, data)


@pytest.mark.usefixtures("_source")
def test_a_push_restores_a_run_that_was_deleted(cli):
    cli("store push shared --store a"), shutil.rmtree("shared/scores")
    assert cli("store pull shared --store b").code == 5
    assert (cli("store push shared --store a").code, cli("store pull shared --store b").code) == (0, 0)
    assert read_views("b") == read_views("a")


@pytest.mark.usefixtures("_source")
def test_a_push_that_stops_at_any_write_leaves_a_whole_store(url):
    expected = read_views("a")
    for write_count in range(9):
        target = open_location(f"{url}/{write_count}")
        write, counter = target.write_file, itertools.count()

        def write_or_stop(path, data, write=write, counter=counter, limit=write_count):
            if next(counter) >= limit:
                raise KeyboardInterrupt
            write(path, data)

        target.write_file = write_or_stop
        with contextlib.suppress(KeyboardInterrupt):
            copy_store(DirectoryLocation(Store("a")), target)
        store = f"b{write_count}"
        oloproof.pull_store(f"{url}/{write_count}", store=store)
        assert list_names(store) == (["x", "y"] if write_count == 8 else [])
        oloproof.push_store(f"{url}/{write_count}", store="a")
        oloproof.pull_store(f"{url}/{write_count}", store=store)
        assert oloproof.query("FROM trials ORDER BY ALL", store=store).rows() == expected["trials"]


def test_racing_pushes_all_arrive(cli, url):
    for index in range(4):
        cli(
            f"scores import --store s{index}",
            write_score_file("same.csv", [1] * 9),
            write_score_file(f"r{index}.csv", [0] * (index + 1)),
        )
    pushes = [subprocess.Popen([*COMMAND, "store", "push", url, "--store", f"s{index}"]) for index in range(4)]
    assert [push.wait(60) for push in pushes] == [0] * 4
    cli("store pull --store b", url)
    assert list_names("b") == ["r0", "r1", "r2", "r3", "same"]
    assert oloproof.query("SELECT count(*) FROM scores", store="b").item() == 19


@pytest.mark.usefixtures("_source")
@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"])
def test_no_credential_reaches_an_output(cli, bucket_url, monkeypatch, variable):
    monkeypatch.setenv(variable, "CANARYWRONG")
    for command in ("push", "pull"):
        result = cli(f"store {command} --store a", bucket_url)
        assert (result.code, "403" in result.err, "canary" in (result.out + result.err).lower()) == (5, True, False)


def test_a_credential_with_a_line_break_is_named_and_not_quoted(cli, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "CANARY\n")
    result = cli("store pull s3://evals/x")
    assert (result.code, "AWS_SESSION_TOKEN" in result.err, "CANARY" in result.err) == (2, True, False)


@pytest.mark.parametrize("url", ["s3://key:CANARY@evals/x", "az://evals/x?sig=CANARY", "https://CANARY/x", ""])
def test_a_url_that_may_hold_a_credential_is_refused_unquoted(cli, url):
    result = cli("store pull", url)
    assert (result.code, "CANARY" in result.err) == (2, False)


def test_a_newer_format_is_refused(cli, url):
    open_location(url).write_file("format-99", b"")
    assert "format 99" in cli("store pull", url).err
