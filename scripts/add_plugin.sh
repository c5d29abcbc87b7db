#!/usr/bin/env bash
# Builds the CUDA plug-in with another toolkit, and puts it beside the first. Cards before Turing need CUDA 12.
# Usage: scripts/add_plugin.sh NVCC [-DCMAKE_OPTION=VALUE...]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

if ! nvcc=$(command -v "${1:-}"); then
  echo "Usage: $0 NVCC    (the path of the other toolkit's nvcc)" >&2
  exit 2
fi
shift
# CUDA 12's headers clash with those of glibc from 2.41 on. conda's toolkit brings older ones.
sysroot=$(dirname "$(realpath -s "$nvcc")")/../$(uname -m)-conda-linux-gnu/sysroot
[[ ! -d $sysroot ]] || set -- "-DCMAKE_CUDA_FLAGS=-Xcompiler=-isysroot,$sysroot" "$@"
other=$build/plugin-cuda$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
TWINVOX_BUILD_DIR=$other "$root/scripts/build.sh" -DTWINVOX_PLUGIN_ONLY=ON -DCMAKE_CUDA_COMPILER="$(realpath -s "$nvcc")" \
  -DCMAKE_CUDA_HOST_COMPILER="$(command -v "${CXX:-g++}")" "$@"
mkdir -p "$build/lib/twinvox"
cp -v "$other"/lib/twinvox/libtwinvox-cuda*.so "$build/lib/twinvox"
