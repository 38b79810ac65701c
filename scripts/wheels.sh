#!/bin/bash
# Installs the libraries of NVIDIA's that tests run over a stand-in driver. usage: wheels.sh BUILD_FOLDER
set -eu
wheels=$1/wheels
[ ! -e "$wheels/nvidia/cufile/lib/libcufile.so.0" ] || exit 0
tools=$1/python-tools
[ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
"$tools/bin/pip" install -q --no-deps --upgrade --target "$wheels" nvidia-cuda-runtime-cu12==12.4.127 \
  nvidia-cufile-cu12==1.11.1.6
