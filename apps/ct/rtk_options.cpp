#include "apps/ct/rtk_options.h"

#include "core/text.h"

namespace twinvox::cli {
Option geometry_option(Path& geometry) {
  return {"-g, --geometry FILE", "RTK geometry XML, or a table of 12 numbers a view as in ASTRA", input(geometry),
          required};
}

Option parallel_option(bool& is_parallel) {
  return {"--parallel", "The table's rows start with the direction of parallel rays, not with a source",
          turns_on(is_parallel), added_later};
}

Option config_option() {
  return {"--config FILE",
          "More options, one 'name = value' a line; the command line wins",
          {.read_config = [](const std::string& name) { return read_text(name, mebibyte); }},
          keeps_checkpoint};
}

Option hardware_option(CommonOptions& common) {
  using enum BackendChoice::Kind;
  return {"--hardware cpu|cuda", "cpu is --backend cpu; cuda prefers a GPU, as --backend auto does",
          choice(common.run.backend.kind, {{"cuda", automatic}, {"cpu", cpu}}), running};
}

Option seed_option(ct::Noise& noise) {
  return {"--seed N", "Seed of the noise (default {})", integer(noise.seed, {0})};
}

Option poisson_option(ct::Noise& noise) {
  const auto set = [&noise](const Value& value) {
    const std::vector<double> values = value.numbers(2, {1e-12, 1e15});
    noise.photons = values[0];
    if (values.size() > 1) noise.attenuation = values[1];
  };
  return {"--poisson I0[,MU]",
          fmt::format("Add photon noise for I0 counts and MU per unit density (default {})", noise.attenuation),
          {.set = set},
          repeats};
}

ct::Scan& open_scan(const ProjectionsRequest& request, Job& job, ct::Scan::Rows rows) {
  const auto& files = job.keep<StoredViews>(request, job);
  return job.keep<ct::Scan>(files, files.settings(), rows, job.findings);
}

OptionGroup GridOptions::group(const char* title) {
  const auto is_own = [this] { return !like_; };
  const Binding size = only_if(is_own, integers(size_, 3, {1, max_axis_samples}));
  return {title,
          {{"--size X,Y,Z", "Samples along each axis (default {}); missing entries repeat the first", size, repeats},
           {"--dimension X,Y,Z", "The same as --size", size, repeats | gives_way},
           {"--spacing X,Y,Z", "Distance between samples (default {}); missing entries repeat the first",
            only_if(is_own, numbers(spacing_, 3, positive_lengths)), list_of_lengths},
           {"--origin X,Y,Z", "Position of the first sample's centre (default centred)",
            only_if(is_own, numbers(origin_, 3)), list_of_lengths},
           {"--direction 9 VALUES", "Direction matrix, row by row (default the identity)",
            only_if(is_own, parsed(direction_, matrix_from)), repeats},
           {"--like FILE", "Take all of these from an image instead", input(like_)}}};
}

Grid GridOptions::grid() const {
  if (like_) return require_image(*like_).grid;
  Grid grid{.direction = direction_.value_or(Mat3())};
  for (int axis = 0; axis < 3; ++axis) {
    grid.size[axis] = size_[axis < std::ssize(size_) ? axis : 0];
    grid.spacing[axis] = spacing_[axis < std::ssize(spacing_) ? axis : 0];
    grid.origin[axis] = axis < std::ssize(origin_)
                            ? origin_[axis]
                            : -0.5 * grid.spacing[axis] * static_cast<double>(grid.size[axis] - 1);
  }
  return grid;
}

Grid GridOptions::grid(Job& job) const {
  const Grid given = grid();
  if (!like_ || like_->empty()) return given;
  const StoredImage like = require_image(*like_);
  check_placement(like, job.findings);
  job.add_inputs({like.path, like.data_file});
  return given;
}

Grid GridOptions::detector(const ct::Geometry& geometry, const Arguments& arguments, Job& job) const {
  if (!geometry.pixel_size) return grid(job);
  arguments.refuse({&spacing_, &origin_, &direction_}, "the geometry's vectors place the pixels; leave out --{}");
  return ct::centred_detector(grid(job).size, *geometry.pixel_size);
}

OptionGroup VolumeOptions::group() {
  const auto sets_axial = [this](bool is_axial) {
    return parsed(settings_.axial, [is_axial](const Value&) { return is_axial; });
  };
  return grid_.group("Volume").add(
      {position_option(settings_.position),
       {"--axial",
        "Store the same voxels in slices across the rotation axis (default for HDF5, Zeiss, Bruker and Waygate scans, "
        "for EDF images without -g, and for a file a slice)",
        sets_axial(true), added_later},
       {"--no-axial", "Store them along the grid's own axes", sets_axial(false), added_later}});
}

std::optional<ct::VolumeFit> VolumeOptions::fit(const Arguments& arguments) const {
  if (arguments.count(&settings_.axial) > 1) throw InputError("give --axial or --no-axial, not both");
  if (!fits_) return std::nullopt;
  const bool has_size = grid_.has_size(arguments), has_spacing = grid_.has_spacing(arguments);
  if (grid_.is_placed() || (has_size && has_spacing))
    throw InputError(
        "--fit places the volume itself; give it at most one of --size and --spacing, and no --origin, --direction or "
        "--like");
  const Grid given = grid_.grid();
  return ct::VolumeFit{has_size ? std::optional(given.size) : std::nullopt,
                       has_spacing ? std::optional(given.spacing) : std::nullopt};
}

}  // namespace twinvox::cli
