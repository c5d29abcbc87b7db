#!/usr/bin/env bash
# Makes the Debian package, the bundle and the wheel in build/dist, each with the plug-ins of CUDA 13 and CUDA 12.
# They need a glibc at least as new as this machine's, so run it on the oldest system that they are to serve.
# The wheel is for the Python that $PYTHON names, or python3; one of 3.12 or later serves every version from 3.12 on.
# Usage: scripts/release.sh NVCC    (the path of CUDA 12's nvcc; CUDA 13's is on the PATH)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}
dist=$build/dist
cd "$root"

for pair in "12 ${1:-}" "13 nvcc"; do
  if [[ $("${pair#* }" --version 2>/dev/null) != *"release ${pair%% *}."* ]]; then
    echo "Usage: $0 NVCC    (the path of CUDA 12's nvcc, with CUDA 13's on the PATH)" >&2
    exit 2
  fi
done
scripts/build.sh
scripts/add_plugin.sh "$1"
plugins=("$build"/lib/twinvox/libtwinvox-cuda{12,13}.so)
ls "${plugins[@]}"
release=$("$build/bin/twinvox" --version)
bundle=${release/ /-}-linux-$(uname -m)

rm -rf "$dist"
mkdir -p "$dist"
# The package loads the system's libraries, so it needs only the licences of what is compiled in.
scripts/licences.sh "$build/share/doc/twinvox/licences"
cpack --config "$build/CPackConfig.cmake" -B "$build/package"
mv "$build"/package/*.deb "$dist"
scripts/bundle.sh "$build/package/$bundle"
tar -C "$build/package" --owner=0 --group=0 -caf "$dist/$bundle.tar.xz" "$bundle"
TWINVOX_WHEEL_PLUGINS=$build/lib/twinvox scripts/wheel.sh -DTWINVOX_CUDA=OFF

cd "$dist"
sums=$(sha256sum -- *)
echo "$sums" >SHA256SUMS
du -h "$dist"/*
