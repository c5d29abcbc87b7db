#!/usr/bin/env bash
# Makes a folder that runs on another x86-64 Linux machine without installing anything there.
# Usage: scripts/bundle.sh [FOLDER]    (default: bundle)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
bundle=$(realpath -m "${1:-$root/bundle}")
build=${TWINVOX_BUILD_DIR:-$root/build}

if [[ -n $(ls -A "$bundle" 2>/dev/null) && ! -e $bundle/.twinvox-bundle ]]; then
  echo "$bundle is not empty and is no bundle; name another folder." >&2
  exit 2
fi
"$root/scripts/build.sh"

rm -rf "$bundle"
mkdir -p "$bundle/tests"
touch "$bundle/.twinvox-bundle"
cp -r "$build"/{bin,lib,share,compat} "$root"/{LICENSE,README.md,CITATION.cff,docs,data} "$bundle"
find "$bundle/lib" -mindepth 1 -maxdepth 1 ! -name 'twinvox*' -exec rm -r {} +
cp -r "$root/tests/bench" "$bundle/tests"
mapfile -t ours < <(find "$bundle/bin" "$bundle/lib" -type f)

"$root/scripts/licences.sh" "$bundle/share/doc/twinvox/licences" "${ours[@]}"
"$root/scripts/loaded_libraries.sh" "${ours[@]}" | xargs cp -L -t "$bundle/lib"

strip --strip-unneeded "${ours[@]}"
while read -r file; do
  patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundle/lib")" "$file"
done < <(find "$bundle/bin" "$bundle/lib" -type f)

echo "Made $bundle ($(du -sh "$bundle" | cut -f1)). Run bin/twinvox, bin/twinvox-tests or tests/bench/ct.py from it."
