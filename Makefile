# Shortcuts round CMake. Each installs what it lacks; SETUP=true turns that off.
BUILD ?= build
SETUP ?= scripts/setup.sh
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
MAKEFLAGS += --no-print-directory

.PHONY: all demo test test-gpu lint bench survey install portable packages deb tarball wheel test-install

all:
	@$(SETUP) build
	cmake -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $${CMAKE_BUILD_PARALLEL_LEVEL:-$$(nproc)}

demo: all
	@scripts/demo.sh $(BUILD)

test:
	@$(SETUP) build test
	@$(MAKE) all CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	@[ "$(SETUP)" = true ] || { scripts/wheels.sh $(BUILD) && scripts/pythons.sh $(BUILD); }
	cd $(BUILD) && ctest --verbose --no-tests=error
	@python3 scripts/gpu_digest.py check

test-gpu:
	@$(SETUP) build test
	@$(MAKE) all CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	GPUTALLY=$(abspath $(BUILD))/bin/gputally scripts/test_gpu.sh

lint:
	@$(SETUP) build test lint
	cmake -B $(BUILD) --log-level=WARNING -DGPUTALLY_TESTS=ON
	scripts/lint.sh $(BUILD)

.PHONY: sanitized test-sanitized aarch64 test-aarch64 test-slurm
# The sanitizers' reports need only line tables (-g1), which compile faster.
sanitized:
	@$(SETUP) build test
	@$(MAKE) all BUILD=$(BUILD)-sanitized \
	  CMAKE_FLAGS="-DGPUTALLY_TESTS=ON -DGPUTALLY_SANITIZE=ON -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O2 -g1' $(CMAKE_FLAGS)"

# It borrows the Python environments of the plain build.
test-sanitized: sanitized
	@[ "$(SETUP)" = true ] || { scripts/wheels.sh $(BUILD) && scripts/pythons.sh $(BUILD); }
	@for folder in wheels python-science pythons; do \
	  rm -rf $(BUILD)-sanitized/$$folder && ln -sr $(BUILD)/$$folder $(BUILD)-sanitized/; done
	cd $(BUILD)-sanitized && ctest --verbose --no-tests=error

test-slurm:
	@$(SETUP) build test slurm
	@$(MAKE) all CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	cmake --build $(BUILD) --target test-slurm

aarch64:
	@$(SETUP) build aarch64
	scripts/build_aarch64.sh $(BUILD)-aarch64

test-aarch64: aarch64
	scripts/test_aarch64.sh $(BUILD)-aarch64 $(PYTEST_FLAGS)

bench:
	@$(SETUP) build test bench
	@$(MAKE) all CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	python3 bench/run.py $(BUILD)/bin/gputally $(ONLY)

survey: all
	$(if $(PROGRAMS),,$(error Name a folder of built programs: make survey PROGRAMS=FOLDER))
	python3 -m scripts.survey "$(patsubst ~/%,$(HOME)/%,$(PROGRAMS))" --gputally $(BUILD)/bin/gputally \
	  --results $(BUILD)/survey $(SURVEY_FLAGS)

install: all
	cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

# The packages go into $(BUILD)/packages.
packages: deb tarball wheel

deb: all
	@$(SETUP) deb
	packaging/deb.sh $(BUILD) $(BUILD)/packages

portable:
	@$(SETUP) portable
	packaging/portable.sh $(BUILD)/portable $(CMAKE_FLAGS)

tarball: portable
	packaging/tarball.sh $(BUILD)/portable/tree $(BUILD)/packages

wheel: portable
	python3 packaging/pack_wheel.py $(BUILD)/portable/tree $(BUILD)/packages

test-install:
	@$(SETUP) build test
	@$(MAKE) deb CMAKE_FLAGS="-DGPUTALLY_TESTS=ON $(CMAKE_FLAGS)"
	@if command -v micromamba >/dev/null; then $(MAKE) tarball wheel; fi
	cmake --build $(BUILD) --target test-install
