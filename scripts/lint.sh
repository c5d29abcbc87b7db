#!/usr/bin/env bash
# Checks the format and lints every file. Needs a configured build.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}
cd "$root"

scripts/tools.sh
# From version 22 clang-tidy skips system headers, which halves its time.
scripts/packages.sh git clang-format-19 clang-tidy-22 shellcheck
tracked() { git ls-files --cached --others --exclude-standard -- "$@"; }

tracked '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format-19 --dry-run --Werror
tracked '*.sh' .ci/run | xargs shellcheck
scripts/check_includes.py

tracked '*.py' | xargs "$build/venv/bin/ruff" check
# Tests need no annotations. What uses the package is checked by tests/python, once its module and that one's stub are built.
tracked '*.py' | awk '!/^(tests|lib\/python\/(twinvox|examples))\// || (/^tests\/bench\// && !/package/)' |
  xargs "$build/venv/bin/mypy"

# These are the build's own units, which between them include every source file.
# At a low priority they fill the time that a build or the tests leave on a core.
{ sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' "$build/compile_commands.json" && tracked 'lib/api/examples/*.cpp'; } |
  sort -u | grep -v /nanobind | nice -n 19 xargs -d '\n' -P "$(nproc)" -n 1 scripts/tidy.sh
echo "Lint is clean."
