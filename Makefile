# Every target sets up what it needs, in a virtual environment of the project's own.
PYTHON ?= python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

NATIVE := $(shell find cpp benchmarks -name '*.h' -o -name '*.cpp')
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint format clean

demo: $(VENV)/.built
	@for example in xor iris cars titanic font_colour; do \
	  printf '\n== %s\n' $$example; $(BIN)/python examples/$$example.py || exit 1; \
	done

test: $(VENV)/.built $(VENV)/.group-test
	$(BIN)/python -m pytest

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/.group-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf build .venv .venv-*

# Dependency groups need pip 25.1.
$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	@touch $@

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(PIP) --group $*
	@touch $@

# Editable, so only a change to the native code needs a rebuild.
$(VENV)/.built: CMakeLists.txt $(NATIVE) $(VENV)/.group-build
	$(PIP) --no-build-isolation -Cbuild-dir=build/python \
	  -Ccmake.define.SCARECROW_WERROR=$(if $(CI),ON,OFF) --editable '.[all]'
	@touch $@
