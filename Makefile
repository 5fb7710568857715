PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test warm lint floors wheel bench docs clean

demo: $(VENV)/core.installed
	$(BIN)/tnvm instantiate examples/toffoli_template.qasm --target examples/toffoli.qasm --seed 0
	$(BIN)/tnvm optimize examples/adder.qasm --gates u3,cx --coupling all --seed 0 -o $(VENV)/adder.qasm

# The cache is warmed beside the linters, so that the test workers do not each compile the kernels.
test: $(VENV)/test.installed
	$(MAKE) -j 2 warm lint
	$(BIN)/pytest -q -n 2 --dist worksteal

warm: $(VENV)/core.installed
	$(BIN)/tnvm cache warm

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

floors: $(VENV)/uv.installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python tests/floors.py $(EXTRAS)

# With -I, Python ignores PYTHONPATH and the script's folder.
wheel: $(VENV)/uv.installed
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/uv build -q --python $(BIN)/python -o "$$away"; \
	$(BIN)/uv venv -q --python $(BIN)/python "$$away/venv"; \
	$(BIN)/uv pip install -q --python "$$away/venv" "$$(echo "$$away"/*.whl)[qiskit]"; \
	(cd "$$away" && TNVM_CACHE_DIR="$$away/cache" venv/bin/python -I "$(CURDIR)/tests/installed.py"); \
	mkdir -p dist; cp "$$away"/*.whl dist

bench: $(VENV)/bench.installed
	$(BIN)/python -m bench $(TABLES)

docs: $(VENV)/core.installed
	$(BIN)/python docs/make_reference.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(VENV)/core.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/uv.installed: $(VENV)/core.installed
	$(BIN)/pip install -q packaging uv
	touch $@

$(VENV)/%.installed: $(VENV)/core.installed
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
