#include "io/scanner/scanner_images.h"

#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr int64_t max_scanner_side = 16384;

[[noreturn]] void reject_scanner_file(const Path& path, std::string_view cause) {
  throw InputError("{} is damaged: {}. Copy or export it again", path.string(), cause);
}

/// Reads little-endian fields in turn.
class FieldCursor {
 public:
  explicit FieldCursor(const Path& path) : path_(path), file_(File::open_to_read(path)), size_(file_.size()) {}

  template <typename Value>
  Value next() {
    Value value{};
    text(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }
  template <typename Value>
  Value at(int64_t offset) {
    position_ = offset;
    return next<Value>();
  }
  /// Valid until the next field is read.
  std::string_view text(int64_t bytes) {
    const int64_t start = skip(bytes);
    if (start < loaded_from_ || position_ > loaded_from_ + std::ssize(loaded_)) {
      loaded_.resize(std::clamp<int64_t>(8192, bytes, size_ - start));
      file_.read(loaded_from_ = start, std::as_writable_bytes(std::span(loaded_)));
    }
    return std::string_view(loaded_).substr(start - loaded_from_, bytes);
  }
  /// Returns where the skipped bytes start.
  int64_t skip(int64_t bytes) {
    if (bytes < 0 || bytes > size_ - position_) reject_scanner_file(path_, "it ends before its contents do");
    return std::exchange(position_, position_ + bytes);
  }

 private:
  Path path_;
  File file_;
  int64_t size_, position_ = 0, loaded_from_ = 0;
  std::string loaded_;
};

Grid panel_grid(const Path& path, int64_t width, int64_t height, double pitch_u, double pitch_v) {
  if (std::min(width, height) < 2 || std::max(width, height) > max_scanner_side)
    reject_scanner_file(path, fmt::format("it claims {} x {} pixels", width, height));
  if (!(pitch_u > 0 && pitch_v > 0 && std::isfinite(pitch_u + pitch_v)))
    reject_scanner_file(path, "it states no usable pixel size");
  return centred_grid({width, height, 1}, {pitch_u, pitch_v, 1});
}

/// Varian's compression: each pixel is predicted from three neighbours, and two bits give its residual's length.
std::function<void(const ByteSink&)> varian_decoder(const Path& path, const Size3& size, int64_t codes, int64_t data,
                                                    int64_t most_data_bytes) {
  return [=](const ByteSink& sink) {
    const int64_t width = size[0], count = width * size[1];
    const std::string bytes = File::open_to_read(path).read_start(data + std::min(most_data_bytes, 4 * count));
    if (std::ssize(bytes) < data + count || codes + divide_up(count - width - 1, 4) > data)
      reject_scanner_file(path, "it ends before its pixels do");
    std::vector<uint32_t> pixels(count);
    int64_t next = data;
    const auto take = [&](auto value) {
      if (next + int64_t{sizeof(value)} > std::ssize(bytes)) reject_scanner_file(path, "it ends before its pixels do");
      std::memcpy(&value, &bytes[next], sizeof(value));
      next += sizeof(value);
      return static_cast<uint32_t>(value);
    };
    for (int64_t at = 0; at <= width; ++at) pixels[at] = take(int32_t{});
    for (int64_t at = width + 1; at < count; ++at) {
      const int64_t index = at - width - 1;
      const int code = static_cast<unsigned char>(bytes[codes + index / 4]) >> (index % 4 * 2) & 3;
      if (code == 3) reject_scanner_file(path, "its compression table holds an unknown code");
      const uint32_t residual = code == 0 ? take(int8_t{}) : code == 1 ? take(int16_t{}) : take(int32_t{});
      pixels[at] = residual + pixels[at - 1] + pixels[at - width] - pixels[at - width - 1];
    }
    sink(std::as_bytes(std::span(pixels)));
  };
}

StoredImage inspect_hnd(const Path& path) {
  FieldCursor file(path);
  const int64_t width = file.at<uint32_t>(120), height = file.at<uint32_t>(124), header = 1024;
  const auto pitch_u = file.at<double>(352), pitch_v = file.at<double>(360);
  StoredImage image{.grid = panel_grid(path, width, height, pitch_u, pitch_v), .type = PixelType::uint32};
  image.decode = varian_decoder(path, image.grid.size, header, header + (height - 1) * width / 4, 4 * width * height);
  return image;
}

StoredImage inspect_his(const Path& path) {
  FieldCursor file(path);
  if (file.next<uint32_t>() != 0x00447000) reject_scanner_file(path, "it does not start as an Elekta image does");
  const auto field = [&](int64_t offset) { return int64_t{file.at<uint16_t>(offset)}; };
  const int64_t width = field(18) - field(14) + 1, height = field(16) - field(12) + 1;
  constexpr double panel = 409.6;
  StoredImage image{
      .grid = panel_grid(path, width, height, panel / static_cast<double>(width), panel / static_cast<double>(height)),
      .type = PixelType::uint16,
      .offsets = {68 + field(10)}};
  image.grid.size[2] = std::max<int64_t>(1, field(20));
  return image;
}

struct XimFile {
  explicit XimFile(const Path& path, bool with_properties = true) : properties{path} {
    FieldCursor file(path);
    // Machines write a zero byte before the name; some converters do not.
    if (file.text(8).find("VMS.XI") > 1) reject_scanner_file(path, "it does not start as a Varian image does");
    width = file.at<int32_t>(12);
    height = file.next<int32_t>();
    if (width == 0 || height == 0) return;
    pixel_bytes = file.at<int32_t>(24);
    compressed = file.next<int32_t>() != 0;
    if (compressed) codes = file.skip(file.next<int32_t>());
    data_bytes = file.next<int32_t>();
    data = file.skip(data_bytes);
    if (!with_properties) return;
    if (compressed) file.skip(4);
    file.skip(4 * int64_t{file.next<int32_t>()});
    for (auto left = file.next<int32_t>(); left > 0; --left) {
      const std::string name(file.text(file.next<int32_t>()));
      const auto type = file.next<int32_t>();
      if (type != 0 && type != 1) {
        file.skip(file.next<int32_t>());
        continue;
      }
      // The largest float stands for an undefined value.
      const double value = type == 0 ? file.next<int32_t>() : file.next<double>();
      if (std::abs(value) < 1e38) properties.numbers[name] = value;
    }
  }

  int64_t width = 0, height = 0, pixel_bytes = 0, codes = 0, data = 0, data_bytes = 0;
  bool compressed = false;
  XimProperties properties;
};

StoredImage inspect_xim(const Path& path) {
  const XimFile file(path);
  StoredImage image{.grid = panel_grid(path, file.width, file.height, 10 * file.properties.required("PixelWidth"),
                                       10 * file.properties.required("PixelHeight")),
                    .type = PixelType::uint32};
  if (file.compressed) {
    image.decode = varian_decoder(path, image.grid.size, file.codes, file.data, file.data_bytes);
    return image;
  }
  if (file.pixel_bytes != 2 && file.pixel_bytes != 4)
    reject_scanner_file(path, fmt::format("it claims {} bytes a pixel", file.pixel_bytes));
  if (file.data_bytes < file.width * file.height * file.pixel_bytes)
    reject_scanner_file(path, "it holds fewer pixels than it claims");
  if (file.pixel_bytes == 2) image.type = PixelType::uint16;
  image.offsets = {file.data};
  return image;
}

}  // namespace

Scanner scanner_of(const Path& image) {
  const std::string ending = lower_case(image.extension().string());
  if (ending == ".hnd") return Scanner::varian_obi;
  if (ending == ".xim") return Scanner::varian_xim;
  return ending == ".his" ? Scanner::elekta : Scanner::none;
}

StoredImage inspect_scanner_image(const Path& path) {
  const Scanner scanner = scanner_of(path);
  if (scanner == Scanner::elekta) return inspect_his(path);
  return scanner == Scanner::varian_obi ? inspect_hnd(path) : inspect_xim(path);
}

bool is_empty_frame(const Path& path) {
  return scanner_of(path) == Scanner::varian_xim && XimFile(path, false).data_bytes == 0;
}

double hnd_gantry_angle(const Path& path) {
  const auto angle = FieldCursor(path).at<double>(432);
  if (!std::isfinite(angle)) reject_scanner_file(path, "its angle is no number");
  return angle;
}

double XimProperties::required(const std::string& name) const {
  if (!numbers.contains(name)) reject_scanner_file(path, "it lacks the property " + name);
  return numbers.at(name);
}

XimProperties xim_properties(const Path& path) { return XimFile(path).properties; }

}  // namespace twinvox
