#include "io/transform/structure_set.h"

#include <iconv.h>

#include <bit>

#include "core/error.h"
#include "core/text.h"
#include "io/file/module.h"
#include "io/image/formats.h"
#include "io/itk/dicom_module.h"

namespace twinvox {
namespace {

constexpr int64_t max_structure_set_bytes = gibibyte;

std::string_view text_in(const DicomElements& elements, uint32_t tag) {
  return elements.contains(tag) ? trimmed(elements.at(tag).c_str()) : std::string_view();
}

/// iconv's name for the last of DICOM's character sets that an item names.
std::string encoding_of(const DicomElements& elements) {
  constexpr uint32_t character_set_tag = 0x00080005;
  static const std::map<std::string_view, std::string> known{
      {"100", "ISO-8859-1"},  {"101", "ISO-8859-2"},  {"109", "ISO-8859-3"}, {"110", "ISO-8859-4"},
      {"126", "ISO-8859-7"},  {"127", "ISO-8859-6"},  {"138", "ISO-8859-8"}, {"144", "ISO-8859-5"},
      {"148", "ISO-8859-9"},  {"203", "ISO-8859-15"}, {"13", "SHIFT_JIS"},   {"87", "ISO-2022-JP"},
      {"GB18030", "GB18030"}, {"GBK", "GBK"}};
  const std::vector<std::string_view> parts = words(text_in(elements, character_set_tag), " \\");
  return !parts.empty() && known.contains(parts.back()) ? known.at(parts.back()) : "UTF-8";
}

/// As UTF-8. It ends in a question mark where it stops making sense in its character set.
std::string name_in(const DicomElements& region) {
  constexpr uint32_t name_tag = 0x30060026;
  std::string stored(text_in(region, name_tag)), name(4 * stored.size(), '\0');
  char *in = stored.data(), *out = name.data();
  size_t unread = stored.size(), room = name.size();
  if (iconv_t converter = iconv_open("UTF-8", encoding_of(region).c_str()); std::bit_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
  }
  return name.substr(0, name.size() - room) + (unread > 0 ? "?" : "");
}

registration::Contour contour_in(const DicomElements& elements, const Path& path, const std::string& name) {
  constexpr uint32_t count_tag = 0x30060046, data_tag = 0x30060050;
  const std::vector<double> numbers = dicom_numbers(text_in(elements, data_tag));
  const double stated = parse_number(text_in(elements, count_tag)).value_or(numbers.size() / 3);
  if (numbers.size() != 3 * stated || !std::ranges::all_of(numbers, [](double one) { return std::abs(one) < 1e6; })) {
    throw InputError("{}: a contour of '{}' does not hold three numbers for each of its points; export the file again",
                     path.string(), excerpt(name));
  }
  registration::Contour contour;
  for (size_t at = 0; at < numbers.size(); at += 3) contour.push_back({numbers[at], numbers[at + 1], numbers[at + 2]});
  return contour;
}

}  // namespace

std::optional<StructureSet> read_structure_set(const Path& path) {
  constexpr uint32_t number_tag = 0x30060022, frame_tag = 0x30060024, type_tag = 0x30060042, owner_tag = 0x30060084;
  if (!is_dicom(path)) return std::nullopt;
  std::optional<DicomStructures> stored;
  const bool is_too_large = File::open_to_read(path).size() > max_structure_set_bytes;
  read_guarded(path, [&] { stored = load_module<DicomModule>("dicom").read_structures(path.string(), !is_too_large); });
  if (!stored) return std::nullopt;
  if (is_too_large)
    throw InputError("{} is over 1 GiB, the limit for a structure set; export fewer structures", path.string());
  if (stored->regions.empty())
    throw InputError("{} is truncated, or holds no structures; copy or export it again", path.string());

  StructureSet set{.frame_of_reference = std::string(text_in(stored->regions.front(), frame_tag))};
  const auto number_in = [&](const DicomElements& elements, uint32_t tag) {
    const double number = parse_number(text_in(elements, tag)).value_or(NAN);
    if (!(std::abs(number) < 1e10))
      throw InputError("{} has a structure without a number; export it again", path.string());
    return std::llround(number);
  };
  for (const DicomElements& region : stored->regions) {
    if (std::ranges::count(set.numbers, number_in(region, number_tag)) > 0)
      throw InputError("{} has two structures of the number {}; export it again", path.string(),
                       number_in(region, number_tag));
    set.numbers.push_back(number_in(region, number_tag));
    set.structures.push_back({name_in(region)});
    if (text_in(region, frame_tag) != set.frame_of_reference) {
      throw InputError("the structures of {} lie in several frames of reference; export those of one image",
                       path.string());
    }
  }
  for (const DicomElements& contour : stored->contours) {
    const auto owner = std::ranges::find(set.numbers, number_in(contour, owner_tag));
    if (owner == set.numbers.end())
      throw InputError("{} has contours of a structure that it does not list; export it again", path.string());
    if (!text_in(contour, type_tag).starts_with("CLOSED")) continue;
    registration::Structure& structure = set.structures[owner - set.numbers.begin()];
    if (registration::Contour points = contour_in(contour, path, structure.name); points.size() >= 3)
      structure.contours.push_back(std::move(points));
  }
  return set;
}

}  // namespace twinvox
