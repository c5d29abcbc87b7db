#include "io/bids/bids.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"
#include "io/fsl/fsl_image.h"

namespace twinvox {
namespace {

/// sub-01/ses-1/dwi lies this far below the top of a data set.
constexpr int deepest_bids_folder = 3;

/// Whether a file called `shared` applies to `own`: it ends in the same word, and has none that `own` lacks.
bool is_inherited(const std::string& shared, const std::string& own) {
  const std::vector<std::string_view> parts = words(shared, "_"), own_parts = words(own, "_");
  return !parts.empty() && !own_parts.empty() && parts.back() == own_parts.back() &&
         std::ranges::all_of(parts, [&](std::string_view part) { return std::ranges::count(own_parts, part) > 0; });
}

/// From the image's own up to the top of its data set, or else its own alone. The flag says which.
std::pair<std::vector<Path>, bool> folders_above(const Path& image) {
  std::vector<Path> folders{image.parent_path()};
  Path folder = std::filesystem::absolute(image).lexically_normal().parent_path();
  for (int depth = 0; depth <= deepest_bids_folder; ++depth) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / "dataset_description.json", unreadable)) return {folders, true};
    folders.push_back(folder = folder.parent_path());
  }
  return {{image.parent_path()}, false};
}

class SidecarFields {
 public:
  explicit SidecarFields(const Path& path) : path_(path) {
    try {
      fields_ = nlohmann::json::parse(read_text(path, 64 * mebibyte));
    } catch (const nlohmann::json::exception& error) {
      throw InputError("{} is not JSON ({}); mend it, or convert the series again", path.string(), error.what());
    }
    if (!fields_.is_object()) throw InputError("{} is no sidecar: it must hold one JSON object", path.string());
  }

  bool has(const char* name) const { return fields_.contains(name) && !fields_[name].is_null(); }

  void take_seconds(const char* name, std::optional<double>& seconds) const {
    if (seconds || !has(name)) return;
    seconds = number_in(fields_[name]);
    if (!seconds || !(*seconds > 0 && *seconds <= 1)) reject(name, "give it in seconds, above 0 and up to 1");
  }
  /// For what only warnings depend on, so an entry that is no number is passed over.
  std::vector<double> numbers(const char* name) const {
    std::vector<double> values;
    if (!has(name)) return values;
    for (const nlohmann::json& entry : fields_[name]) {
      if (const std::optional<double> value = number_in(entry)) values.push_back(*value);
    }
    return values;
  }
  void take_number(const char* name, std::optional<double>& number) const {
    if (const std::vector<double> stated = numbers(name); !number && !stated.empty()) number = stated.front();
  }
  void take_text(const char* name, std::string& text) const {
    if (!text.empty() || !has(name) || !fields_[name].is_primitive()) return;
    text = fields_[name].is_string() ? std::string(trimmed(fields_[name].get<std::string>())) : fields_[name].dump();
  }
  std::optional<PhaseDirection> direction(const char* name) const {
    const auto parsed =
        fields_[name].is_string() ? parse_phase_direction(fields_[name].get<std::string>()) : std::nullopt;
    if (!parsed) reject(name, "give i, j or k, followed by - if it is reversed");
    return parsed;
  }
  void take_names(const char* name, std::vector<std::string>& names) const {
    if (!names.empty() || !has(name)) return;
    for (const nlohmann::json& entry : fields_[name]) {
      if (entry.is_string()) names.push_back(entry);
    }
  }

 private:
  static std::optional<double> number_in(const nlohmann::json& field) {
    if (field.is_string()) return parse_number(trimmed(field.get<std::string>()));
    return field.is_number() ? std::optional(field.get<double>()) : std::nullopt;
  }
  [[noreturn]] void reject(const char* name, const char* remedy) const {
    const nlohmann::json& field = fields_[name];
    throw InputError("{}: {} is {}; {}", path_.string(), name, field.is_primitive() ? excerpt(field.dump()) : "a list",
                     remedy);
  }

  Path path_;
  nlohmann::json fields_;
};

}  // namespace

std::vector<Path> companions_of(const Path& image, const std::string& extension) {
  const std::string own = without_image_extension(image.filename());
  const auto [folders, inherits] = folders_above(image);
  std::vector<Path> found;
  for (const Path& folder : folders) {
    std::vector<Path> here;
    std::error_code unreadable;
    for (const Path& file : std::filesystem::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
      const std::string ending = lower_case(file.extension().string()), stem = file.stem();
      if (ending != extension && ending != extension + "s") continue;
      if (stem == own || (inherits && is_inherited(stem, own))) here.push_back(folder / file.filename());
    }
    std::ranges::sort(here, {}, [](const Path& file) { return std::pair(-std::ssize(file.stem().native()), file); });
    if (here.size() > 1 && here[0].stem() == here[1].stem()) {
      throw InputError("{} and {} both describe {}; remove one", here[0].string(), here[1].string(), image.string());
    }
    found.insert(found.end(), here.begin(), here.end());
  }
  return found;
}

Protocol Sidecar::protocol() const {
  return {echo_time, frequency_mhz, shim, slice_axis,
          acquired_matrix > 0 && reconstructed_matrix ? *reconstructed_matrix / acquired_matrix.value() : 1};
}

Sidecar read_sidecars(const Path& image) {
  Sidecar sidecar{.files = companions_of(image, ".json")};
  for (const Path& path : sidecar.files) {
    const SidecarFields fields(path);
    if ((!sidecar.direction || sidecar.direction->sign == 0) && fields.has("PhaseEncodingDirection")) {
      sidecar.direction = fields.direction("PhaseEncodingDirection");
    } else if (!sidecar.direction && fields.has("PhaseEncodingAxis")) {
      sidecar.direction = {fields.direction("PhaseEncodingAxis")->axis, 0};
    }
    fields.take_seconds("TotalReadoutTime", sidecar.readout);
    fields.take_seconds("EffectiveEchoSpacing", sidecar.echo_spacing);
    fields.take_seconds("EstimatedTotalReadoutTime", sidecar.estimated_readout);
    fields.take_seconds("EchoTime", sidecar.echo_time);
    fields.take_number("EchoTime1", sidecar.first_echo_time);
    fields.take_number("EchoTime2", sidecar.second_echo_time);
    fields.take_number("AcquisitionMatrixPE", sidecar.acquired_matrix);
    fields.take_number("ReconMatrixPE", sidecar.reconstructed_matrix);
    std::string across_slices;
    fields.take_text("SliceEncodingDirection", across_slices);
    if (const auto direction = parse_phase_direction(across_slices); direction && !sidecar.slice_axis)
      sidecar.slice_axis = direction->axis;
    if (sidecar.slice_timing.empty() && fields.has("SliceTiming")) sidecar.slice_timing = path;
    fields.take_number("ImagingFrequency", sidecar.frequency_mhz);
    if (sidecar.shim.empty()) sidecar.shim = fields.numbers("ShimSetting");
    fields.take_text("Units", sidecar.units);
    fields.take_text("MultipartID", sidecar.multipart);
    fields.take_names("ImageType", sidecar.image_type);
    if (!sidecar.intended_for && fields.has("IntendedFor"))
      fields.take_names("IntendedFor", sidecar.intended_for.emplace());
    fields.take_names("B0FieldIdentifier", sidecar.field_identifiers);
    fields.take_names("B0FieldSource", sidecar.field_sources);
  }
  return sidecar;
}

}  // namespace twinvox
