#!/usr/bin/env bash
# Installs the Python package into a new environment outside the checkout, and runs the README's examples there.
# Usage: scripts/test_install.sh WHEEL    or    scripts/test_install.sh git+file://$PWD
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source=${1:?name a wheel or a git URL}
[[ $source == git+* ]] || source=$(realpath "$source")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"${PYTHON:-python3}" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "$source"
if [[ $source == *.whl ]]; then
  # Python itself uses zlib and Expat. Any other library of this system may be missing on the next.
  mapfile -t binaries < <(find "$folder"/venv/lib/*/site-packages/twinvox -name '*.so*' -o -path '*/bin/twinvox')
  if "$root/scripts/loaded_libraries.sh" "${binaries[@]}" | grep -v -e "^$folder/" -e '/libz\.so' -e '/libexpat\.so'; then
    echo "The wheel needs these libraries of the system." >&2
    exit 1
  fi
fi
# shellcheck disable=SC2016  # The backticks are Markdown's.
example() { awk -v fence='```'"$1" '/^## First example/ { on = 1 } on && $0 == fence { copy = 1; next } copy && /^```/ { exit } copy' "$root/README.md"; }
example python | venv/bin/python -W error -
example sh | PATH=$folder/venv/bin:/usr/bin:/bin bash -e
eval "$(venv/bin/twinvox env)"
rtkfdk --version
