#!/usr/bin/env bash
# Installs what is needed, builds, and runs the tests. Arguments go to CMake.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

"$root/scripts/configure.sh" -DTWINVOX_PYTHON=ON "$@"
"$root/scripts/tools.sh" &
trap wait EXIT
cmake --build "$build" --parallel "$(nproc)"
wait $!
"$build/bin/twinvox" devices
export TWINVOX_TEST_DATA=${TWINVOX_TEST_DATA:-$root/../shared/data}
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure
