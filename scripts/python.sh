#!/usr/bin/env bash
# Makes the Python environment in the build folder, with the packages of a file of requirements.
# Usage: scripts/python.sh REQUIREMENTS
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${TWINVOX_BUILD_DIR:-$root/build}/venv
installed=$venv/$(basename "$1")

cmp -s "$1" "$installed" && exit 0
"$root/scripts/packages.sh" python3-venv python3-dev
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$1"
cp "$1" "$installed"
