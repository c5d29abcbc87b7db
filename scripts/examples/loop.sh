#!/usr/bin/env bash
# Reconstructs each FOLDER/projections.mha with its geometry.xml, one after another.
# Usage: loop.sh FOLDER...
set -u
status=0
for scan in "$@"; do
  # An output that exists is whole.
  [[ $scan/volume.mha -nt $scan/projections.mha && $scan/volume.mha -nt $scan/geometry.xml ]] && continue
  twinvox fdk -p "$scan" -r '^projections\.mha$' -g "$scan/geometry.xml" --size 256 --spacing 1 \
    -o "$scan/volume.mha" --html "$scan/volume.html" --resume 2>"$scan/fdk.log" && continue
  echo "$scan failed: $(tail -n 1 "$scan/fdk.log")" >&2
  status=1
done
exit "$status"
