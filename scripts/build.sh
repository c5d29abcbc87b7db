#!/usr/bin/env bash
# Installs what the build needs, and builds into build/ (or $TWINVOX_BUILD_DIR). The target 'package' makes a .deb.
# Usage: scripts/build.sh [TARGET...] [-DCMAKE_OPTION=VALUE...]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

options=()
targets=()
for argument in "$@"; do
  if [[ $argument == -* ]]; then options+=("$argument"); else targets+=("$argument"); fi
done
"$root/scripts/configure.sh" "${options[@]}"
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]:-all}"
