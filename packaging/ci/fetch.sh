#!/bin/bash
# Fetches one version of gputally's source. usage: fetch.sh GIT_URL VERSION FOLDER
set -eu
url=$1 version=$2 folder=$3
[ -n "$url" ] || { echo "gputally: a version needs a source, the git URL to fetch it from" >&2 && exit 125; }
git init --quiet "$folder"
git -C "$folder" fetch --quiet --depth 1 -- "$url" "$version"
git -C "$folder" checkout --quiet --force --detach FETCH_HEAD
