#!/usr/bin/env bash
# Reconstructs each FOLDER/projections.mha with its geometry.xml on Slurm, as four slabs and a job that joins them.
# Run it again to submit only what is missing.
# Usage: slurm.sh 'SBATCH OPTIONS' FOLDER...    as in: slurm.sh '--partition=gpu --gpus=1 --time=30' scans/*
set -eu
options=$1
shift
printf '"%s"\n' scan "${@//\"/\"\"}" >scans.csv
twinvox batch scans.csv --slurm --sbatch "$options" --split 4 --html scans.html -- \
  fdk -p '{scan}' -r '^projections\.mha$' -g '{scan}/geometry.xml' --size 256 --spacing 1 -o '{scan}/volume.mha'
