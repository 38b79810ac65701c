#!/bin/bash
# Builds FOLDER/tree: an installation that needs only glibc 2.28 or later. The compiler, the old C library to
# link against and the other libraries come from conda-forge. usage: portable.sh FOLDER [CMAKE_FLAG...]
set -eu
umask 022
source=$(realpath "$(dirname "$0")/..") folder=$(realpath -m "$1")
tools=$folder/tools libraries=$folder/libraries lz4=$folder/lz4 tree=$folder/tree
machine=$(uname -m)
platform=linux-${machine/x86_64/64}
helpers=libexec/gputally # not under lib, which `pip install --target` leaves out

compilers=("gcc_impl_$platform=13" "gxx_impl_$platform=13" "sysroot_$platform=2.28")
shipped=(elfutils=0.194 jansson=2.15 yaml=0.2.5 toml11=4.4.0 zstd=1.5.7 xxhash=0.8.3 libzlib=1.3 liblzma=5.8 bzip2=1.0.8)
for_linking=(zstd-static=1.5.7 zlib=1.3 liblzma-devel=5.8)
static_lz4=(lz4-c=1.9.4 lz4-c-static=1.9.4) # apart, as the solver takes them to clash with elfutils

fail() { echo "portable.sh: $*" >&2 && exit 1; }

create() { # FOLDER ARGUMENT...
  local said
  echo "Fetching ${*:2}"
  said=$(micromamba create -y --override-channels -c conda-forge -p "$@" 2>&1) || fail "$said"
}

fetch() {
  local wanted="${compilers[*]} ${shipped[*]} ${for_linking[*]} ${static_lz4[*]}"
  [ "$(cat "$folder/fetched" 2>/dev/null)" != "$wanted" ] || return 0
  command -v micromamba >/dev/null || fail "micromamba is needed, to fetch a compiler for glibc 2.28 from conda-forge"
  rm -rf "$folder/fetched" "$tools" "$libraries" "$lz4" "$folder/build"
  create "$tools" "${compilers[@]}"
  create "$libraries" "${shipped[@]}" "${for_linking[@]}" --no-deps # which are those of elfutils' programs
  create "$lz4" "${static_lz4[@]}" --no-deps
  # This compiler would write its own folder into the search path of all that it links.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs
  python3 "$source/packaging/licences.py" "$folder" "${shipped[@]%=*}" lz4-c
  echo "$wanted" >"$folder/fetched"
}

build() {
  local compiler=$tools/bin/$machine-conda-linux-gnu
  env -u CFLAGS -u CXXFLAGS -u LDFLAGS PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR="$libraries/lib/pkgconfig:$lz4/lib/pkgconfig" \
    cmake -S "$source" -B "$folder/build" --log-level=WARNING -DGPUTALLY_PORTABLE=ON -DGPUTALLY_HELPERS=$helpers \
    -DCMAKE_C_COMPILER="$compiler-gcc" -DCMAKE_CXX_COMPILER="$compiler-g++" -DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF \
    -DTOML11_INCLUDE_DIR="$libraries/include" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" "$@" # without -g, as the tree is stripped
  cmake --build "$folder/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  rm -rf "$tree"
  cmake --install "$folder/build" --prefix "$tree" --strip >/dev/null
}

# Copies the libraries that a file needs, and those that they need.
bundle_for() {
  local name bundled=$tree/$helpers/bundled
  for name in $(LC_ALL=C "$tools/bin/$machine-conda-linux-gnu-objdump" -p "$1" | sed -n 's/^ *NEEDED *//p'); do
    [[ -e $libraries/lib/$name && ! -e $bundled/$name ]] || continue
    install -D -m 644 "$libraries/lib/$name" "$bundled/$name"
    bundle_for "$bundled/$name"
  done
}

fetch
build "${@:2}"
bundle_for "$tree/bin/gputally"
cp -r "$folder/licences" "$tree/share/doc/gputally/third-party"
