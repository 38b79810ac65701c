#!/bin/bash
# Cross-builds for aarch64. usage: build_aarch64.sh BUILD_FOLDER
set -eu
build=$(realpath -m "$1")
cd "$(dirname "$0")/.."

scripts/aarch64_root.sh "$build/root"
cmake -B "$build" --log-level=WARNING --no-warn-unused-cli -DGPUTALLY_STRICT=ON \
  -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DCMAKE_SYSROOT="$build/root" \
  -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O2 -g1 -DNDEBUG" # line tables alone compile faster
cmake --build "$build" --parallel "$(nproc)"
