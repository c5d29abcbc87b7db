#include "jobs/dwi_session.h"

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "jobs/eddy_checks.h"

namespace twinvox {
namespace {

/// Fewer describe no tensor. Scanners add one or two to a reversed series, since they insist on a weighted volume.
constexpr int64_t fewest_kept_directions = 6;
constexpr double assumed_readout = 0.05;

int64_t weighted_in(const AcquiredSeries& series) {
  return std::ranges::count_if(series.scans, &Encoding::is_weighted);
}

/// Reads what lies beside one series.
class SeriesReader {
 public:
  SeriesReader(const SessionFiles& files, size_t place, JobOutline& outline)
      : files_(files),
        place_(place),
        outline_(outline),
        image_(files.series[place]),
        sidecar_(read_sidecars(image_.name())) {
    for (const auto& read : {image_.files(), sidecar_.files})
      std::ranges::copy(read, std::back_inserter(outline.inputs));
  }

  AcquiredSeries read() const {
    AcquiredSeries series{image_, direction(), gradients(), slice_groups(), sidecar_.echo_time};
    const int axis = series.direction.axis;
    const double seconds = readout(axis);
    for (Encoding& scan : series.scans) {
      scan.axis = axis;
      scan.readout = seconds * series.direction.sign * (axis == 0 && image_.header().is_reversed() ? -1 : 1);
    }
    const size_t excitations = series.slice_groups.size();
    note(fmt::format("{}; phase encoding {}, readout {:.4g} s; {}", describe_shells(find_shells(series.scans, 100)),
                     to_text(series.direction), seconds,
                     excitations == 0
                         ? "no slice timing"
                         : fmt::format("{} slices in {} excitations", image_.lattice().size.z, excitations)));
    return series;
  }

 private:
  void note(const std::string& text) const { outline_.findings.notes.push_back(image_.name() + ": " + text); }
  std::string beside(const char* extension) const { return without_image_extension(image_.name()) + extension; }

  PhaseDirection direction() const {
    if (!files_.directions.empty()) return files_.directions[place_];
    const char* example = files_.series.size() == 1 ? "--pe j-" : "--pe j-,j with one entry for each series";
    if (!sidecar_.direction) {
      throw InputError("the phase encoding of {} is unknown: {}. Give the image axis and its sign, as in {}",
                       image_.name(),
                       sidecar_.files.empty() ? "there is no " + beside(".json")
                                              : sidecar_.files.front().string() + " has no PhaseEncodingDirection",
                       example);
    }
    if (sidecar_.direction->sign != 0) return *sidecar_.direction;
    if (files_.series.size() > 1) {
      throw InputError("{} gives the axis of phase encoding, {}, but not its sign; give the signs, as in {}",
                       sidecar_.files.front().string(), to_text(*sidecar_.direction), example);
    }
    note("the sign of its phase encoding is unknown, which does not matter without a reversed series");
    return {sidecar_.direction->axis, 1};
  }

  double readout(int axis) const {
    if (!files_.readouts.empty()) return files_.readouts[place_];
    if (sidecar_.readout) return *sidecar_.readout;
    if (sidecar_.echo_spacing) return *sidecar_.echo_spacing * std::max(image_.lattice().size[axis] - 1, 1);
    if (sidecar_.estimated_readout) return *sidecar_.estimated_readout;
    const auto states_one = [](const std::string& name) {
      const Sidecar other = read_sidecars(FslImage(name).name());
      return other.readout || other.echo_spacing || other.estimated_readout;
    };
    if (std::ranges::any_of(files_.series, states_one)) {
      throw InputError("{} has no TotalReadoutTime, though another series has; add it to {}, or give --readout",
                       image_.name(), beside(".json"));
    }
    note("its readout time is assumed, which changes only the scale of fields in Hz");
    return assumed_readout;
  }

  std::vector<Encoding> gradients() const {
    const std::vector<Path> bvals = companions_of(image_.name(), ".bval"),
                            bvecs = companions_of(image_.name(), ".bvec");
    if (bvals.empty() && bvecs.empty()) {
      note("there is no .bval beside it, so its volumes count as b=0");
      return std::vector<Encoding>(image_.volumes());
    }
    const auto lacks = [&](const Path& present, const char* extension) {
      return InputError("{} has {}, but there is no {}; put it beside the image", image_.name(), present.string(),
                        beside(extension));
    };
    if (bvals.empty()) throw lacks(bvecs.front(), ".bval");
    std::vector<Encoding> scans = read_b_values(bvals.front(), image_.volumes(), image_.name());
    outline_.inputs.push_back(bvals.front());
    if (bvecs.empty() && std::ranges::none_of(scans, &Encoding::is_weighted)) return scans;
    if (bvecs.empty()) throw lacks(bvals.front(), ".bvec");
    outline_.inputs.push_back(bvecs.front());
    read_directions(bvecs.front(), image_.name(), scans);
    return scans;
  }

  /// The correction is sound without the timing, so a sidecar that no longer fits its image does not end the run.
  SliceGroups slice_groups() const {
    if (sidecar_.slice_timing.empty()) return {};
    try {
      return read_sidecar_timing(sidecar_.slice_timing, image_.lattice().size.z);
    } catch (const InputError& error) {
      outline_.findings.warnings.push_back(fmt::format("slice timing is not used: {}", error.what()));
      return {};
    }
  }

  const SessionFiles& files_;
  size_t place_;
  JobOutline& outline_;
  FslImage image_;
  Sidecar sidecar_;
};

}  // namespace

Range AcquiredSeries::leading_unweighted() const {
  const auto first = std::ranges::find_if_not(scans, &Encoding::is_weighted);
  const auto last = std::find_if(first, scans.end(), std::mem_fn(&Encoding::is_weighted));
  return {first - scans.begin(), first - scans.begin() + std::min<int64_t>(last - first, 3)};
}

bool AcquiredSeries::is_encoded_like(const AcquiredSeries& other) const {
  return direction.axis == other.direction.axis && direction.sign == other.direction.sign;
}

DwiSession::DwiSession(const SessionFiles& files) {
  for (size_t place = 0; place < files.series.size(); ++place) {
    series_.push_back(SeriesReader(files, place, outline_).read());
    const FslImage& image = series_.back().image;
    image.require_grid_of(series_.front().image);
    for (size_t earlier = 0; earlier < place; ++earlier) {
      if (!std::filesystem::equivalent(series_[earlier].image.name(), image.name())) continue;
      throw InputError("{} is given twice; name each series once", image.name());
    }
  }
  choose_kept();
  compare_series(outline_.findings);
}

void DwiSession::choose_kept() {
  const int64_t most = weighted_in(*std::ranges::max_element(series_, {}, weighted_in));
  if (most == 0) {
    throw InputError("no series has a b-value above {:g}; put {}.bval and .bvec beside the image, with values in s/mm²",
                     max_unweighted_b, without_image_extension(series_.front().image.name()));
  }
  for (AcquiredSeries& series : series_) series.is_kept = weighted_in(series) >= std::min(most, fewest_kept_directions);
  std::ranges::stable_partition(series_, &AcquiredSeries::is_kept);
  const auto fixes_position = [](const AcquiredSeries& series) {
    return series.is_kept && !series.leading_unweighted().empty();
  };
  reference_ = std::ranges::find_if(series_, fixes_position) - series_.begin();
  if (reference_ == series_.size()) {
    throw InputError("{} has no b=0 volume (b up to {:g}); add one to it, or use 'twinvox eddy --dwi_only'",
                     series_.front().image.name(), max_unweighted_b);
  }
}

void DwiSession::compare_series(Findings& findings) {
  const AcquiredSeries& first = series_[reference_];
  has_field_ = std::ranges::any_of(series_, [&](const AcquiredSeries& series) {
    return !series.is_encoded_like(first) && !series.leading_unweighted().empty();
  });
  slice_groups_ = first.slice_groups;
  for (const AcquiredSeries& series : series_) {
    const auto warn = [&](const std::string& text) { findings.warnings.push_back(series.image.name() + text); };
    const bool has_unweighted = !series.leading_unweighted().empty();
    if (!series.is_kept && has_field_ && has_unweighted) {
      findings.notes.push_back(series.image.name() + ": used for the field, and left out of the output");
    } else if (!series.is_kept) {
      warn(has_unweighted
               ? fmt::format(" is not used: it has too few weighted volumes to keep, and the phase encoding of "
                             "{}. If it is the reversed one, correct its sidecar or give --pe",
                             first.image.name())
               : " is not used: it has no b=0 volume, and too few weighted ones to keep");
    } else if (!has_field_ && !series.is_encoded_like(first)) {
      throw InputError("{} is encoded otherwise than {}, and has no b=0 volume to show the difference; add one",
                       series.image.name(), first.image.name());
    }
    if (series.echo_time && first.echo_time && std::abs(*series.echo_time / *first.echo_time - 1) > 0.02) {
      warn(fmt::format(" has an echo time of {:g} s and {} of {:g} s. Their contrasts differ, which biases {}",
                       *series.echo_time, first.image.name(), *first.echo_time,
                       series.is_kept ? "the correction and fitted models" : "the field"));
    }
    if (!series.is_kept) continue;
    if (series.slice_groups != slice_groups_ && !slice_groups_.empty()) {
      warn(fmt::format(" does not share the slice timing of {}, so none is used", first.image.name()));
      slice_groups_.clear();
    }
  }
  if (!has_field_) findings.notes.emplace_back("There is no reversed series, so susceptibility distortion stays");
}

std::vector<Encoding> DwiSession::scans() const {
  std::vector<Encoding> all;
  for (const AcquiredSeries& series : series_) {
    if (series.is_kept) all.insert(all.end(), series.scans.begin(), series.scans.end());
  }
  return all;
}

int64_t DwiSession::first_volume_of(size_t series) const {
  int64_t first = 0;
  for (size_t earlier = 0; earlier < series; ++earlier) first += series_[earlier].image.volumes();
  return first;
}

}  // namespace twinvox
