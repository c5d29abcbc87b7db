#pragma once

#include <cstring>
#include <vector>

#include "io/file/file.h"

// Plain values and vectors of them, between a line that names the format and a checksum.

namespace twinvox {

class SealedWriter {
 public:
  explicit SealedWriter(std::string_view signature) : bytes_(signature) {}

  template <typename Plain>
  void operator()(const Plain& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  template <typename Plain>
  void operator()(const std::vector<Plain>& values) {
    (*this)(values.size());
    if (!values.empty()) bytes_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Plain));
  }
  void save(const Path& path);

 private:
  std::string bytes_;
};

class SealedReader {
 public:
  SealedReader(const Path& path, std::string_view signature);

  /// Whether the file is there, of this format and undamaged. Only then may it be read, and it is trusted.
  bool is_whole() const { return next_ > 0; }

  template <typename Plain>
  void operator()(Plain& value) {
    std::memcpy(&value, &bytes_[next_], sizeof(value));
    next_ += sizeof(value);
  }
  template <typename Plain>
  void operator()(std::vector<Plain>& values) {
    size_t count = 0;
    (*this)(count);
    values.resize(count);
    for (Plain& value : values) (*this)(value);
  }

 private:
  std::string bytes_;
  size_t next_ = 0;
};

}  // namespace twinvox
