#!/bin/bash
# Runs a command under gputally, and exits as that does. usage: check.sh PREFIX CACHE RESULTS OPTIONS COMMAND
# The last two are split into words at white space, with quotes and backslashes. Nothing in them is expanded or run.
set -eu
prefix=$1 cache=$2 results=$3

fail() { echo "gputally: $*" >&2 && exit 125; }

split() { # WHAT TEXT; fills `words`
  words=()
  xargs true -- <<<"$2" || fail "the $1 has a quote that is not closed"
  mapfile -d '' words < <(xargs --no-run-if-empty printf '%s\0' <<<"$2")
}

split "list of options" "$4"
options=("${words[@]}")
split command "$5"
[ ${#words[@]} -gt 0 ] || fail "there is no command to check"

mkdir -p "$cache" "$results"
chmod -R go-rwx "$cache" # a runner may restore it open to all, and gputally would then go without
GPUTALLY_CACHE_HOME=$(realpath "$cache")
export GPUTALLY_CACHE_HOME
exec "$prefix/bin/gputally" run --sarif "$results/gputally.sarif" --junit "$results/gputally.xml" \
  --markdown "$results/summary.md" "${options[@]}" -- "${words[@]}"
