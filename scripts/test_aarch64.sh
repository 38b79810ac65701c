#!/bin/bash
# Runs the recorder's tests under qemu-user, on what build_aarch64.sh made.
# usage: test_aarch64.sh BUILD_FOLDER [PYTEST_OPTION...]
set -eu
build=$(realpath -m "$1")
cd "$(dirname "$0")/.."

for python in "$build"/root/usr/bin/python3.*; do # where test_python.py looks for interpreters
  mkdir -p "$build/pythons/${python##*python}/bin"
  ln -sfr "$python" "$build/pythons/${python##*python}/bin/python3"
done

GPUTALLY=$build/bin/gputally PYTHONPATH=tests/emulation:tests/support tests/emulation/enter.sh "$build/root" \
  /usr/bin/python3 -m pytest -q -p no:cacheprovider -p selection -n $(($(nproc) + 1)) --dist loadgroup "${@:2}" \
  tests/inject/record/test_{interception,processes,marks,offload,profile,cufile,python}.py \
  tests/analyse/test_{scenarios,symbols,start_up}.py tests/format/test_{long_runs,recordings}.py \
  tests/inject/kernels/test_kernel_loading.py
