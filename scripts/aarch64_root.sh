#!/bin/bash
# Unpacks Debian's arm64 libraries into a folder, to cross-build against and to emulate in.
# usage: aarch64_root.sh FOLDER
# apt keeps its lists and its idea of what is installed in there too, so the machine's packages are left alone.
set -eu
packages=(libdw-dev libzstd-dev liblz4-dev libxxhash-dev libjansson-dev libyaml-dev libtoml11-dev libstdc++6
  libgomp1 libgfortran5 libjemalloc2 libasan8 dash coreutils python3-minimal libpython3-stdlib) # this line is for the tests

root=$(realpath -m "$1")
[ "$(cat "$root/unpacked" 2>/dev/null)" != "${packages[*]}" ] || exit 0
echo "Unpacking for arm64, in $1: ${packages[*]}"
state=$root/apt
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
echo '#clear APT::Update;' >"$state/options" # its hooks work on the machine's own files
apt=(apt-get -qq -c "$state/options" -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
  -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o Acquire::Languages=none)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends -y "${packages[@]}"

# Packages name these folders both with and without /usr.
for folder in bin lib; do mkdir -p "$root/usr/$folder" && ln -sfn "usr/$folder" "$root/$folder"; done
for package in "$state"/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink --exclude=./usr/share
done
find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
rm -r "$state"
echo "${packages[*]}" >"$root/unpacked"
