#!/bin/bash
# Installs what tests need from PyPI: NVIDIA's libraries, to run over a stand-in driver; its readers of machine
# code, and an older ptxas; readers of reports; and, in a Python of their own, SciPy and the writers of histograms.
# usage: wheels.sh BUILD_FOLDER
set -eu
wheels=$1/wheels
tools=$1/python-tools
science=$1/python-science
if [ ! -e "$wheels/junitparser" ]; then
  [ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
  "$tools/bin/pip" install -q --no-deps --upgrade --target "$wheels" nvidia-cuda-runtime-cu12==12.4.127 \
    nvidia-cufile-cu12==1.11.1.6 junitparser==4.0.2 markdown-it-py==3.0.0 mdurl==0.1.2
fi
if [ ! -e "$wheels/cuda-tools/nvidia/cu13/bin/nvdisasm" ]; then
  [ -x "$tools/bin/pip" ] || python3 -m venv "$tools"
  "$tools/bin/pip" install -q --no-deps --upgrade --target "$wheels/cuda-tools" nvidia-cuda-nvdisasm==13.2.86 \
    nvidia-cuda-cuobjdump==13.2.86 nvidia-cuda-nvcc-cu12==12.4.131
fi
if ! "$science/bin/python" -c 'import boost_histogram, scipy, uhi, uproot' 2>/dev/null; then
  python3 -m venv "$science"
  "$science/bin/pip" install -q 'scipy>=1.11,<2' 'uproot>=5.3,<6' 'boost-histogram>=1.6,<2' 'uhi>=1,<2'
fi
