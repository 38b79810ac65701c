#!/bin/bash
# Runs the tests that need a GPU, and records which sources passed them. GPUTALLY names the command to test.
# usage: test_gpu.sh
set -eu
cd "$(dirname "$0")/.."
nvidia-smi -L >/dev/null || { echo "test_gpu.sh: this machine has no NVIDIA GPU" >&2 && exit 1; }

# The Python on PATH is the one that has the frameworks.
TEST_STAGE=gpu python3 -m pytest -q -rfs -p no:cacheprovider -n auto --maxprocesses 16 --dist loadgroup
python3 scripts/gpu_digest.py write
