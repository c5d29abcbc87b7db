#!/usr/bin/env bash
# Installs what the build needs, and configures build/ (or $TWINVOX_BUILD_DIR). Arguments go to CMake.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

mapfile -t packages <"$root/scripts/packages.txt"
if [[ " $* " == *" -DTWINVOX_PROGRAM=OFF "* ]] ||
  { [[ " $* " != *" -DTWINVOX_PROGRAM="* ]] && grep -qsx TWINVOX_PROGRAM:BOOL=OFF "$build/CMakeCache.txt"; }; then
  mapfile -t packages < <(grep -v insighttoolkit "$root/scripts/packages.txt")
fi
"$root/scripts/packages.sh" "${packages[@]}"

if [[ " $* " == *" -DTWINVOX_PYTHON=ON "* ]]; then
  "$root/scripts/python.sh" "$root/lib/python/build-requirements.txt"
  set -- "-DPython_EXECUTABLE=$(realpath "$build")/venv/bin/python" "$@"
fi

# Parsing headers is most of the cost of compiling and linting, so a folder's files go through together.
[[ -e $build/CMakeCache.txt ]] || set -- -G Ninja -DCMAKE_UNITY_BUILD=ON "$@"
mkdir -p "$build"
# ITK's package prints pages of harmless complaints.
if ! cmake -S "$root" -B "$build" "$@" >"$build/configure.log" 2>&1; then
  cat "$build/configure.log" >&2
  exit 1
fi
sed -n 's/^-- \(.*\(CPU only\|plug-in for\).*\)/\1/p' "$build/configure.log"
