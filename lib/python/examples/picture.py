"""From a scanner's file to a picture of the middle slice.

Usage: picture.py SCAN PICTURE.png    (needs SimpleITK)
"""

import sys

import numpy as np
import SimpleITK as sitk
import twinvox as tv

scan = tv.ct.read_scan(sys.argv[1], rings=2)
geometry = tv.ct.calibrate(scan)
with tv.running(progress=True) as run:
    volume = tv.ct.fdk(scan, geometry, geometry.grid(), hann=1, fov_mask=True)

middle = volume[len(volume) // 2]
low, high = np.percentile(middle, [1, 99.9])
grey = np.clip(255 * (middle - low) / (high - low), 0, 255).astype(np.uint8)
sitk.WriteImage(sitk.GetImageFromArray(grey), sys.argv[2])
print(f"Reconstructed {volume.shape} voxels on {run.reports[-1].device}")
