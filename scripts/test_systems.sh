#!/usr/bin/env bash
# Builds and tests this checkout on the systems of docs/install.md, each freshly made. Needs root, and micromamba for conda.
# Usage: scripts/test_systems.sh [SYSTEM...]    (default: all; each takes about a quarter of an hour on two cores)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
systems=${TWINVOX_BUILD_DIR:-$root/build}/systems
readme='scripts/demo.sh; scripts/test.sh'

# On a system that has no compiler, by a user who is not root.
conda() {
  install -D "$(command -v micromamba)" "$systems/conda/usr/local/bin/micromamba"
  "$root/scripts/in_system.sh" conda debian bookworm "
    useradd --create-home builder
    chown -R builder .
    as_builder() { HOME=/home/builder PATH=/usr/local/bin:/usr/bin setpriv --reuid builder --regid builder --init-groups \"\$@\"; }
    as_builder micromamba create --yes -p /home/builder/env -f environment.yml
    as_builder micromamba run -p /home/builder/env bash -ec '$readme'"
}

# The library, compiled on this machine and tested under QEMU. That is too slow for whole fits of eddy and of the axis.
arm64() {
  # shellcheck disable=SC2016  # The system's shell expands these.
  "$root/scripts/in_system.sh" arm64 debian bookworm '
    dpkg --add-architecture arm64
    scripts/packages.sh g++-aarch64-linux-gnu qemu-user cmake ninja-build libeigen3-dev nlohmann-json3-dev \
      $(grep -E "^(lib|zlib|pkg-config)" scripts/packages.txt | grep -Ev "insighttoolkit|eigen" | sed "s/$/:arm64/")
    export TWINVOX_SYSTEM_PACKAGES=0 CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ PKG_CONFIG=aarch64-linux-gnu-pkg-config
    scripts/build.sh -DTWINVOX_PROGRAM=OFF -DTWINVOX_CUDA=OFF -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
      -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64
    QEMU_CPU=neoverse-n1 ctest --test-dir build --parallel "$(nproc)" --output-on-failure -E "Eddy\.|Calibration\."'
}

declare -A releases=([debian-12]=bookworm [debian-13]=trixie [ubuntu-22.04]=jammy [ubuntu-24.04]=noble)

check() {
  rm -rf --one-file-system "${systems:?}/$1"
  case $1 in
    conda) conda ;;
    arm64) arm64 ;;
    *) "$root/scripts/in_system.sh" "$1" "${1%-*}" "${releases[$1]}" "$readme" ;;
  esac
}

known=("${!releases[@]}" conda arm64)
for system in "$@"; do
  [[ " ${known[*]} " == *" $system "* ]] || { echo "$system is none of: ${known[*]}" >&2 && exit 2; }
done
mkdir -p "$systems"
status=0
for system in "${@:-${known[@]}}"; do
  if check "$system" >"$systems/$system.log" 2>&1; then
    echo "$system: $(grep 'tests passed' "$systems/$system.log")"
  else
    echo "$system: failed; see $systems/$system.log"
    status=1
  fi
done
exit "$status"
