#include "io/image/dicom_output.h"

#include <fmt/chrono.h>

#include <random>

#include "core/error.h"
#include "core/text.h"
#include "io/file/module.h"
#include "io/image/formats.h"

// The modules of a CT image, from DICOM PS3.3, A.3.

namespace twinvox {
namespace {

constexpr uint32_t patient_id_tag = 0x00100020, study_uid_tag = 0x0020000D, comments_tag = 0x00204000;

/// Of the patient and the study, with the character set of their texts.
constexpr std::array<uint32_t, 13> inherited_tags{0x00080005, 0x00080020,     0x00080030,   0x00080050, 0x00080090,
                                                  0x00081030, 0x00100010,     0x00100021,   0x00100030, 0x00100040,
                                                  0x00200010, patient_id_tag, study_uid_tag};

/// A UUID of version 4. Its highest bit is set, so that all have as many digits.
std::array<uint64_t, 2> random_uuid() {
  std::random_device device;
  std::uniform_int_distribution<uint64_t> bits;
  return {(bits(device) & ~0xF000ULL) | 0x8000'0000'0000'4000ULL, bits(device) >> 3 | 0x8000'0000'0000'0000ULL};
}

std::string uid_of(const std::array<uint64_t, 2>& uuid) {
  return fmt::format("2.25.{}", __uint128_t{uuid[0]} << 64 | uuid[1]);
}

/// None is longer than the 16 characters that DICOM allows.
std::string decimals(std::initializer_list<double> numbers) {
  std::string text;
  for (const double number : numbers)
    text += fmt::format("{}{:.10g}", text.empty() ? "" : "\\", std::abs(number) < 1e-99 ? 0 : number);
  return text;
}

std::string unsigned_short(int64_t value) { return {static_cast<char>(value), static_cast<char>(value >> 8)}; }

int64_t padded_bytes(const DicomElements& elements) {
  int64_t bytes = 0;
  for (const auto& [tag, value] : elements) bytes += round_up(std::ssize(value), 2);
  return bytes;
}

void check_dicom_grid(const Grid& slice) {
  const double cosine = dot(slice.step(0), slice.step(1)) / (norm(slice.step(0)) * norm(slice.step(1)));
  if (std::abs(cosine) > 1e-4)
    throw InputError("DICOM needs rows and columns at right angles; give another --direction, or write .nii or .mha");
  if (std::max(slice.size[0], slice.size[1]) > UINT16_MAX || slice.samples() > INT32_MAX)
    throw InputError("a slice of {} is too large for DICOM; lower --size, or write TIFF", to_text(slice.size));
}

}  // namespace

DicomOutput::DicomOutput(const std::string& position) : first_instance(random_uuid()) {
  const std::time_t seconds = std::time(nullptr);
  std::tm now{};
  localtime_r(&seconds, &now);
  const std::string date = fmt::format("{:%Y%m%d}", now), time = fmt::format("{:%H%M%S}", now);
  shared = {{0x00080008, "DERIVED\\SECONDARY\\AXIAL"},
            {0x00080016, "1.2.840.10008.5.1.4.1.1.2"},  // CT Image Storage
            {0x00080020, date},                         // Of the study,
            {0x00080030, time},
            {0x00080021, date},  // and of the series.
            {0x00080031, time},
            {0x00080060, "CT"},
            {0x0008103E, "twinvox reconstruction"},
            {0x00181020, "twinvox " TWINVOX_VERSION},
            {0x00185100, position},
            {study_uid_tag, uid_of(random_uuid())},
            {0x0020000E, uid_of(random_uuid())},  // The series.
            {0x00200011, "1001"},                 // Its number, beyond those that scanners give.
            {0x00200052, uid_of(random_uuid())},  // The frame of reference.
            {0x00280002, unsigned_short(1)},      // Samples of a pixel.
            {0x00280004, "MONOCHROME2"},
            {0x00280100, unsigned_short(16)},  // Bits allocated, bits stored, and the highest bit.
            {0x00280101, unsigned_short(16)},
            {0x00280102, unsigned_short(15)}};
  // These must be present even if they are unknown.
  for (const uint32_t tag : {0x00080050, 0x00080070, 0x00080090, 0x00100010, 0x00100020, 0x00100030, 0x00100040,
                             0x00180060, 0x00200010, 0x00200012, 0x00200060, 0x00201040}) {
    shared[tag] = "";
  }
}

std::vector<Path> DicomOutput::join_study(const Path& like) {
  std::vector<Path> files{like}, images;
  if (is_directory(like)) files.assign(std::filesystem::directory_iterator(like), {});
  std::ranges::sort(files);
  DicomElements study;
  for (const Path& file : files) {
    if (is_directory(like) && !is_regular_file(file)) continue;
    constexpr size_t preamble = 128;
    if (!File::open_to_read(file).read_start(preamble + 4).ends_with("DICM") &&
        lower_case(file.extension().string()) != ".dcm")
      continue;
    std::optional<DicomHeader> header;
    read_guarded(file, [&] { header = load_module<DicomModule>("dicom").read_header(file.string(), inherited_tags); });
    if (!header || !header->common.contains(study_uid_tag)) continue;
    if (images.empty()) study = header->common;
    images.push_back(file);
    for (const uint32_t tag : {patient_id_tag, study_uid_tag}) {
      if (trimmed(header->common[tag].c_str()) == trimmed(study[tag].c_str())) continue;
      throw InputError("{} and {} are of different {}; give --like-dicom one of the files", images.front().string(),
                       file.string(), tag == patient_id_tag ? "patients" : "studies");
    }
  }
  if (images.empty())
    throw InputError("{} holds no DICOM image with a study; give --like-dicom a series' folder", like.string());
  if (constexpr int64_t most = 4096; padded_bytes(study) > most) {
    throw InputError("{} has over {} bytes about its patient and study, and seems damaged; export it again",
                     images.front().string(), most);
  }
  shared[0x00080020] = shared[0x00080030] = "";  // The study did not start now.
  for (const auto& [tag, value] : study) shared[tag] = value;
  return images;
}

std::string DicomOutput::header(const Grid& slice, int64_t number, PixelType type, const Meaning& meaning) const {
  check_dicom_grid(slice);
  const Vec3 across = slice.step(0), down = slice.step(1);
  const Vec3 x = 1 / norm(across) * across, y = 1 / norm(down) * down;
  DicomElements own{{0x00080018, uid_of({first_instance[0], first_instance[1] + number})},
                    {0x00180050, decimals({std::abs(dot(slice.step(2), cross(x, y)))})},  // The thickness.
                    {0x00200013, std::to_string(number + 1)},
                    {0x00200032, decimals({slice.origin.x, slice.origin.y, slice.origin.z})},
                    {0x00200037, decimals({x.x, x.y, x.z, y.x, y.y, y.z})},
                    {0x00201041, decimals({dot(slice.origin, cross(x, y))})},  // The slice's location.
                    {0x00280010, unsigned_short(slice.size[1])},
                    {0x00280011, unsigned_short(slice.size[0])},
                    {0x00280030, decimals({norm(down), norm(across)})},
                    {0x00280103, unsigned_short(type == PixelType::int16 ? 1 : 0)},
                    {0x00281052, decimals({meaning.rescale->intercept})},
                    {0x00281053, decimals({meaning.rescale->slope})},
                    {0x00281054, meaning.unit == "HU" ? "HU" : "US"}};
  // Blanks after the comment give all headers one length.
  constexpr int64_t own_bytes = 400;
  std::string comment = "Reconstructed by twinvox";
  comment.resize(own_bytes - padded_bytes(own), ' ');
  own[comments_tag] = comment;
  own.insert(shared.begin(), shared.end());
  std::string start = load_module<DicomModule>("dicom").encode_header(own, 2 * slice.samples());
  if (start.empty()) throw std::runtime_error("cannot make a DICOM header");
  return start;
}

}  // namespace twinvox
