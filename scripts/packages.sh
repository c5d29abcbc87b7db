#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing, unless TWINVOX_SYSTEM_PACKAGES is 0.
set -euo pipefail

[[ ${TWINVOX_SYSTEM_PACKAGES:-} != 0 ]] || exit 0
if ! command -v apt-get >/dev/null; then
  echo "No apt-get here; use environment.yml, or make sure that you have the equivalents of: $*" >&2
  exit 0
fi
missing=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

# apt-get fails if another is running.
exec 9<"$0"
flock 9
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
for package in "${missing[@]}"; do
  if ! apt-cache show "$package" 2>/dev/null | grep '^Version' >/dev/null; then
    echo "This system has no $package for $(dpkg --print-architecture), so nothing was installed." \
      "docs/install.md has the ways to build without it." >&2
    exit 1
  fi
done
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
