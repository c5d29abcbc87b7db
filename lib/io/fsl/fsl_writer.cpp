#include "io/fsl/fsl_writer.h"

#include <cstdlib>

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "core/text.h"

namespace twinvox {

std::vector<Path> OutputType::files(const std::string& base) const {
  const std::string packing = is_compressed ? ".gz" : "";
  if (is_pair) return {base + ".hdr" + packing, base + ".img" + packing};
  return {base + ".nii" + packing};
}

OutputType output_type_from_environment() {
  const char* value = std::getenv("FSLOUTPUTTYPE");
  if (value == nullptr || *value == '\0') return {};
  std::string_view rest = value;
  const auto takes = [&](std::string_view part) {
    const bool found = rest.starts_with(part);
    if (found) rest.remove_prefix(part.size());
    return found;
  };
  const bool is_nifti = takes("NIFTI"), is_version_2 = takes("2"), is_pair = takes("_PAIR"),
             is_compressed = takes("_GZ");
  if (!is_nifti || !rest.empty()) {
    throw InputError(
        "FSLOUTPUTTYPE is '{}'; set it to NIFTI, NIFTI_GZ, NIFTI_PAIR or NIFTI_PAIR_GZ, or the same with NIFTI2",
        excerpt(value));
  }
  return {is_pair, is_compressed, is_version_2};
}

FslWriter::FslWriter(const std::string& base, OutputType type, const FslHeader& header, int64_t volumes)
    : header_(header) {
  const std::string start = header.encoded(volumes, type.is_pair, type.is_version_2);
  for (const Path& path : type.files(base)) {
    const bool is_first = !file_;
    std::filesystem::remove(path);  // What a failed attempt left may be longer.
    file_.emplace(File::open_to_write(path));
    if (type.is_compressed) gzip_.emplace(*file_);
    path_ = path;
    written_ = 0;
    if (is_first) write(std::as_bytes(std::span(start)));
  }
}

void FslWriter::append(std::span<float> samples) {
  const int64_t plane = header_.grid().slice_voxels();
  parallel_for(std::ssize(samples) / plane, [&](int64_t z) {
    if (all_finite(samples.subspan(z * plane, plane))) return;
    throw InputError("the values of {} overflow float32; check the scale of the inputs", path_.filename().string());
  });
  if (header_.is_reversed()) reverse_rows(samples, header_.grid());
  if (header_.pixels() == PixelType::uint8) return write_as<std::uint8_t>(samples);
  if (header_.pixels() == PixelType::int16) return write_as<std::int16_t>(samples);
  if (header_.pixels() == PixelType::int32) return write_as<std::int32_t>(samples);
  if (header_.pixels() == PixelType::float64) return write_as<double>(samples);
  write(std::as_bytes(samples));
}

template <typename Pixel>
void FslWriter::write_as(std::span<const float> samples) {
  std::vector<Pixel> pixels(samples.size());
  for (size_t at = 0; at < samples.size(); ++at) {
    const double wanted = std::is_integral_v<Pixel> ? std::round(samples[at]) : samples[at];
    pixels[at] = static_cast<Pixel>(
        std::clamp<double>(wanted, std::numeric_limits<Pixel>::lowest(), std::numeric_limits<Pixel>::max()));
    clipped_ += pixels[at] == wanted ? 0 : 1;
  }
  write(std::as_bytes(std::span(pixels)));
}

void FslWriter::write(std::span<const std::byte> bytes) {
  if (gzip_) {
    gzip_->append(bytes);
  } else {
    file_->write(written_, bytes);
    written_ += std::ssize(bytes);
  }
}

}  // namespace twinvox
