#!/bin/bash
# Installs what tests need from PyPI: NVIDIA's libraries, to run over a stand-in driver, and readers of reports.
# usage: wheels.sh BUILD_FOLDER
set -eu
wheels=$1/wheels
[ ! -e "$wheels/junitparser" ] || exit 0
tools=$1/python-tools
[ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
"$tools/bin/pip" install -q --no-deps --upgrade --target "$wheels" nvidia-cuda-runtime-cu12==12.4.127 \
  nvidia-cufile-cu12==1.11.1.6 junitparser==4.0.2 markdown-it-py==3.0.0 mdurl==0.1.2
