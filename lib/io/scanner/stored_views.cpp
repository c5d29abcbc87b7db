#include "io/scanner/stored_views.h"

#include "core/error.h"
#include "ct/geometry/vector_table.h"

namespace twinvox {

StoredViews::StoredViews(const ProjectionsRequest& request, Job& job)
    : scan_(open_scan(request, job.findings)),
      grid_(scan_.stack.grid()),
      component_(request.component.value_or(0)),
      scanner_(scanner_of(scan_.stack.images().front().path)),
      settings_{.geometry = scan_.geometry,
                .orbit = request.orbit,
                .geometry_name = request.geometry,
                .usual_position = scan_.usual_position,
                .is_axial = scan_.is_axial,
                .beam = {request.beam.energy_kev ? request.beam.energy_kev : scan_.beam.energy_kev,
                         request.beam.propagation_mm ? request.beam.propagation_mm : scan_.beam.propagation_mm},
                .steps = request.steps,
                .faults = request.faults} {
  Findings& findings = job.findings;
  const int channels = scan_.stack.images().front().components;
  if (component_ >= channels)
    throw InputError("{} has {} channels, so --component must be below that", name(), channels);
  if (channels > 1 && !request.component) {
    findings.warn("{} has {} channels; using the first, unless --component names another", name(), channels);
  }
  place(request, findings);
  complete_geometry(request, findings);
  if (!scan_.flats.empty())
    settings_.flat_field =
        &flat_images_.emplace(scan_, grid_, std::bind_front(&StoredViews::as_counts, this), job).field();
  if (!scan_.flats.empty() && request.flats.empty() && !scan_.is_axial)
    implied_options_ += " --flat " + scan_.flats[0][0].path.string();
  complete_settings(findings);
  if (scan_.usual_position)
    implied_options_ +=
        fmt::format(" --patient-position {}", ct::patient_position_names[static_cast<int>(*scan_.usual_position)]);
  if (!scan_.exposures.empty())
    implied_options_ += ". Even so the views lose their own tube output and blank, which 'fdk --calibrate' keeps";

  if (const auto gap = gap_in_numbers(scan_.stack.images()); gap && settings_.orbit) {
    findings.warn(
        "the files' numbers skip {}, and the views are taken as evenly spread; if any are missing, give a --geometry",
        *gap);
  }

  job.add_inputs({request.geometry});
  job.add_inputs(scan_.other_inputs);
  job.add_inputs(scan_.stack.files());
  job.add_images(scan_.stack);
  findings.corrects_first_release |= std::ranges::any_of(scan_.stack.images(), &StoredImage::corrects_first_release);
}

void StoredViews::place(const ProjectionsRequest& request, Findings& findings) {
  if (request.sinogram) {
    if (grid_.size[2] > 1)
      throw InputError("--sinogram takes one 2-D image, and {} has {} planes", name(), grid_.size[2]);
    std::swap(grid_.size[1], grid_.size[2]);
    grid_.origin.y = 0;
  }
  if (grid_.size[2] > ct::max_views)
    throw InputError("{} has {} views, past the limit of {}; check --regexp", name(), grid_.size[2], ct::max_views);
  grid_.spacing = request.spacing.value_or(scan_.spacing.value_or(grid_.spacing));
  grid_.direction = request.direction.value_or(scan_.geometry.pixel_size ? Mat3() : grid_.direction);
  if (scan_.geometry.pixel_size && !scan_.mirrors_rows) implied_options_ += " --newdirection 1,0,0,0,1,0,0,0,1";
  if (!request.spacing && scan_.spacing) {
    implied_options_ += fmt::format(" --newspacing {},{}", grid_.spacing.x, grid_.spacing.y);
  } else if (!request.spacing && scan_.stack.images().front().sized_axes == 0) {
    if (request.steps.delta_beta)
      throw InputError("--paganin needs the pixel size, and {} states none; give it in mm as --newspacing", name());
    findings.warn("{} states no pixel size, so it is taken as {:.4g}; give the true one as --newspacing", name(),
                  grid_.spacing.x);
  }
  const bool lacks_origin = (scan_.spacing || request.orbit) && grid_.origin.x == 0 && grid_.origin.y == 0;
  if (!request.origin && (lacks_origin || scan_.is_centred)) {
    centring_ = centred_grid({grid_.size[0], grid_.size[1], 1}, grid_.spacing, grid_.direction).origin - grid_.origin;
    centring_.z = 0;
  }
  grid_.origin = request.origin.value_or(grid_.origin + centring_);
  if (scan_.mirrors_rows && !request.direction) {
    grid_ = ct::with_mirrored_rows(grid_);
    centring_ = {};
    implied_options_ +=
        fmt::format(" --newdirection 1,0,0,0,-1,0,0,0,1 --neworigin={},{},0", grid_.origin.x, grid_.origin.y);
  }
  check_grid(grid_, name());
  ct::check_detector(grid_);
}

void StoredViews::complete_geometry(const ProjectionsRequest& request, Findings& findings) {
  if (!request.orbit && !scan_.sense) return;
  if (!request.angles.empty()) settings_.orbit.reset();
  if (request.geometry.empty()) settings_.geometry_name = request.angles;
  double axis = 0;
  if (const std::optional<double> column = request.axis_column) {
    if (*column > static_cast<double>(grid_.size[0] - 1))
      throw InputError("--axis-column {} lies outside {}, whose last column is {}", *column, name(), grid_.size[0] - 1);
    if (std::abs(grid_.direction.column(0).x) < 0.9 ||
        (request.orbit && std::abs(std::cos(radians(request.orbit->first.in_plane))) < 0.9))
      throw InputError("the axis does not run along the columns of {}; give --proj_iso_x in place of --axis-column",
                       name());
    axis = ct::column_position(grid_, *column);
    findings.note("Axis: at column {:.6g}, as given", *column);
  }
  const auto complete = [&](ct::RtkView& view) {
    view.offset_x -= axis;
    if (view.parallel() && view.sid == 0) view.sid = ct::parallel_beam_distance(grid_);
  };
  settings_.geometry.change_parameters(complete);
  if (settings_.orbit) complete(settings_.orbit->first);
}

void StoredViews::complete_settings(Findings& findings) {
  settings_.values = values();
  settings_.is_finite = !holds_reals();
  if (const StoredImage& first = scan_.stack.images().front();
      first.type == PixelType::uint16 && !holds_reals() && scanner_ == Scanner::none) {
    settings_.read_counts = [this](int64_t view, Range rows, std::span<uint16_t> counts) {
      const int64_t start = view * grid_.size[1];
      scan_.stack.read(0, {start + rows.begin, start + rows.end}, counts, component_);
    };
  }
  ct::Preprocessing& steps = settings_.steps;
  // The rim of Elekta's panel holds no image.
  if (scanner_ == Scanner::elekta && steps.lower_crop == Size3{} && steps.upper_crop == Size3{})
    steps.lower_crop = steps.upper_crop = {4, 4, 0};
  if (!scan_.water_polynomial.empty()) {
    steps.water_polynomial = scan_.water_polynomial;
    const std::string option = fmt::format("--wpc {}", fmt::join(steps.water_polynomial, ","));
    findings.note("Beam hardening: the scanner's polynomial, as {}; --wpc 0,1 turns it off", option);
    implied_options_ += " " + option;
  }
  // Bruker's and Waygate's images are counts in any type. Nikon's floats have always been line integrals.
  const bool are_counts = values() == ct::StoredValues::counts || (scan_.is_axial && !flat_images_);
  if (steps.open_beam || !steps.logarithm || !are_counts) return;
  if (scanner_ == Scanner::elekta) steps.open_beam = 65536;
  if (!scan_.open_beam) return;
  steps.open_beam = scan_.open_beam;
  implied_options_ += fmt::format(" --i0 {}", *scan_.open_beam);
}

void StoredViews::read(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t first = view * grid_.size[1];
  scan_.stack.read(0, {first + rows.begin, first + rows.end}, pixels, component_);
  as_counts(pixels);
  // In Varian's files 0 marks a pixel without a reading.
  if (flat_images_ && (scanner_ == Scanner::varian_obi || scanner_ == Scanner::varian_xim))
    std::ranges::replace(pixels, 0.0F, NAN);
}

void StoredViews::as_counts(std::span<float> pixels) const {
  if (scanner_ != Scanner::elekta) return;
  for (float& pixel : pixels) pixel = pixel == 0 || pixel == 65535 ? 65535 : 65536 - pixel;
}

bool StoredViews::holds_reals() const {
  const PixelType type = scan_.stack.images().front().type;
  return type == PixelType::float32 || type == PixelType::float64 || scan_.stack.is_rescaled();
}

ct::StoredValues StoredViews::values() const {
  if (flat_images_) return ct::StoredValues::transmissions;
  if (holds_reals()) return ct::StoredValues::reals;
  if (scanner_ == Scanner::varian_obi || scanner_ == Scanner::varian_xim) return ct::StoredValues::wide_counts;
  return scan_.stack.images().front().type == PixelType::uint16 ? ct::StoredValues::counts : ct::StoredValues::integers;
}

std::string StoredViews::name_at(int64_t view) const {
  return scan_.stack.image_of(view * grid_.size[1] / scan_.stack.grid().size[1]).path.string();
}

std::string StoredViews::name() const {
  const std::vector<StoredImage>& images = scan_.stack.images();
  if (images.size() == 1) return images.front().path.string();
  return fmt::format("the series {} to {}", images.front().path.string(), images.back().path.filename().string());
}

}  // namespace twinvox
