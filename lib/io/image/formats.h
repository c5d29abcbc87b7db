#pragma once

#include <map>

#include "io/image/stored_image.h"

// The readers behind inspect_image, one for each library, the writers behind ImageWriter, and what they share.

namespace twinvox {

StoredImage inspect_metaimage(const Path& path);
StoredImage inspect_nrrd(const Path& path);
StoredImage inspect_png(const Path& path);
StoredImage inspect_dicom(const Path& path);
StoredImage inspect_nifti(const Path& path);
StoredImage inspect_tiff(const Path& path);

/// Headers are made apart from the pixels so that any process can write any part of an image, in any order.
std::string nifti_header(const Grid& grid, const Storage& storage);

/// Copies a file of bare float32 pixels into a multi-page TIFF.
void write_tiff(const Path& path, const Grid& grid, const File& pixels);

/// Makes a call that reads a file, and throws an InputError if it aborts. GDCM and ITK's PNG reader do so on damaged
/// input. Whatever the call held is leaked.
void read_guarded(const Path& path, const std::function<void()>& call);

/// The millimetres in the unit that an image's header names for an axis; nothing if it names none. One that is unknown
/// makes the image no volume, though it may still be a stack of views.
std::optional<double> millimetres_in(std::string_view unit, int axis, StoredImage& image);

// What MetaImage and NRRD headers share. Their libraries read pixels on one thread and all at once, so where these lie
// plainly in the file, or as one compressed stream, they are located here and streamed instead.

/// The fields of a text header, by their lower-case names.
class HeaderFields {
 public:
  /// It ends with the field `last_name` or, if that is empty, with an empty line.
  HeaderFields(const Path& path, char separator, std::string_view last_name);

  bool has(const std::string& name) const { return fields_.contains(name); }
  std::string operator[](const std::string& name) const { return has(name) ? fields_.at(name) : ""; }
  int64_t count(const std::string& name) const;
  /// Where the header ends in its file.
  int64_t end() const { return end_; }

 private:
  bool parse(std::string_view text, char separator, std::string_view last_name);

  std::map<std::string, std::string> fields_;
  int64_t end_ = 0;
};

bool names_several_files(const std::string& data_name);

/// A `skip` of −1 means that the pixels are the last bytes of the file.
void locate_plain(StoredImage& image, int64_t start, int64_t skip);

}  // namespace twinvox
