#!/usr/bin/env bash
# Installs what the tests and the linters run: other projects' programs, and a Python environment in the build folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

# The tests and the linters may both ask at once.
exec 8<"$0"
flock 8
# Ubuntu 24.04's MRtrix3 needs the distutils in setuptools, but does not depend on it.
"$root/scripts/packages.sh" mrtrix3 python3-setuptools dcm2niix dicom3tools groff-base zsh tcsh fish slurmctld slurmd slurm-client
"$root/scripts/python.sh" "$root/tests/requirements.txt"
