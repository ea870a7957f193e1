PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint clean

demo: $(VENV)/has-layerkit
	@$(BIN)/python examples/chamfer_story.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

clean:
	rm -rf $(VENV) build dist

$(VENV)/has-layerkit: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each extra in pyproject.toml.
$(VENV)/has-%: $(VENV)/has-layerkit
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
