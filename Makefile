# Shortcuts round CMake. Each installs what it lacks; SETUP=true turns that off.
BUILD ?= build
SETUP ?= scripts/setup.sh
CMAKE_FLAGS ?=
MAKEFLAGS += --no-print-directory

.PHONY: all demo test lint bench

all:
	@$(SETUP) build
	cmake -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $$(nproc)

demo: all
	@scripts/demo.sh $(BUILD)

test:
	@$(SETUP) build test
	@$(MAKE) all CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	@[ "$(SETUP)" = true ] || { scripts/wheels.sh $(BUILD) && scripts/pythons.sh $(BUILD); }
	cd $(BUILD) && ctest --verbose --no-tests=error

lint:
	@$(SETUP) build test lint
	cmake -B $(BUILD) --log-level=WARNING -DGPUTALLY_TESTS=ON
	scripts/lint.sh $(BUILD)

bench: all
	@$(SETUP) bench
	python3 bench/run.py $(BUILD)/bin/gputally $(ONLY)
