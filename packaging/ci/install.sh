#!/bin/bash
# Builds this source and installs it in a folder of its own, unless a cache has restored it. usage: install.sh PREFIX
set -eu
source=$(realpath "$(dirname "$0")/../..") prefix=$1
key=$(bash "$source/packaging/ci/key.sh")
bash "$source/scripts/setup.sh" build </dev/null # a cached build needs the libraries too
if [ "$(cat "$prefix/key" 2>/dev/null)" != "$key" ]; then
  build=$(mktemp -d)
  trap 'rm -rf "$build"' EXIT
  cmake -S "$source" -B "$build" --log-level=WARNING
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  cmake --install "$build" --prefix "$prefix" --strip >/dev/null
  echo "$key" >"$prefix/key"
fi
"$prefix/bin/gputally" --version
