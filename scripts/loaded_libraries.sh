#!/usr/bin/env bash
# Prints the paths of the libraries that some binaries load, and that a release therefore holds.
# Usage: scripts/loaded_libraries.sh [BINARY...]
set -euo pipefail
(($# > 0)) || exit 0

# The C and C++ runtimes must be the machine's own, which its NVIDIA driver is linked with.
ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda)\.so/ { print $3 }' |
  sort -u
