#include <map>

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"

// ESRF's data format: for each frame a header "{ key = value ; ... }" and a line end, and then the pixels.

namespace twinvox {
namespace {

class EdfHeader {
 public:
  EdfHeader(const Path& path, const File& file, int64_t start) : name_(path) {
    constexpr int64_t usual = 4096, longest = mebibyte;
    std::string text;
    size_t close = std::string::npos;
    for (const int64_t most : {usual, longest}) {
      text.resize(std::min(most, file.size() - start));
      file.read(start, std::as_writable_bytes(std::span(text)));
      close = std::min(text.find("}\n"), text.find("}\r\n"));
      if (close != std::string::npos) break;
    }
    if (close == std::string::npos || !trimmed(text).starts_with('{')) {
      throw InputError("{} has no whole EDF header at byte {}, so it is truncated or damaged; copy or export it again",
                       name_, start);
    }
    end_ = start + static_cast<int64_t>(text.find('\n', close)) + 1;
    text.resize(close);
    for (const std::string_view entry : words(text, "{;\r\n")) {
      const size_t sign = entry.find('=');
      if (sign == std::string_view::npos) continue;
      const std::string key = lower_case(trimmed(entry.substr(0, sign))),
                        value = lower_case(trimmed(entry.substr(sign + 1)));
      if (const auto [known, is_new] = fields_.emplace(key, value); known->second != value)
        known->second += " and " + value;
    }
  }

  int64_t end() const { return end_; }
  std::string operator[](const std::string& key) const {
    const auto found = fields_.find(lower_case(key));
    return found == fields_.end() ? "" : found->second;
  }

  int64_t count(const std::string& key, std::optional<int64_t> fallback = std::nullopt) const {
    if (fallback && (*this)[key].empty()) return *fallback;
    const double value = parse_number((*this)[key]).value_or(0);
    if (value >= 1 && value < 0x1p53 && value == std::floor(value)) return std::llround(value);
    throw refusal(key, "a whole number above 0");
  }

  InputError refusal(const std::string& key, const char* wanted) const {
    return InputError("{}: {} is '{}', and must be {}; export it again", name_, key, excerpt((*this)[key]), wanted);
  }

 private:
  std::string name_;
  std::map<std::string, std::string> fields_;
  int64_t end_ = 0;
};

StoredImage edf_frame(const Path& path, const EdfHeader& header) {
  using enum PixelType;
  static const std::map<std::string, PixelType> types{
      {"unsignedbyte", uint8},     {"signedbyte", int8},     {"unsignedshort", uint16}, {"signedshort", int16},
      {"unsignedinteger", uint32}, {"signedinteger", int32}, {"unsignedlong", uint32},  {"signedlong", int32},
      {"unsigned64", uint64},      {"signed64", int64},      {"float", float32},        {"floatvalue", float32},
      {"double", float64},         {"doublevalue", float64}};
  if (!types.contains(header["DataType"])) throw header.refusal("DataType", "one such as UnsignedShort or FloatValue");
  const std::string order = header["ByteOrder"], compression = header["Compression"];
  if (order != "lowbytefirst" && order != "highbytefirst")
    throw header.refusal("ByteOrder", "LowByteFirst or HighByteFirst");
  if (!compression.empty() && !compression.starts_with("no")) throw header.refusal("Compression", "None");
  StoredImage image{.type = types.at(header["DataType"]), .byte_swapped = order == "highbytefirst", .sized_axes = 0};
  image.grid.size = {header.count("Dim_1"), header.count("Dim_2"), header.count("Dim_3", 1)};
  check_grid(image.grid, path.string());
  return image;
}

}  // namespace

StoredImage inspect_edf(const Path& path) {
  const File file = File::open_to_read(path);
  StoredImage image;
  for (int64_t start = 0; start < file.size();) {
    const EdfHeader header(path, file, start);
    const StoredImage frame = edf_frame(path, header);
    if (start == 0) image = frame;
    if (frame.grid.size != image.grid.size || frame.type != image.type || frame.byte_swapped != image.byte_swapped)
      throw InputError("the frames of {} differ in size or type; save them as separate files", path.string());
    const int64_t bytes = frame.planes() * frame.plane_bytes();
    if (header.count("Size", bytes) != bytes) throw header.refusal("Size", "that of the pixels of Dim_1 and Dim_2");
    start = header.end() + bytes;
    if (start > file.size() || std::ssize(image.offsets) + frame.planes() > max_axis_samples) {
      throw InputError("{} is truncated or too long: it has {} bytes, and its frames need {}. Copy or export it again",
                       path.string(), file.size(), start);
    }
    for (int64_t plane = 0; plane < frame.planes(); ++plane)
      image.offsets.push_back(header.end() + plane * frame.plane_bytes());
  }
  image.grid.size[2] = std::ssize(image.offsets);
  return image;
}

}  // namespace twinvox
