#!/bin/bash
# Prints a name for what a build of this source gives on this system, by which CI caches it. usage: key.sh
set -euo pipefail
cd "$(dirname "$0")/../.."
{
  uname -m
  cat /etc/os-release
  find CMakeLists.txt docs include packaging src -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
} | sha256sum | cut -c 1-16
