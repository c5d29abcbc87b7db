#!/usr/bin/env bash
# Installs what the tests and the linters run: other projects' programs, and a Python environment in the build folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

# The tests and the linters may both ask at once.
exec 8<"$0"
flock 8
"$root/scripts/packages.sh" mrtrix3 dcm2niix dicom3tools groff-base zsh tcsh fish slurmctld slurmd slurm-client
"$root/scripts/python.sh" "$root/tests/requirements.txt"
