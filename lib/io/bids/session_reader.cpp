#include "io/bids/session_reader.h"

#include <algorithm>

#include "dwi/checks/input_checks.h"
#include "io/fsl/scan_tables.h"

namespace twinvox {
namespace {

constexpr double assumed_readout = 0.05;

class SeriesReader {
 public:
  SeriesReader(const SessionFiles& files, size_t place, Job& job, Findings& findings)
      : files_(files),
        place_(place),
        job_(job),
        findings_(findings),
        image_(files.series[place]),
        sidecar_(read_sidecars(image_.name())) {
    job.add_inputs(image_.files());
    job.add_inputs(sidecar_.files);
  }

  AcquiredSeries read() const {
    const PhaseDirection phase = direction();
    AcquiredSeries series{.image = std::make_shared<FslImage>(image_),
                          .stem = beside(""),
                          .direction = to_text(phase),
                          .scans = gradients(),
                          .slice_groups = slice_groups(),
                          .protocol = sidecar_.protocol(),
                          .has_b_values = !companions_of(image_.name(), ".bval").empty()};
    if (!series.protocol.slice_axis) series.protocol.slice_axis = image_.header().slice_axis();
    const double seconds = readout(phase.axis);
    set_phase_encoding(phase, seconds, image_.header().is_reversed(), series.scans);
    const size_t excitations = series.slice_groups.size();
    note(fmt::format("{}; phase encoding {}, readout {:.4g} s; {}",
                     describe_shells(find_shells(series.scans, max_unweighted_b)), series.direction, seconds,
                     excitations == 0 ? "no slice timing"
                                      : fmt::format("{} slices in {} excitations", image_.grid().size.z, excitations)));
    return series;
  }

 private:
  void note(const std::string& text) const { findings_.notes.push_back(image_.name() + ": " + text); }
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
    if (files_.series.size() > 1 || files_.is_field_given) {
      throw InputError("{} gives the axis of phase encoding, {}, but not its sign; give the signs, as in {}",
                       sidecar_.files.front().string(), to_text(*sidecar_.direction), example);
    }
    note("the sign of its phase encoding is unknown, which does not matter without a reversed series");
    return {sidecar_.direction->axis, 1};
  }

  double readout(int axis) const {
    if (!files_.readouts.empty()) return files_.readouts[place_];
    if (sidecar_.readout) return *sidecar_.readout;
    if (sidecar_.echo_spacing) return *sidecar_.echo_spacing * std::max(image_.grid().size[axis] - 1, 1);
    if (sidecar_.estimated_readout) return *sidecar_.estimated_readout;
    const auto states_one = [](const std::string& name) {
      const Sidecar other = read_sidecars(FslImage(name).name());
      return other.readout || other.echo_spacing || other.estimated_readout;
    };
    if (std::ranges::any_of(files_.series, states_one)) {
      throw InputError("{} has no TotalReadoutTime, though another series has; add it to {}, or give --readout",
                       image_.name(), beside(".json"));
    }
    if (files_.is_field_given) {
      throw InputError(
          "{} has no TotalReadoutTime, which says how far a field in Hz displaces it; add it to {}, or give --readout",
          image_.name(), beside(".json"));
    }
    note("its readout time is assumed, which changes only the scale of fields in Hz");
    return assumed_readout;
  }

  std::vector<Encoding> gradients() const {
    std::vector<Encoding> scans = read_gradients(image_, {}, job_, findings_);
    if (scans.empty()) note("there is no .bval beside it, so its volumes count as b=0");
    scans.resize(image_.volumes());
    return scans;
  }

  /// The correction is sound without the timing, so a sidecar that no longer fits its image does not end the run.
  SliceGroups slice_groups() const {
    if (sidecar_.slice_timing.empty()) return {};
    try {
      return read_sidecar_timing(sidecar_.slice_timing, image_.grid().size.z);
    } catch (const InputError& error) {
      findings_.warn("slice timing is not used: {}", error.what());
      return {};
    }
  }

  const SessionFiles& files_;
  size_t place_;
  Job& job_;
  Findings& findings_;
  FslImage image_;
  Sidecar sidecar_;
};

}  // namespace

std::vector<Encoding> read_gradients(const FslImage& image, GradientFiles files, Job& job, Findings& findings) {
  auto& [bvals, bvecs, needs_vectors] = files;
  for (const auto& [path, extension] : {std::pair(&bvals, ".bval"), std::pair(&bvecs, ".bvec")}) {
    const std::vector<Path> found = path->empty() ? companions_of(image.name(), extension) : std::vector<Path>();
    if (!found.empty()) *path = found.front();
  }
  if (bvals.empty() && bvecs.empty()) return {};
  const auto lacks = [&](const Path& present, const char* extension) {
    return InputError("{} has {}, but there is no {}; put it beside the image", image.name(), present.string(),
                      without_image_extension(image.name()) + extension);
  };
  if (bvals.empty()) throw lacks(bvecs, ".bval");
  std::vector<Encoding> scans = read_b_values(bvals, image.volumes(), image.name());
  job.inputs.push_back(bvals);
  if (!needs_vectors || (bvecs.empty() && std::ranges::none_of(scans, &Encoding::is_weighted))) return scans;
  if (bvecs.empty()) throw lacks(bvals, ".bvec");
  job.inputs.push_back(bvecs);
  read_directions(bvecs, image.name(), scans, findings);
  for (Encoding& scan : scans) scan.stated_length = 1;  // The b-values are written anew.
  return scans;
}

AcquiredSeries read_series(const SessionFiles& files, size_t place, Job& job, Findings& findings) {
  return SeriesReader(files, place, job, findings).read();
}

DwiSession read_session(const SessionFiles& files, Job& job) {
  std::vector<AcquiredSeries> series;
  Findings findings;
  for (size_t place = 0; place < files.series.size(); ++place) {
    const std::string name = series.emplace_back(read_series(files, place, job, findings)).image->name();
    for (size_t earlier = 0; earlier < place; ++earlier) {
      if (std::filesystem::equivalent(series[earlier].image->name(), name))
        throw InputError("{} is given twice; name each series once", name);
    }
  }
  return {std::move(series), files.field_only, files.is_field_given, std::move(findings)};
}

}  // namespace twinvox
