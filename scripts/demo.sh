#!/usr/bin/env bash
# Builds twinvox, simulates a CT scan and a diffusion series, processes both, and compares each with its truth.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${TWINVOX_BUILD_DIR:-$root/build}

"$root/scripts/build.sh" twinvox
PATH=$build/bin:$PATH
mkdir -p "$build/demo"
cd "$build/demo"

echo
echo "== Cone-beam CT: a Shepp-Logan head, seen by a detector that is displaced by 100 mm"
twinvox geometry --nproj 360 --sid 1000 --sdd 1500 --proj_iso_x 100 -o geometry.xml
twinvox phantom projections -g geometry.xml --size 200,280 --spacing 1.5 -o projections.mha --quiet
twinvox phantom volume --size 256 --spacing 1 -o phantom.mha --quiet
twinvox fdk -p . -r '^projections.mha$' -g geometry.xml --like phantom.mha -o volume.mha \
  --preview slices.png --preview-window 0.95,1.08
echo
echo "Error against the phantom, within the head (most of it lies on the skull's sharp edges):"
twinvox compare phantom.mha volume.mha --mask phantom.mha --tolerance 0.1
echo "Slices: $PWD/slices.png"

echo
echo "== Diffusion MRI: a head that moves, with eddy currents and slices that lose signal"
export FSLOUTPUTTYPE=NIFTI_GZ
twinvox phantom dwi --dropouts 0.02 -o head
twinvox eddy --imain=head/dwi --mask=head/mask --acqp=head/acqp.txt --index=head/index.txt \
  --bvecs=head/dwi.bvec --bvals=head/dwi.bval --repol --out=corrected
echo
echo "Error against the flawless series, within the brain, before:"
twinvox compare head/truth.nii.gz head/dwi.nii.gz --mask head/mask.nii.gz --tolerance 0.5
echo "And after (what is left is mostly the simulated noise):"
twinvox compare head/truth.nii.gz corrected.nii.gz --mask head/mask.nii.gz --tolerance 0.06
