#!/bin/bash
# Checks formatting, and runs the linters and the Python type checker. usage: lint.sh BUILD_FOLDER
set -eu
build=$1

# The scenarios keep each call on one line with its expectation, and are faulty on purpose. What a release made is
# never edited.
find src include tests examples bench -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' | grep -Ev '^tests/(scenarios|released)/' |
  xargs clang-format-14 --dry-run --Werror

python3 scripts/check_includes.py
scripts/lint_ci.sh "$build"

# The static analyser explores each function until it has made this many states. Most need far fewer, but those with
# loops use all that they are given: with Clang's own limit, 225000, they take nine tenths of the linter's time.
states=${ANALYZER_STATES:-20000}
options=(--quiet --extra-arg={-Wno-ignored-optimization-argument,-Xclang,-analyzer-config,-Xclang,"max-nodes=$states"})
tidy() { # FLAGS, to go after the files that are on standard input
  xargs -P "$(nproc)" -n 8 bash -fc 'clang-tidy-14 "${@:2}" $1' tidy "$1" "${options[@]}"
}
built=(tests/{support,base,format,runtimes,analyse,fuzz,inject}) # by CMake, but for real_work, which needs the CUDA toolkit
find src "${built[@]}" -name '*.c' -not -path '*/real_work/*' | tidy "-p $build"
programs() { find tests examples bench -name "$1" "${@:2}" | grep -vF -f <(printf '%s/\n' "${built[@]}" tests/released); }
# Four tests need headers that only some machines have. GCC's openacc.h and omp.h, the latter without an attribute that Clang lacks.
flags="-Iinclude -D_GNU_SOURCE -DLEAKED_BYTES=1 -D__malloc__(...)=__malloc__ -idirafter $(gcc -print-file-name=include) $(pkg-config --cflags ompi-c)"
programs '*.c' -not -name cupti_counter.c -not -name nvtx.c -not -name ranges.c -not -name python_layout.c \
  -not -name broken_checker.c -not -name failed_assertion.c | tidy "-- $flags"
# Two include the product's headers, whose atomics Clang cannot read with GCC's headers.
{ programs broken_checker.c && programs failed_assertion.c; } | tidy "-- -D_GNU_SOURCE -Isrc"
programs '*.cpp' | tidy "-- -std=c++17 $flags"

tools=$build/python-tools
[ -x "$tools/bin/pytest" ] ||
  { python3 -m venv "$tools" && "$tools/bin/pip" install -q ruff==0.14.0 mypy==1.18.2 pytest==8.4.2; }
"$tools/bin/ruff" check .
"$tools/bin/ruff" format --check .
"$tools/bin/mypy"
