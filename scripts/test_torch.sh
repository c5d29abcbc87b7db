#!/usr/bin/env bash
# Runs the tests of the Python package that need PyTorch or JAX, which take too long to install for scripts/test.sh.
# With CuPy installed in the same environment, build/venv, it tests that too. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export TWINVOX_BUILD_DIR=${TWINVOX_BUILD_DIR:-$root/build}

"$root/scripts/build.sh" twinvox _core -DTWINVOX_PYTHON=ON
"$root/scripts/python.sh" "$root/tests/requirements.txt"
"$root/scripts/python.sh" "$root/tests/python/framework-requirements.txt"
PYTHONPATH=$TWINVOX_BUILD_DIR/python "$root/tests/pytest.sh" "$root/tests/python/test_frameworks.py" "$@"
