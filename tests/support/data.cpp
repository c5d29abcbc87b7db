#include "tests/support/data.h"

#include <fstream>
#include <numeric>
#include <random>

#include "core/error.h"
#include "core/text.h"
#include "io/image/image_stack.h"
#include "io/image/image_writer.h"

namespace twinvox::test {

namespace fs = std::filesystem;

double dot_product(std::span<const float> one, std::span<const float> other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0, std::plus(), std::multiplies<double>());
}

std::vector<float> noise(int64_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random()) / 0x1p31F;
  return values;
}

Folder::Folder(const Path& parent) {
  std::string name = parent / "twinvox-test-XXXXXX";
  path_ = mkdtemp(name.data());
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Path Folder::write(const std::string& name, std::string_view content) const {
  fs::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

std::string Folder::read(const std::string& name) const {
  return File::open_to_read(path_ / name).read_start(gibibyte);
}

std::vector<std::string> Folder::names() const {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) found.push_back(entry.path().filename());
  std::ranges::sort(found);
  return found;
}

Image read_image(const Path& path) {
  const Folder scratch;
  ImageStack stack({require_image(path)});
  stack.unpack(scratch / "unpacked");
  Image image{stack.grid(), std::vector<float>(stack.grid().samples())};
  stack.read<float>(0, {0, image.grid.size[1] * image.grid.size[2]}, image.samples);
  return image;
}

void write_image(const Path& path, const Image& image) {
  const ImageWriter writer(path, image.grid);
  const Size3& size = image.grid.size;
  writer.reserve();
  writer.write({Range{0, size[0]}, Range{0, size[1]}, Range{0, size[2]}}, 0, image.samples);
  writer.finish();
}

Path shared_data() {
  const char* folder = std::getenv("TWINVOX_TEST_DATA");
  return fs::absolute(folder == nullptr ? "../shared/data" : folder);
}

std::string input_error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

}  // namespace twinvox::test
