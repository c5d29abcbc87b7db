#pragma once

#include "io/image/stored_image.h"

// The readers behind inspect_image, one for each library, and what they share.

namespace twinvox {

StoredImage inspect_metaimage(const Path& path);
StoredImage inspect_nrrd(const Path& path);
StoredImage inspect_png(const Path& path);
/// Whether its name or its start says so.
bool is_dicom(const Path& path);
/// Those of an element of decimal text, with NaN for what is no number.
std::vector<double> dicom_numbers(std::string_view text);
StoredImage inspect_dicom(const Path& path);
StoredImage inspect_nifti(const Path& path);
StoredImage inspect_tiff(const Path& path);
StoredImage inspect_edf(const Path& path);
/// One that twinvox wrote.
bool is_hdf5_volume(const Path& path);
StoredImage inspect_hdf5_volume(const Path& path);
/// A folder of slices, or those that a SlicePattern names, as one image.
StoredImage inspect_slices(const Path& path);

/// Makes a call that reads a file, and throws an InputError if it aborts, crashes or computes for more than
/// `most_seconds`, as libraries do on damaged input. Whatever the call held is leaked. Defined in abort_guard.cpp.
void read_guarded(const Path& path, const std::function<void()>& call, int most_seconds = 0);

/// The millimetres in the unit that an image's header names for an axis; nothing if it names none. One that is unknown
/// makes the image no volume, though it may still be a stack of views.
std::optional<double> millimetres_in(std::string_view unit, int axis, StoredImage& image);

}  // namespace twinvox
