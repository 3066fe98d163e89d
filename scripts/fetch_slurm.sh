#!/usr/bin/env bash
# Unpack Debian's SLURM into .venv/slurm for the tests. Nothing is installed, and no service starts.
set -euo pipefail
target="$(cd "$(dirname "$0")/.." && pwd)/.venv/slurm"
[[ -x $target/usr/sbin/slurmctld ]] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial" "$target"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --download-only --reinstall --no-install-recommends \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins
for package in "$work"/archives/*.deb; do
    dpkg --extract "$package" "$target"
done
# Debian adds -wlm to the daemons' names, and under those they ignore the nodes' GPUs.
for program in "$target"/usr/sbin/*-wlm; do
    [[ ! -e $program ]] || mv "$program" "${program%-wlm}"
done
