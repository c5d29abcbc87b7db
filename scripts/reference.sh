#!/usr/bin/env bash
# Writes docs/commands.md from the built program; with --check, only fails if that would change it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
twinvox=${TWINVOX_BUILD_DIR:-$root/build}/bin/twinvox

if [[ ${1:-} != --check ]]; then
  "$twinvox" reference --output "$root/docs"
elif ! "$twinvox" reference | diff -u "$root/docs/commands.md" -; then
  echo "docs/commands.md differs from the declarations in apps/. Build, and run scripts/reference.sh." >&2
  exit 1
fi
