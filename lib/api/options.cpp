#include "api/option_rows.h"
#include "api/values.h"

namespace twinvox::v1 {
namespace {

OptionRows volume_rows(ct::VolumeSettings& volume) {
  bool unused = false;
  return cli::without(cli::volume_corrections(volume, unused), {"fit"});
}

/// Their members no longer exist, so they serve only as a description.
OptionRows rows_of_kind(const std::string& kind) {
  cli::OrbitOptions orbit;
  cli::ProjectionOptions projections;
  ct::VolumeSettings volume;
  cli::FilterOptions filter;
  cli::SolverOptions solver;
  ct::ProjectorRequest projector;
  cli::EddyOptions eddy;
  ApplyTopupSettings unwarping;
  cli::RegistrationOptions registration;
  cli::InterpolationOptions interpolation;
  if (kind == "orbit") return orbit_rows(orbit);
  if (kind == "reading") return reading_rows(projections, volume.position);
  if (kind == "corrections") return projections.corrections();
  if (kind == "fdk") return fdk_rows(volume, filter);
  if (kind == "sart" || kind == "cg" || kind == "mbir") return solver_rows(kind, solver, projector);
  if (kind == "topup") return cli::TopupModelOptions().group().options;
  if (kind == "applytopup") return cli::applytopup_options(unwarping);
  if (kind == "eddy") return eddy_rows(eddy);
  if (kind == "dwi") return DwiChoices().rows();
  if (kind == "denoise" || kind == "degibbs" || kind == "biasfield" || kind == "tensor")
    return cli::SeriesOptions().rows_of(kind);
  if (kind == "fieldmap") return cli::FieldMapOptions().rows_with_mask();
  if (kind == "register") return register_rows(registration, interpolation);
  if (kind == "resample") return interpolation.options();
  refuse("there are no options of '{}'; see twinvox/image.h for the kinds", kind);
}

}  // namespace

OptionRows joined(OptionRows rows, const OptionRows& more) {
  rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

OptionRows orbit_rows(cli::OrbitOptions& orbit) { return joined(orbit.group(), {orbit.parallel_option()}); }

OptionRows reading_rows(cli::ProjectionOptions& projections, std::optional<ct::PatientPosition>& position) {
  OptionRows rows = projections.group().options;
  rows.erase(rows.end() - std::ssize(projections.corrections()), rows.end());
  return joined(rows, {cli::position_option(position)});
}

OptionRows fdk_rows(ct::VolumeSettings& volume, cli::FilterOptions& filter) {
  return joined(filter.rows(), volume_rows(volume));
}

OptionRows solver_rows(const std::string& method, cli::SolverOptions& solver, ct::ProjectorRequest& projector) {
  OptionRows rows = method == "sart" ? solver.choose_sart()
                    : method == "cg" ? solver.choose_cg()
                                     : solver.choose_mbir();
  if (method == "sart") rows.push_back(solver.momentum_option());
  // The program's mbir chooses by itself, and only between the two pairs that --fp names here.
  const OptionRows pair = cli::projector_pair_options(projector);
  return joined(joined(rows, volume_rows(solver.settings)),
                method == "mbir" ? cli::without(pair, {"bp", "step"}) : pair);
}

OptionRows all_eddy_rows(cli::EddyOptions& eddy) { return cli::options_in(eddy.groups({})); }

OptionRows eddy_rows(cli::EddyOptions& eddy) {
  std::vector<cli::OptionGroup> groups = eddy.groups({});
  groups.resize(groups.size() - 2);  // Those that are only accepted, or refused.
  OptionRows rows = cli::without(cli::options_in(groups), {"fields", "dfields", "with_outliers"});
  std::erase_if(rows, [&](const cli::Option& row) {
    return row.binding.role != cli::FileRole::none && row.binding.member != &eddy.request.mask &&
           row.binding.member != &eddy.request.field;
  });
  return rows;
}

OptionRows register_rows(cli::RegistrationOptions& registration, cli::InterpolationOptions& interpolation) {
  return joined(joined(registration.mask_options(), registration.method_group().options), interpolation.options());
}

OptionRows DwiChoices::rows() {
  const OptionRows correction = joined(cli::session_options(mask, field, cli::integer(field_only, {0})),
                                       {cli::keep_outliers_option(replaces_outliers)});
  return joined(joined(correction, map.rows_for_dwi()), further.rows());
}

Options Options::with(const std::string& name) const { return with(name, std::string()); }

Options Options::with(const std::string& name, double number) const { return with(name, fmt::format("{}", number)); }

Options Options::with(const std::string& name, const std::string& text) const {
  return Hidden::changed(*this, [&](Values& values) { values.texts[name] = text, values.images.erase(name); });
}

Options Options::with(const std::string& name, const Image& image) const {
  return Hidden::changed(*this, [&](Values& values) { values.texts[name] = name, values.images[name] = image; });
}

std::vector<std::array<std::string, 3>> Options::help(const std::string& kind) {
  std::vector<std::array<std::string, 3>> meanings;
  for (const cli::Option& row : rows_of_kind(kind)) meanings.push_back({row.name, row.value, row.help});
  return meanings;
}

}  // namespace twinvox::v1
