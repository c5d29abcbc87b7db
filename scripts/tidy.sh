#!/usr/bin/env bash
# Runs clang-tidy on one file of compile_commands.json.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

# Debian's ITK has a header that knows only g++, and libstdc++ 12 calls a function that it has itself deprecated.
flags=(-p "$build" --extra-arg={-DITK_COMPILER_DETECTION_H,-DITK_NOEXCEPT=noexcept,-Wno-deprecated-declarations}
  --extra-arg=-Wno-unknown-warning-option "--extra-arg=-I$root/lib/api/include")
# Highway would have each kernel's source read again for every instruction set.
flags+=(--extra-arg=-DHWY_COMPILE_ONLY_STATIC)
if [[ $1 == *.cu ]]; then
  # clang cannot take nvcc's command line, and expects a header that CUDA 13 has dropped.
  toolkit=$(dirname "$(realpath "$(sed -n 's/^CMAKE_CUDA_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")")")/..
  mkdir -p "$build/tidy"
  touch "$build/tidy/texture_fetch_functions.h"
  flags=(-- -x cuda -std=c++20 --cuda-host-only -nocudalib "--cuda-path=$toolkit" -Wno-unknown-cuda-version -Wall -Wextra
    -I"$root" -I"$root/lib" -isystem "$build/tidy" -isystem "$toolkit/include/cccl"
    '-DTWINVOX_VERSION=""' '-DTWINVOX_REAL_PLUGIN=""')
fi
if ! output=$(clang-tidy-22 --quiet "--config-file=$root/.clang-tidy" "$1" "${flags[@]}" 2>&1); then
  echo "$output"
  exit 1
fi
