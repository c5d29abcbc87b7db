#!/usr/bin/env bash
# Reconstructs each FOLDER/projections.mha with its geometry.xml on Slurm, as four slabs and a job that joins them.
# It lists them in slurm-scans.csv. Run it again to submit only what is missing.
# Usage: slurm.sh 'SBATCH OPTIONS' FOLDER...    as in: slurm.sh '--partition=gpu --gpus=1 --time=30' scans/*
set -eu
options=$1
shift
printf '"%s"\n' scan "${@//\"/\"\"}" >slurm-scans.csv
twinvox batch slurm-scans.csv --slurm --sbatch "$options" --split 4 --html slurm-scans.html -- \
  fdk -p '{scan}' -r '^projections\.mha$' -g '{scan}/geometry.xml' --size 256 --spacing 1 -o '{scan}/volume.mha'
