#!/usr/bin/env bash
# Makes a wheel that holds the package, the CUDA plug-in, the program and all their libraries, in build/dist.
# From Python 3.12 on it serves every later one; $PYTHON names another than python3. Arguments go to CMake.
# The plug-ins in the folder $TWINVOX_WHEEL_PLUGINS are added.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}
work=$build/wheel

xargs "$root/scripts/packages.sh" python3-venv python3-dev <"$root/scripts/packages.txt"
[[ -x $work/venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$work/venv"
export PATH=$work/venv/bin:$PATH
pip install --quiet --disable-pip-version-check build wheel auditwheel patchelf
# The build's own environment stays, and so a second run compiles only what has changed.
python -c 'import build, sys; print(*build.ProjectBuilder(sys.argv[1]).build_system_requires, sep="\n")' "$root" |
  pip install --quiet --disable-pip-version-check -r /dev/stdin

rm -rf "$work/plain"
CMAKE_ARGS="$*" python -m build --wheel --no-isolation -Cbuild-dir="$work/build" --outdir "$work/plain" "$root"

wheel unpack --dest "$work/plain" "$work"/plain/*.whl
rm "$work"/plain/*.whl
unpacked=$(echo "$work"/plain/*)
if [[ -n ${TWINVOX_WHEEL_PLUGINS:-} ]]; then
  install --strip -t "$unpacked/twinvox/lib/twinvox" "$TWINVOX_WHEEL_PLUGINS"/libtwinvox-cuda*.so
fi
licences=$(echo "$unpacked"/*.dist-info)/licenses/third-party
"$root/scripts/licences.sh" "$licences" "$unpacked"/twinvox/{bin/twinvox,lib/libtwinvox.so*,lib/twinvox/*.so}
install -D -m 644 "$work"/venv/lib/*/site-packages/nanobind-*/licenses/LICENSE "$licences/nanobind.txt"
cp "$root/docs/licences.md" "$licences/README.md"
wheel pack --dest-dir "$work/plain" "$unpacked"
# auditwheel expects every system to have GLib, which a small container lacks.
sed -i -E 's/"lib(glib|gobject)-2\.0\.so\.0", //g' "$work"/venv/lib/*/site-packages/auditwheel/policy/manylinux-policy.json
auditwheel repair --wheel-dir "$build/dist" "$work"/plain/*.whl
