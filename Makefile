PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PARALLEL := --numprocesses auto --dist worksteal

.PHONY: demo pytest test floors check bench study soak clean

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.product
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The oldest releases have no wheels for a later Python.
.floors/.installed: pyproject.toml
	python3.11 -m venv --clear .floors
	.floors/bin/python -c "import tomllib; project = tomllib.load(open('$<', 'rb'))['project']; \
		needs = project['dependencies'] + project['optional-dependencies']['test']; \
		print(*(need.replace('>=', '==', 1) for need in needs), sep='\n')" > .floors/floors.txt
	.floors/bin/python -m pip install --quiet --requirement .floors/floors.txt --editable .
	touch $@

# The example's change is too small to establish, so each of its gates must block with exit 3.
demo: $(VENV)/.product
	rm -rf .demo
	$(BIN)/oloproof init --example second-opinion .demo
	cd .demo && for policy in release.yaml statistics-only.yaml; do \
		printf '\n$$ oloproof scores import before.csv after.csv --policy %s\n' $$policy; \
		$(BIN)/oloproof scores import before.csv after.csv --policy $$policy --html report.html; \
		test $$? -eq 3 || exit 1; \
	done

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/batch  # Its script shares a name with the other examples'.
	$(BIN)/mypy examples/agent
	$(BIN)/mypy examples/stop-early
	$(BIN)/mypy examples/support-bot
	$(BIN)/lint-imports --no-logo
	npx --yes oxlint@1.101.0 --deny-warnings oloproof/report/templates/*.js
	$(BIN)/python -m cogapp --check docs/commands.md docs/api.md

# Many tests start the command, which would otherwise compile itself each time under PYTHONDONTWRITEBYTECODE.
pytest: $(VENV)/.dev
	$(BIN)/python -m compileall -q oloproof
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

# The linters use one core, so they run beside the tests.
test: $(VENV)/.dev
	$(MAKE) --jobs 2 check pytest

floors: .floors/.installed
	.floors/bin/pytest $(PARALLEL)

bench: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.speed $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m tests.benchmarks.case_browser)
	$(if $(ONLY),,$(BIN)/python -m tests.benchmarks.gate)

study: $(VENV)/.dev
	$(BIN)/python -m tests.benchmarks.cases_needed
	$(BIN)/python -m tests.benchmarks.structure
	$(BIN)/python -m tests.benchmarks.alarm
	$(BIN)/python -m tests.benchmarks.stable_cases
	$(BIN)/python -m tests.benchmarks.label_savings
	$(BIN)/python -m tests.benchmarks.growing
	$(BIN)/python -m tests.benchmarks.class_coverage

soak: $(VENV)/.dev
	OLOPROOF_SOAK=60 $(BIN)/pytest --numprocesses auto tests/store/test_crashes.py tests/store/test_races.py tests/fuzz/test_fuzz.py

clean:
	rm -rf $(VENV) .floors .demo .bench
