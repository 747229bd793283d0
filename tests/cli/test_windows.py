"""Windows, simulated: oloproof's modules see its platform name, and system calls follow its documented rules."""

import errno
import importlib
import io
import os
import pkgutil
import shlex
import sys
import tempfile
import threading
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import filelock
import pytest

import oloproof
from oloproof import files
from oloproof.cli import patterns
from oloproof.safe_text import format_command
from oloproof.store import records, references
from oloproof.store.directory import Store
from tests.support import fill_sheet, read_rows, run_process, write_file, write_policy, write_score_file


class WindowsSys:
    platform = "win32"

    def __getattr__(self, name):
        return getattr(sys, name)


@pytest.fixture
def windows(monkeypatch, tmp_path_factory):
    for module_info in pkgutil.walk_packages(oloproof.__path__, "oloproof."):
        if module_info.name != "oloproof.__main__" and hasattr(
            module := importlib.import_module(module_info.name), "sys"
        ):
            monkeypatch.setattr(module, "sys", WindowsSys())
    assert filelock.FileLock and filelock.ReadWriteLock  # noqa: PT018  Loaded while fcntl is still there.
    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temp")))


def build_windows_error(winerror, *names):
    error = PermissionError(errno.EACCES, "Access is denied", names[0], None, *names[1:])
    error.winerror = winerror
    return error


@pytest.fixture
def denied_renames(windows, monkeypatch):
    """Return a dict in which a test sets, by file name, how many more renames over that file are denied."""
    denial_counts, replace = {}, os.replace

    def replace_or_deny(source, target):
        if denial_counts.get(name := Path(target).name):
            denial_counts[name] -= 1
            raise build_windows_error(5, source, target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_deny)
    monkeypatch.setattr(files, "_RETRY_DELAYS", (0, 0))
    return denial_counts


def import_and_list_names(cli, *arguments):
    return [run["name"] for run in cli("scores import --json", *arguments).json["runs"]]


def write_runs(directory, *names):
    Path(directory).mkdir(exist_ok=True)
    for index, name in enumerate(names):
        write_score_file(f"{directory}/{name}.csv", [1] * index + [0] * (9 - index))


def test_a_pattern_gives_its_files_in_order(windows, cli):
    write_runs("runs", "c", "a", "b", "~$a")
    assert import_and_list_names(cli, "runs/*.csv") == import_and_list_names(cli, "r?ns/?.csv") == ["a", "b", "c"]
    assert len(cli("rank runs/*.csv --criterion m --json").json["runs"]) == 3
    assert cli("compare --baseline runs/a* --candidate runs/b*").code == 0
    assert cli("gate runs/b* --policy", write_policy("max_failures: 9")).code == 0


def test_brackets_are_part_of_a_name(windows, cli):
    write_runs(".", "r1", "r[1]", "r[1]b")
    assert import_and_list_names(cli, "r[1].csv") == ["r[1]"]
    assert import_and_list_names(cli, "r[1]*.csv") == ["r[1]", "r[1]b"]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("scores import runs/*.json", "runs/*.json: no file matches"),
        ("scores import runs/a.csv runs/*.csv", "is given twice"),
        ("labels fill runs/*.csv --by me", "matches 2 files"),
        ("sample runs/*.csv --size 1", "matches 2 files"),
        ("labels export a --criterion m --out s.csv --with x*", "x*: no file matches"),
    ],
)
def test_a_pattern_with_too_few_or_too_many_files_is_refused(windows, cli, command, expected_message):
    write_runs("runs", "a", "b")
    result = cli(command)
    assert (result.code, expected_message in result.err) == (2, True), result.err


@pytest.mark.parametrize(("pattern", "code"), [("*.json", "no_matching_files"), ("*.csv", "ambiguous_pattern")])
def test_each_pattern_error_has_a_code(windows, pattern, code):
    write_runs(".", "a", "b")
    with pytest.raises(oloproof.InputError) as raised:
        patterns.expand_file(pattern)
    assert raised.value.code == code


def test_only_files_are_expanded(windows, cli):
    write_runs(".", "a")
    write_file("SELECT 2 x 3", "")
    write_file("v=x", "")
    assert import_and_list_names(cli, "a.csv", "--name", "*", "--tag", "v=*") == ["*"]
    assert cli("query --format csv", "SELECT 2 * 3").out.split("\n")[1] == "6"
    assert cli("query --format json --param v=*", "SELECT $v AS v, tags FROM imports").json[0]["v"] == "*"
    assert import_and_list_names(cli, "a.csv", "--name", "why?") == ["why?"]
    assert len(cli("sample why? --size 2").out.split()) == 2


def test_other_platforms_expand_no_pattern(cli):
    write_runs(".", "a", "*")
    assert import_and_list_names(cli, "*.csv") == ["*"]


@pytest.mark.parametrize(
    ("argument", "expected_line"),
    [
        ("runs/é-1.csv", "x runs/é-1.csv"),
        ("--by=me", "x --by=me"),
        (r"C:\My runs\a.csv", r'x "C:\My runs\a.csv"'),
        ("My runs\\", r'x "My runs\\"'),
        ("it's", 'x "it\'s"'),
        ("", 'x ""'),
        *(
            (argument, f'x "{argument}"')
            for argument in ("a&b", "a|b", "a,b", "a;b", "(a)", "a^b", "@flips", "-a.b", "5%")
        ),
        *(
            (argument, f"& x '{argument}'  # in PowerShell")
            for argument in ("$(a)", "%PATH%", "a`b", 'a"&b', "a\u201db")
        ),
        ("$it's\u2019", "& x '$it''s\u2019\u2019'  # in PowerShell"),
    ],
)
def test_a_word_is_quoted_for_cmd_and_powershell(windows, argument, expected_line):
    assert format_command(["x", argument]) == expected_line


def test_on_other_platforms_a_word_is_quoted_for_sh():
    arguments = ["x", "it's $HOME", "a\\b", "*", ""]
    assert shlex.split(format_command(arguments)) == arguments


def test_every_printed_command_is_quoted_for_windows(windows, cli):
    assert cli("init", "my demo").out.splitlines()[1:] == [
        'Next: pushd "my demo"',
        "Then: oloproof scores import before.csv after.csv --policy release.yaml",
    ]
    cli("scores import", "my demo/before.csv", "my demo/after.csv")
    comparison = cli("compare --baseline before --candidate after --policy", "my demo/statistics-only.yaml")
    write_file("my table.csv", "id,accuracy\na,1\nb,0\n")
    write_file("no id.csv", "one,two,accuracy\na,x,1\nb,y,0\n")
    export = cli("labels export before --criterion faithfulness --out", "my sheet.csv")
    assert '--policy "my demo/statistics-only.yaml"' in comparison.out
    assert 'import "my table.csv" --from table' in cli("scores import", "my table.csv").err
    assert 'import "no id.csv"' in cli("scores import --from table", "no id.csv").err
    assert 'labels import "my sheet.csv"' in export.out


def test_a_file_open_in_excel_is_named_as_the_cause_and_kept(example, denied_renames, cli):
    cli("query --out r.csv", "SELECT 1 AS n")
    denied_renames["r.csv"] = 99
    result = cli("query --out r.csv", "SELECT 2 AS n")
    assert (result.code, "r.csv: cannot be written" in result.err, "such as Excel" in result.err) == (5, True, True)
    assert (read_rows("r.csv"), list(Path().glob(".*.tmp"))) == ([{"n": "1"}], [])


def test_a_file_that_is_open_for_a_moment_is_waited_for(denied_renames):
    denied_renames["r.csv"] = 2
    files.write_atomically(Path(write_file("r.csv", "old")), b"new")
    assert Path("r.csv").read_bytes() == b"new"


def test_a_labeller_whose_sheet_is_open_learns_what_was_saved(example, denied_renames, cli):
    cli("labels export before --criterion faithfulness_passed --out s.csv")
    denial_counts = iter([0, 99])

    def provide_label(_):
        denied_renames["s.csv"] = next(denial_counts)
        return True

    with pytest.raises(oloproof.StoreError, match=r"such as Excel.* but this last one is saved"):
        oloproof.fill_labels("s.csv", by="me", ask=provide_label)
    assert sum(bool(row["passed"]) for row in read_rows("s.csv")) == 1


@pytest.mark.parametrize(
    ("translate_errors", "error", "expected_message"),
    [
        (files.translate_read_errors, PermissionError(errno.EACCES, "Permission denied"), "such as Excel"),
        (files.translate_write_errors, build_windows_error(32, "part-0.parquet"), "such as Excel"),
        (files.translate_write_errors, build_windows_error(5, "folder"), "choose a writable path"),
        (files.translate_write_errors, OSError(errno.EINVAL, "Invalid argument", "a?.csv"), "Check the path"),
    ],
)
def test_each_system_error_has_its_remedy(windows, translate_errors, error, expected_message):
    with pytest.raises(oloproof.OloproofError, match=expected_message), translate_errors("a.csv"):
        raise error


class ClosedPipe(io.RawIOBase):
    is_open = False

    def writable(self):
        return True

    def write(self, data):
        if not self.is_open:
            raise OSError(errno.EINVAL, "Invalid argument")
        return len(data)


@pytest.mark.parametrize("command", ["runs", "query @flips", "--help", "compare --baseline before --candidate after"])
def test_a_closed_pipe_ends_the_command_quietly(example, windows, cli, monkeypatch, command):
    pipe = ClosedPipe()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(pipe), "utf-8"))
        result = cli(command)
        pipe.is_open = True
    assert (result.code, result.err) == (141, "")


def test_a_whole_workflow_needs_no_posix_call_and_stores_names_that_windows_allows(windows, cli, monkeypatch):
    monkeypatch.setenv("OLOPROOF_STORE", store := "it's [1] é")
    for name, values in (("a.csv", [1, 0] * 40), ("b.csv", [1] * 80)):
        write_score_file(name, values, criterion="con:<a|b>?", judge="org/model:1")
    assert cli("scores import a.csv b.csv --name aux --name x:y --tag at=12:00").code == 0
    assert cli("labels export aux --criterion con:<a|b>? --out s.csv").code == 0
    assert cli("labels import --by me", fill_sheet("s.csv", lambda _: "true")).code == 0
    assert cli("runs remove x:y").code == 0
    counts = "SELECT (SELECT count(*) FROM scores) AS scores, count(*) AS labels FROM labels"
    assert cli("query --format json", counts).json == [{"scores": 80, "labels": 60}]
    stored_paths = [path.relative_to(store) for path in Path(store).rglob("*")]
    assert not [path for path in stored_paths if set(path.name) & set('<>:"\\|?*') or path.name[-1] in ". "]
    assert len({PureWindowsPath(path) for path in stored_paths}) == len(stored_paths)
    assert max(len(str(path)) for path in stored_paths) < 100  # A whole path may have 260 characters.


def test_commands_share_the_store_and_a_removal_waits_for_them(example, windows):
    removal = threading.Thread(target=oloproof.remove_runs, args=["after"])
    with Store().hold_lock(), Store().hold_lock():
        removal.start()
        removal.join(0.5)
        assert len(oloproof.runs()) == 2
    removal.join()
    assert len(oloproof.runs()) == 1


def test_imports_keep_their_order_on_a_coarse_clock(monkeypatch):
    ticks = [1_800_000_000.0]
    clock = SimpleNamespace(
        get_clock_info=lambda _: SimpleNamespace(resolution=1 / 64), sleep=lambda seconds: ticks.append(seconds)
    )
    monkeypatch.setattr("oloproof.store.directory.time", clock)
    monkeypatch.setattr(records, "datetime", SimpleNamespace(now=lambda _: datetime.fromtimestamp(sum(ticks), UTC)))
    write_runs(".", *"abcdef")
    for name in "abcdef":
        oloproof.import_scores(f"{name}.csv")
        assert references.resolve_reference(Store(), "latest").name == name


def test_a_policy_that_powershell_redirected_is_read(example, cli):
    policy_text = cli("policy draft before").out
    write_file("plain.yaml", policy_text)
    write_file("wide.yaml", policy_text.replace("\n", "\r\n").encode("utf-16"))
    plain, wide = (
        cli("compare --baseline before --candidate after --json --policy", name) for name in ("plain.yaml", "wide.yaml")
    )
    assert wide.decisions == plain.decisions != []


def test_a_sheet_in_utf16_is_not_saved_in_another_encoding(example, cli):
    cli("labels export before --criterion faithfulness_passed --out s.csv")
    write_file("s.csv", Path("s.csv").read_text("utf-8-sig").encode("utf-16"))
    with pytest.raises(oloproof.InputError, match="Save it as UTF-8"):
        oloproof.fill_labels("s.csv", by="me", ask=lambda _: True)


def test_a_judges_file_that_git_gave_crlf_is_intact(example, cli):
    cli("labels import simulated-labels.csv")
    cli("evaluators validate faithfulness --by me")
    listing, path = cli("evaluators list"), Path("oloproof-judges.yaml")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert (cli("evaluators list"), listing.code) == (listing, 0)


def test_no_command_relies_on_the_default_encoding_or_line_end():
    """On Windows, standard output is cp1252 with CRLF, and temporary files are wrappers with names."""
    script = """
import sys, tempfile
from oloproof.cli.main import main, run
tempfile.TemporaryFile = tempfile.NamedTemporaryFile
for command in ("init .", "scores import before.csv after.csv --policy release.yaml --html r.html --junit r.xml",
              "labels import simulated-labels.csv", "evaluators validate faithfulness --by me",
              "query @flips --out r.csv", "query @disagreements --out r.csv"):
    assert run(command.split()) in (0, 3), command
print("=====", flush=True)
sys.stdout.reconfigure(encoding="cp1252", newline="\\r\\n")
main()
"""
    result = run_process(
        *("-X", "warn_default_encoding", "-W", "always::EncodingWarning", "-c", script, "scores", "import", "-"),
        command=[sys.executable],
        input="case_id,criterion,passed\r\na,正确,1\r\n".encode(),
    )
    output = result.out.partition("=====")[2]
    assert (result.code, "EncodingWarning" in result.err, "正确" in output, "\r" in output) == (0, False, True, False)
