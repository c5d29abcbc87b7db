#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/grid.h"
#include "io/file/file.h"

namespace twinvox::test {

/// Seeded white noise from 0 to 1: the hardest input for interpolation.
std::vector<float> noise(int64_t count, unsigned seed = 1);

double dot_product(std::span<const float> one, std::span<const float> other);

template <typename Expected>
double relative_l2(const std::vector<float>& found, const std::vector<Expected>& expected) {
  double error = 0, size = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    const double difference = double{found.at(at)} - expected[at];
    error += difference * difference;
    size += double{expected[at]} * expected[at];
  }
  return found.size() == expected.size() ? std::sqrt(error / size) : NAN;
}

/// A folder that lasts as long as this object.
class Folder {
 public:
  explicit Folder(const Path& parent = std::filesystem::temp_directory_path());
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const Path& path() const { return path_; }
  Path operator/(const std::string& name) const { return path_ / name; }
  Path write(const std::string& name, std::string_view content) const;
  std::string read(const std::string& name) const;
  /// Sorted, with hidden ones.
  std::vector<std::string> names() const;

 private:
  Path path_;
};

struct Image {
  Grid grid;
  std::vector<float> samples;
};

Image read_image(const Path& path);
void write_image(const Path& path, const Image& image);

/// The folder of measured scans and peers' results, which may be absent.
Path shared_data();

/// The message of the InputError that `action` throws, or nothing.
std::string input_error_of(const std::function<void()>& action);

}  // namespace twinvox::test

#define TWINVOX_NEEDS_SHARED_DATA() \
  if (!std::filesystem::exists(twinvox::test::shared_data())) GTEST_SKIP() << "no data in TWINVOX_TEST_DATA"
