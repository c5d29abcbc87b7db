#include "io/image/header_fields.h"

#include "core/text.h"

namespace twinvox {

HeaderFields::HeaderFields(const Path& path, char separator, std::string_view last_name) {
  constexpr int64_t usual_header = 8192, longest_header = 4 * mebibyte;
  const File file = File::open_to_read(path);
  for (const int64_t most : {usual_header, longest_header}) {
    if (parse(file.read_start(most), separator, last_name)) return;
  }
  end_ = file.size();
}

bool HeaderFields::parse(std::string_view text, char separator, std::string_view last_name) {
  for (size_t at = 0; at < text.size(); at = end_) {
    const size_t line_end = std::min(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, line_end - at);
    end_ = static_cast<int64_t>(line_end + 1);
    const size_t split = std::min(line.find(separator), line.size());
    const std::string name = lower_case(trimmed(line.substr(0, split)));
    if (split < line.size()) fields_[name] = trimmed(line.substr(split + 1));
    if (name == last_name && line_end < text.size()) return true;
  }
  return false;
}

int64_t HeaderFields::count(const std::string& name) const {
  const double value = parse_number((*this)[name]).value_or(0);
  return std::abs(value) < 0x1p53 ? static_cast<int64_t>(value) : 0;
}

bool names_several_files(const std::string& data_name) {
  return data_name.starts_with("LIST") || data_name.find('%') != std::string::npos;
}

void locate_plain(StoredImage& image, int64_t start, int64_t skip) {
  image.decode = nullptr;
  const int64_t from_end = File::open_to_read(image.data_file).size() - image.planes() * image.plane_bytes();
  image.offsets = {skip >= 0 ? start + skip : std::max(start, from_end)};
}

}  // namespace twinvox
