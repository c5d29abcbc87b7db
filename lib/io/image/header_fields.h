#pragma once

#include <map>

#include "io/image/stored_image.h"

namespace twinvox {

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
