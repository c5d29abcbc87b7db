#include "io/image/formats.h"

#include <csetjmp>
#include <csignal>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

thread_local sigjmp_buf* way_out = nullptr;

// If this returns, abort() ends the process as usual.
void leave_guarded_call(int /*signal*/) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
}

struct Guard {
  Guard() { way_out = &jump; }
  ~Guard() { way_out = nullptr; }
  sigjmp_buf jump{};
};

}  // namespace

void read_guarded(const Path& path, const std::function<void()>& call) {
  std::signal(SIGABRT, leave_guarded_call);
  Guard guard;
  if (sigsetjmp(guard.jump, 1) != 0)
    throw InputError("{} is damaged or truncated; copy or export it again", path.string());
  call();
}

std::optional<double> millimetres_in(std::string_view unit, int axis, StoredImage& image) {
  std::string name = lower_case(trimmed(unit));
  // The micro sign as UTF-8, as Greek, as Latin-1 and as ImageJ escapes it.
  for (const std::string_view micro : {"\xC2\xB5", "\xCE\xBC", "\xB5", "\\u00b5", "\\u03bc"}) {
    if (name.starts_with(micro)) name.replace(0, micro.size(), "u");
  }
  if (name.size() > 3 && name.ends_with('s')) name.pop_back();
  if (name.ends_with("metre")) name.replace(name.size() - 2, 2, "er");
  if (name.empty() || name == "?" || name == "pixel" || name == "px" || name == "voxel") return std::nullopt;
  static const std::map<std::string, double> units{
      {"m", 1e3},          {"meter", 1e3},     {"cm", 10},           {"centimeter", 10}, {"mm", 1},
      {"millimeter", 1},   {"um", 1e-3},       {"micrometer", 1e-3}, {"micron", 1e-3},   {"nm", 1e-6},
      {"nanometer", 1e-6}, {"angstrom", 1e-7}, {"in", 25.4},         {"inch", 25.4},     {"inche", 25.4}};
  if (units.contains(name)) return units.at(name);
  image.misplacement = fmt::format("its unit of length '{}' is unknown. Save it in m, cm, mm, um or nm", excerpt(unit));
  if (axis < 2) image.sized_axes = 0;
  return std::nullopt;
}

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
