import gc

import hypothesis
import pytest

from oloproof.cli.main import run
from tests.support import CommandResult

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")


def pytest_collection_finish():
    """Keep the garbage collector from traversing the loaded modules and tests again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OLOPROOF_STORE", raising=False)
    monkeypatch.setenv("OLOPROOF_DEBUG", "1")


@pytest.fixture
def cli(capsys):
    """Run a command in this process. The first argument is split at spaces; the rest are passed whole."""

    def run_command(words, *more):
        capsys.readouterr()
        code = run([*words.split(), *map(str, more)])
        outcome = CommandResult(code, *capsys.readouterr())
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    return run_command


@pytest.fixture
def example(cli):
    """The example, imported as the runs `before` and `after`."""
    assert cli("init --example second-opinion .").code == 0
    assert cli("scores import before.csv after.csv").code == 0
