#!/usr/bin/env bash
# Copies into a folder the licences of the system's libraries that some binaries load, and of those that twinvox compiles in.
# Usage: scripts/licences.sh FOLDER [BINARY...]
set -euo pipefail
folder=${1:?name a folder}
shift
if ! command -v dpkg-query >/dev/null; then
  echo "Without dpkg the libraries' licences are not collected. Add them to $folder before you pass it on." >&2
  exit 0
fi

rm -rf "$folder"
mkdir -p "$folder"
# Debian's notices refer to these for the full texts.
cp -rL /usr/share/common-licenses "$folder"
{
  # A library's folder may have two names, such as /lib and /usr/lib.
  "$(dirname "$0")/loaded_libraries.sh" "$@" | sed -nE 's|^(/usr)?/lib.*/|*/|p' |
    xargs -r dpkg-query --search | sed '/^diversion/d; s/:.*//'
  printf '%s\n' libeigen3-dev nlohmann-json3-dev libhwy-dev libfmt-dev libgtest-dev librapidcheck-dev
} | sort -u | while read -r package; do cp -L "/usr/share/doc/$package/copyright" "$folder/$package.txt"; done

# The plug-ins hold CUDA's runtime and code from its headers. These are the files' names in NVIDIA's installer and wheels.
if nvcc=$(command -v nvcc); then
  toolkit=$(dirname "$(realpath "$nvcc")")/..
  find "$toolkit" -maxdepth 4 \( -name EULA.txt -o -path '*_runtime-*/licenses/*' -o -path '*_cccl-*/licenses/*' \) -type f \
    -exec cat {} + >"$folder/cuda.txt"
fi
