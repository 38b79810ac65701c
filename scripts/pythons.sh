#!/bin/bash
# Makes an environment with pytest for each CPython from 3.9 on that this machine has, in BUILD_FOLDER/pythons.
# Where that lacks 3.9, or gives fewer than three from 3.10 on, it adds conda-forge's.
# usage: pythons.sh BUILD_FOLDER
set -eu
folder=$(realpath -m "$1/pythons")
packages=(pytest pytest-xdist)
[ "$(cat "$folder/done" 2>/dev/null)" != "${packages[*]}" ] || exit 0
mkdir -p "$folder"

for minor in 9 10 11 12 13 14 15; do
  for python in "$(command -v "python3.$minor" || true)" "${PYENV_ROOT:-$HOME/.pyenv}/versions/3.$minor".*/bin/python3; do
    [ ! -e "$folder/3.$minor" ] && "$python" -c 'import ctypes, ensurepip' 2>/dev/null || continue
    "$python" -m venv "$folder/3.$minor"
  done
done

count() { find "$folder" -maxdepth 1 -name '3.1?' | wc -l; }
for minor in 9 14 10 12; do # 3.9 stands for the versions whose frames gputally cannot read
  [ ! -e "$folder/3.$minor" ] || continue
  [ "$minor" = 9 ] || [ "$(count)" -lt 3 ] || continue
  if ! command -v micromamba >/dev/null; then
    echo "Some tests of Python stacks will be skipped; micromamba would provide the versions that they need." >&2
    break
  fi
  micromamba create -qy -p "$folder/3.$minor" -c conda-forge "python=3.$minor" pip
done

for python in "$folder"/3.*/bin/python3; do
  [ ! -e "$python" ] || "$python" -m pip install -q --disable-pip-version-check "${packages[@]}"
done
newest=$(find "$folder" -maxdepth 1 -name '3.1?' | sort | tail -1)
[ -z "$newest" ] || "$newest/bin/python3" -m pip install -q --disable-pip-version-check ipykernel
echo "${packages[*]}" >"$folder/done"
