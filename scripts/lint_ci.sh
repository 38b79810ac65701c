#!/bin/bash
# Lints the GitHub action, the GitLab template and their scripts. usage: lint_ci.sh BUILD_FOLDER
set -eu
tools=$(realpath -m "$1/ci-tools")
if [ ! -x "$tools/bin/actionlint" ]; then
  command -v micromamba >/dev/null || { echo "lint_ci.sh: micromamba is needed, to fetch the linters" >&2 && exit 1; }
  micromamba create -qy --override-channels -c conda-forge -p "$tools" actionlint=1.7 shellcheck
fi
[ -x "$tools/python/bin/check-jsonschema" ] ||
  { python3 -m venv "$tools/python" && "$tools/python/bin/pip" install -q check-jsonschema==0.40.0; }
PATH=$tools/bin:$tools/python/bin:$PATH

check-jsonschema --quiet --builtin-schema vendor.github-actions action.yml
check-jsonschema --quiet --builtin-schema vendor.gitlab-ci packaging/ci/gitlab.yml
shellcheck packaging/ci/*.sh

# actionlint looks into the steps of workflows only, so it is given the action's inputs and steps as one.
{
  printf 'on:\n  workflow_dispatch:\n'
  sed -n '/^inputs:/,/^outputs:/{/^outputs:/d;s/^/    /p}' action.yml
  printf 'jobs:\n  action:\n    runs-on: ubuntu-latest\n'
  sed -n '/^  steps:/,$s/^/  /p' action.yml
} | actionlint -stdin-filename action.yml -
