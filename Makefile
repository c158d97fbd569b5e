# Every target sets up what it needs, in a virtual environment of the project's own.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

NATIVE := $(shell find cpp cuda benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.cu')
WERROR := $(if $(CI),ON,OFF)
SCARECROW_CUDA ?= AUTO
PIP := $(BIN)/python -m pip install --quiet
# The OPENBLAS settings would slow the peers.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python
TFJS := build/node/node_modules/@tensorflow/tfjs

.PHONY: demo test sanitize bench bench-tables bench-kernels lint format clean

demo: $(VENV)/.built
	@mkdir -p pictures && cd pictures && for example in xor iris cars titanic font_colour; do \
	  printf '\n== %s\n' $$example; ../$(BIN)/python ../examples/$$example.py || exit 1; \
	done
	@printf '\nTheir pictures are in pictures/\n'

test: $(VENV)/.built $(VENV)/.group-test $(if $(shell command -v npm),$(TFJS))
	$(BIN)/python -m pytest

# The engine's tests again, with the native code built under AddressSanitizer and UBSan.
sanitize: $(VENV)/.group-build $(VENV)/.group-test $(VENV)/.built
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/sanitized \
	  -Cbuild-dir=build/sanitize -Ccmake.define.SCARECROW_SANITIZE=ON -Cinstall.strip=false \
	  -Ccmake.define.SCARECROW_CUDA=OFF -Ccmake.define.SCARECROW_CUDA_ON_HOST=ON .
	$(BIN)/python tests/sanitized.py build/sanitized

# `make bench SECTIONS="training sweep"` runs only those.
bench: .venv-bench/.built
	$(BENCH) benchmarks/run.py $(SECTIONS)

bench-tables: .venv-bench/.built
	$(BENCH) benchmarks/tables.py $(TABLES)

bench-kernels: $(VENV)/.group-build
	cmake -S . -B build/native -G Ninja -DSCARECROW_CUDA=OFF -DSCARECROW_WERROR=$(WERROR)
	cmake --build build/native
	build/native/kernel_benchmark $(WORKLOADS)

lint: $(VENV)/.group-lint $(VENV)/.built $(VENV)/.group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/.group-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf build dist pictures .venv .venv-*

$(TFJS):
	npm install --prefix build/node --silent --ignore-scripts @tensorflow/tfjs@4.22.0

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
$(VENV)/.built: CMakeLists.txt cuda/CMakeLists.txt $(NATIVE) $(VENV)/.group-build
	$(PIP) --no-build-isolation -Cbuild-dir=build/python -Ccmake.define.SCARECROW_CUDA_ON_HOST=ON \
	  -Ccmake.define.SCARECROW_CUDA=$(SCARECROW_CUDA) -Ccmake.define.SCARECROW_WERROR=$(WERROR) --editable '.[all]'
	@touch $@

.venv-bench/.built: pyproject.toml CMakeLists.txt $(NATIVE) $(shell find python -name '*.py') $(VENV)/.created
	$(PYTHON) -m venv .venv-bench
	$(BIN)/python -m pip --python .venv-bench install --quiet --group bench --group build
	PATH="$(CURDIR)/.venv-bench/bin:$$PATH" $(BIN)/python -m pip --python .venv-bench install \
	  --quiet --no-build-isolation -Cbuild-dir=build/bench -Ccmake.define.SCARECROW_CUDA=OFF '.[estimators,examples]'
	@touch $@
