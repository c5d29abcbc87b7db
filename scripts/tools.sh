#!/usr/bin/env bash
# Installs what the tests and the linters run: other projects' programs, and a Python environment in the build folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${TWINVOX_BUILD_DIR:-$root/build}/venv

# The tests and the linters may both ask at once.
exec 8<"$0"
flock 8
"$root/scripts/packages.sh" python3-venv mrtrix3 dcm2niix dicom3tools groff-base zsh tcsh fish slurmctld slurmd slurm-client
cmp -s "$root/tests/requirements.txt" "$venv/requirements.txt" && exit 0
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$root/tests/requirements.txt"
cp "$root/tests/requirements.txt" "$venv"
