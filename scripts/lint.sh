#!/usr/bin/env bash
# Checks the format and lints every file. Needs a configured build.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}
cd "$root"

scripts/packages.sh git clang-format-19 clang-tidy-19 shellcheck python3-venv
tracked() { git ls-files --cached --others --exclude-standard -- "$@"; }

tracked '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format-19 --dry-run --Werror
tracked '*.sh' .ci/run | xargs shellcheck

if [[ ! -x $build/venv/bin/mypy ]]; then
  python3 -m venv "$build/venv"
  "$build/venv/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0
fi
tracked '*.py' | xargs "$build/venv/bin/ruff" check --line-length 120 --extend-select E,I,B,UP
tracked '*.py' | xargs "$build/venv/bin/mypy" --strict

# These are the build's own units, which between them include every source file.
sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' "$build/compile_commands.json" | sort -u |
  xargs -d '\n' -P "$(nproc)" -n 1 scripts/tidy.sh
echo "Lint is clean."
