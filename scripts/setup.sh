#!/bin/bash
# Installs what a job needs and this machine lacks. usage: setup.sh build|test|lint|bench...
# On Debian and Ubuntu it says what it installs; elsewhere it names the packages.
set -eu

has() { command -v "$1" >/dev/null; }
has_library() { has pkg-config && pkg-config --exists "$1"; }
has_module() { has python3 && python3 -c "import $1" 2>/dev/null; }
has_shared_object() { PATH=$PATH:/sbin ldconfig -p | grep -q "$1"; }

missing=()
need() { # PACKAGE, then a command that succeeds if it is there
  "${@:2}" || missing+=("$1")
}

for job in "$@"; do
  case $job in
  build)
    need gcc has gcc
    need g++ has g++
    need cmake has cmake
    need pkg-config has pkg-config
    need libdw-dev has_library libdw
    need libzstd-dev has_library libzstd
    need libjansson-dev has_library jansson
    ;;
  test)
    need libcmocka-dev has_library cmocka
    need gfortran has gfortran
    need libjemalloc2 has_shared_object libjemalloc.so.2
    has_module pytest || /usr/bin/python3 -c 'import pytest' 2>/dev/null || missing+=(python3-pytest)
    ;;
  lint)
    need clang-format-14 has clang-format-14
    need clang-tidy-14 has clang-tidy-14
    need python3-venv has_module ensurepip
    ;;
  bench)
    need python3 has python3
    need heaptrack has heaptrack
    ;;
  *) echo "setup.sh: unknown job '$job'" >&2 && exit 2 ;;
  esac
done

[ ${#missing[@]} -gt 0 ] || exit 0
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if ! has apt-get || { [ ${#as_root[@]} -gt 0 ] && ! has sudo; }; then
  echo "Please install these packages, or your system's equivalents of them: ${missing[*]}" >&2
  exit 1
fi
echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
