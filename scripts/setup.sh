#!/bin/bash
# Installs what a job needs and this machine lacks. usage: setup.sh [--check] JOB...
# On Debian and Ubuntu it says what it installs, and at a terminal it asks before it runs sudo. Elsewhere, or with
# --check, it names the packages.
set -eu
may_install=true
[ "${1-}" != --check ] || { may_install=false && shift; }

has() { command -v "$1" >/dev/null; }
has_daemon() { PATH=$PATH:/usr/sbin has "$1"; }
has_library() { has pkg-config && pkg-config --exists "$1"; }
has_header() { # where the compiler looks, or under a prefix that CMake is given
  local prefixes prefix
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH-}"
  for prefix in "${prefixes[@]}"; do [ ! -e "$prefix/include/$1" ] || return 0; done
  has g++ && printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | g++ -E -x c++ - >/dev/null 2>&1
}
has_module() { has python3 && python3 -c "import $1" 2>/dev/null; }
has_shared_object() { PATH=$PATH:/sbin ldconfig -p | grep -q "$1"; }

missing=()
need() { # PACKAGE, then a command that succeeds if it is there
  "${@:2}" || missing+=("$1")
}
optional=()
want() { # the same, for a package that some releases lack; the tests that use it are then skipped
  "${@:2}" || optional+=("$1")
}

for job in "$@"; do
  case $job in
  build)
    need gcc has gcc
    need g++ has g++
    need make has make
    need cmake has cmake
    need pkg-config has pkg-config
    need libdw-dev has_library libdw
    need libzstd-dev has_library libzstd
    need liblz4-dev has_library liblz4
    need libxxhash-dev has_library libxxhash
    need libjansson-dev has_library jansson
    need libyaml-dev has_library yaml-0.1
    need libtoml11-dev has_header toml.hpp
    ;;
  test)
    need git has git
    need zsh has zsh
    need mandoc has mandoc
    need bash-completion test -e /usr/share/bash-completion/bash_completion
    need libcmocka-dev has_library cmocka
    need gfortran has gfortran
    want clang-19 has clang-19
    want clang-tools-19 has clang-linker-wrapper-19
    want libomp-19-dev test -e /usr/lib/llvm-19/lib/libomptarget.so
    want libclang-rt-19-dev compgen -G '/usr/lib/llvm-19/lib/clang/*/lib/linux/libclang_rt.fuzzer-*' >/dev/null
    want gcc-12-offload-nvptx compgen -G '/usr/lib/gcc/*/*/accel/nvptx-none' >/dev/null
    want valgrind has valgrind
    want chromium has chromium
    want chromium-driver has chromedriver
    want python3-selenium /usr/bin/python3 -c 'import selenium' 2>/dev/null
    need openmpi-bin has mpirun
    need libopenmpi-dev has_library ompi-c
    need libtbb-dev has_library tbb
    need python3-venv has_module ensurepip
    need python3-yaml /usr/bin/python3 -c 'import yaml' 2>/dev/null
    want libtcmalloc-minimal4 has_shared_object libtcmalloc_minimal.so.4
    want libdebuginfod1 has_shared_object libdebuginfod.so.1
    want strace has strace
    want nodejs has node
    want default-jdk-headless has javac
    need libjemalloc2 has_shared_object libjemalloc.so.2
    has_module pytest,xdist || /usr/bin/python3 -c 'import xdist' 2>/dev/null || missing+=(python3-pytest-xdist)
    ;;
  lint)
    need clang-format-14 has clang-format-14
    need clang-tidy-14 has clang-tidy-14
    need python3-venv has_module ensurepip
    ;;
  deb)
    need dpkg-dev has dpkg-shlibdeps
    ;;
  portable)
    need cmake has cmake
    need pkg-config has pkg-config
    need python3 has python3
    ;;
  aarch64)
    need g++-aarch64-linux-gnu has aarch64-linux-gnu-g++
    need gfortran-aarch64-linux-gnu has aarch64-linux-gnu-gfortran
    need qemu-user-static has qemu-aarch64-static
    need python3-pytest-xdist /usr/bin/python3 -c 'import xdist' 2>/dev/null
    ;;
  slurm)
    need slurmctld has_daemon slurmctld
    need slurmd has_daemon slurmd
    need slurm-client has srun
    need munge has_daemon munged
    need iproute2 has_daemon ip
    ;;
  bench)
    need python3 has python3
    need heaptrack has heaptrack
    ;;
  *) echo "setup.sh: unknown job '$job'" >&2 && exit 2 ;;
  esac
done

[ $((${#missing[@]} + ${#optional[@]})) -gt 0 ] || exit 0
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
may_become_root() {
  local answer
  [ ${#as_root[@]} -gt 0 ] || return 0
  has sudo || return 1
  [ -t 0 ] || return 0 # there is nobody to ask, as in CI
  echo "These packages are missing:" "${missing[@]}" "${optional[@]}" >&2
  read -rp "Install them with sudo apt-get? [y/N] " answer && [[ $answer == [Yy]* ]]
}
if ! $may_install || ! has apt-get || ! may_become_root; then
  [ ${#optional[@]} = 0 ] || echo "Some tests will be skipped for lack of: ${optional[*]}" >&2
  [ ${#missing[@]} -gt 0 ] || exit 0
  echo "Please install these packages, or your system's equivalents of them: ${missing[*]}" >&2
  exit 1
fi
"${as_root[@]}" apt-get update -qq
for package in "${optional[@]}"; do
  if apt-cache show "$package" >/dev/null 2>&1; then
    missing+=("$package")
  else
    echo "This release has no $package, so some tests will be skipped."
  fi
done
[ ${#missing[@]} -gt 0 ] || exit 0
echo "Installing: ${missing[*]}"
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
