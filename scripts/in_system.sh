#!/usr/bin/env bash
# Runs a command on a copy of this checkout, in a fresh release of Debian or Ubuntu. Needs root.
# The machine's CUDA toolkit, its certificates and the tests' real data are lent to it. It is kept in build/systems/NAME,
# where a later call finds it.
# Usage: scripts/in_system.sh NAME debian|ubuntu RELEASE COMMAND
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if (($# != 4)); then
  echo "Usage: $0 NAME debian|ubuntu RELEASE COMMAND" >&2
  exit 2
fi
system=${TWINVOX_BUILD_DIR:-$root/build}/systems/$1
release=$3
command=$4
data=${TWINVOX_TEST_DATA:-$root/../shared/data}

if [[ ! -e $system/usr/sbin/policy-rc.d ]]; then
  "$root/scripts/packages.sh" debootstrap
  # Naming the family's script lets an old debootstrap make a release that it does not know.
  case $2 in
    debian) components=main script=sid ;;
    ubuntu) components=main,universe script=gutsy ;;
  esac
  mkdir -p "$system"
  debootstrap --variant=minbase --components="$components" --include=git,ca-certificates "$release" "$system" \
    "${MIRROR:-}" "$script" >/dev/null
  sed -i "p; s/ $release / $release-updates /" "$system/etc/apt/sources.list"
  # A server that a package installs must not start.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$system/usr/sbin/policy-rc.d"
fi
cp -L /etc/resolv.conf /etc/hosts "$system/etc"
cp -L /etc/ssl/certs/ca-certificates.crt "$system/etc/lent-certificates.crt"
mkdir -p "$system"/{twinvox,usr/local/cuda,shared/data}
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null -T - -c |
  tar -C "$system/twinvox" -x

# The mounts end with the command.
export system command data
# shellcheck disable=SC2016  # The inner shell expands these.
unshare --mount bash -ec '
  mount -t proc proc "$system/proc"
  mount --rbind /dev "$system/dev"
  mount --rbind /sys "$system/sys"
  [[ ! -d /usr/local/cuda ]] || mount --bind -o ro /usr/local/cuda "$system/usr/local/cuda"
  [[ ! -d $data ]] || mount --bind -o ro "$data" "$system/shared/data"
  chroot "$system" env -i HOME=/root LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/cuda/bin \
    {PIP_CERT,SSL_CERT_FILE,MAMBA_SSL_VERIFY}=/etc/lent-certificates.crt CUDAARCHS="${CUDAARCHS:-75-virtual}" \
    bash -ec "cd /twinvox; $command"'
