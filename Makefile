PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench docs clean

demo: $(VENV)/core.installed
	$(BIN)/tnvm instantiate examples/toffoli_template.qasm --target examples/toffoli.qasm --seed 0
	$(BIN)/tnvm optimize examples/adder.qasm --gates u3,cx --coupling all --seed 0 -o $(VENV)/adder.qasm

# The cache is warmed first, so that the test workers do not each compile the kernels.
test: lint
	$(BIN)/tnvm cache warm
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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

$(VENV)/%.installed: $(VENV)/core.installed
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
