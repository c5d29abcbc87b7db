#!/usr/bin/env bash
# Runs pytest for CTest, to which 77 means skipped.
python=$TWINVOX_BUILD_DIR/venv/bin/python
if [[ ! -x $python && -z ${TWINVOX_REQUIRE_TOOLS:-} ]]; then
  echo "There is no $python; scripts/tools.sh makes it."
  exit 77
fi
exec "$python" -m pytest -p no:cacheprovider -rs "$@"
