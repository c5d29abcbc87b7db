#include "dwi/phantom/head_phantom.h"

#include "core/parallel.h"
#include "dwi/eddy/excitations.h"
#include "dwi/eddy/field_changes.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

constexpr double readout_seconds = 0.05, tissue_signal = 1000;
enum Stream : std::uint64_t {
  gradient_stream,
  parameter_stream,
  dropout_stream,
  first_noise_stream,
  excitation_stream = UINT64_MAX
};

/// Rises smoothly from 0 to 1 as `depth` goes from -edge to edge.
double inside(double depth, double edge) {
  const double t = std::clamp(0.5 + 0.5 * depth / edge, 0.0, 1.0);
  return t * t * (3 - 2 * t);
}

/// How far a point lies under the surface of the brain, which is flatter below and narrower in front.
double brain_depth(const Vec3& p) { return 1 - norm({p.x * (1 + 0.15 * p.y), p.y, p.z * (1 - 0.12 * p.z)}); }

double signal_at(const Vec3& p, double edge, double b, const Vec3& gradient) {
  const double depth = brain_depth(p);
  if (depth <= -edge) return 0;
  const Vec3 wave{std::sin(9 * p.x + 4 * p.y + 1), std::sin(10 * p.y - 3 * p.z), std::sin(8 * p.z + 5 * p.x + 2)};
  const double folds = wave.x * wave.y + wave.y * wave.z + wave.z * wave.x;
  const double sulci = inside(folds - 0.55, 8 * edge) * inside(0.4 - depth, 0.15);
  const double ventricles = inside(0.13 - norm({std::abs(p.x) - 0.17, 0.35 * p.y, p.z - 0.12 + 0.6 * p.y * p.y}), edge);
  const double water = std::max(0.8 * sulci, ventricles);
  const double white = inside(depth - 0.2 - 0.12 * folds, 2 * edge);

  const Vec3 fibre = Vec3{p.z, 0.6 * p.x, -p.x} + 0.45 * Vec3{wave.y, wave.z, wave.x};
  const double alignment = std::pow(dot(fibre, gradient), 2) / (dot(fibre, fibre) + 0.01);
  const double diffusivity = 0.85e-3 + white * (1.2e-3 * alignment - 0.5e-3);
  const double coil = 1 + 0.15 * p.y + 0.2 * p.x * p.x;
  return tissue_signal * coil * inside(depth, edge) *
         (2 * water * std::exp(-3e-3 * b) + (1 - water) * (1.1 - 0.3 * white) * std::exp(-b * diffusivity));
}

double blob_at(const Vec3& p, const Vec3& centre) { return std::exp(-dot(p - centre, p - centre) / 0.18); }

/// From a function of points to its mean over a voxel's extent along the phase-encoding axis.
template <typename Value>
auto averaged(const HeadPhantomSettings& settings, Value value_at) {
  return [&settings, value_at](const Vec3& centre) {
    const int count = settings.oversampling;
    const Vec3 step = (double{settings.grid.step(settings.axis)} / count) * Mat3{}.rows[settings.axis];
    double sum = 0;
    for (int k = 0; k < count; ++k) sum += value_at(centre + (k - (count - 1) / 2.0) * step);
    return sum / count;
  };
}

template <typename Value>
void draw_slice(const CentredGrid& grid, int64_t z, std::span<float> samples, Value value_at) {
  for (Int3 voxel{0, 0, static_cast<int>(z)}; voxel.y < grid.size.y; ++voxel.y) {
    for (voxel.x = 0; voxel.x < grid.size.x; ++voxel.x) {
      samples[offset_of(voxel, grid.size)] = value_at(widened(grid.position(voxel)));
    }
  }
}

template <typename Value>
void draw(const CentredGrid& grid, std::span<float> samples, Value value_at) {
  parallel_for(grid.size.z, [&](int64_t z) { draw_slice(grid, z, samples, value_at); });
}

}  // namespace

HeadPhantom::HeadPhantom(HeadPhantomSettings settings) : settings_(std::move(settings)), edge_(0) {
  for (int axis = 0; axis < 3; ++axis) {
    radii_[axis] = 0.38 * grid().size[axis] * grid().step(axis);
    edge_ = std::max(edge_, 1.3 * grid().step(axis) / radii_[axis]);
  }
  choose_gradients();
  choose_parameters();

  const int64_t slices = grid().size.z, shots = divide_up(slices, settings_.multiband);
  for (const int64_t first : {0, 1}) {
    for (int64_t shot = first; shot < shots; shot += 2) {
      groups_.emplace_back();
      for (int64_t slice = shot; slice < slices; slice += shots) groups_.back().push_back(slice);
    }
  }
  if (settings_.within != 0) choose_excitation_offsets();
  Random random(settings_.seed, dropout_stream);
  kept_.assign(scans_.size() * slices, 1);
  for (size_t n = 0; n < scans_.size(); ++n) {
    for (const std::vector<int64_t>& group : groups_) {
      if (!scans_[n].is_weighted() || random.uniform() >= settings_.dropouts) continue;
      const double kept = 0.2 + 0.6 * random.uniform();
      for (const int64_t slice : group) kept_[n * slices + slice] = kept;
    }
  }
}

void HeadPhantom::choose_gradients() {
  constexpr size_t unweighted_every = 12;
  Random random(settings_.seed, gradient_stream);
  std::vector<std::pair<double, Encoding>> shuffled;
  for (const double b : settings_.shells) {
    const double twist = 2 * pi * random.uniform();
    for (int64_t k = 0; k < settings_.directions; ++k) {
      const double z = 1 - (k + 0.5) / settings_.directions, azimuth = twist + k * pi * (3 - std::sqrt(5));
      const Vec3 gradient{std::sqrt(1 - z * z) * std::cos(azimuth), std::sqrt(1 - z * z) * std::sin(azimuth), z};
      const double share = settings_.unshelled ? 0.3 + 0.7 * random.uniform() : 1;
      const Encoding scan{std::round(share * b), (k % 2 == 1 && !settings_.half_sphere ? -1 : 1) * gradient,
                          settings_.axis, readout_seconds};
      shuffled.emplace_back(random.uniform(), scan);
    }
  }
  std::ranges::sort(shuffled, {}, &std::pair<double, Encoding>::first);
  for (size_t k = 0; k < shuffled.size(); ++k) {
    if (k % unweighted_every == 0) scans_.push_back({.axis = settings_.axis, .readout = readout_seconds});
    scans_.push_back(shuffled[k].second);
  }
  for (size_t n = 0, count = scans_.size(); settings_.both_polarities && n < count; ++n) {
    scans_.push_back(scans_[n]);
    scans_.back().readout = -readout_seconds;
  }
}

void HeadPhantom::choose_parameters() {
  constexpr int terms = 10;
  Random random(settings_.seed, parameter_stream);
  const double hz_per_mm = settings_.eddy / (readout_seconds * grid().step(settings_.axis));
  const double radius = norm(radii_) / std::sqrt(3), size = radius / human_radius_mm;
  std::array<Vec3, terms> coupling;
  for (int k = 0; k < terms; ++k) {
    const double scale = size * hz_per_mm * (k == 0 ? 0.6 : k < 4 ? 0.5 / radius : 0.15 / (radius * radius));
    coupling[k] = scale * Vec3{random.normal(), random.normal(), random.normal()};
    if (k >= 1 && k < 4) coupling[k][k - 1] += 2 * scale;
  }
  RigidParameters pose{};
  for (const Encoding& scan : scans_) {
    VolumeParameters& own = parameters_.emplace_back(VolumeParameters{.pose = pose_from_eddy(pose)});
    for (int k = 0; k < terms; ++k) {
      own.eddy_hz[k] = std::sqrt(scan.b / 1000) * dot(coupling[k], scan.gradient) * (1 + 0.05 * random.normal());
    }
    const double step = settings_.motion * (random.uniform() < 0.1 ? 0.7 : 0.1);
    for (int k = 0; k < 6; ++k) pose[k] += step * random.normal() * (k < 3 ? size : radians(1));
  }
}

void HeadPhantom::choose_excitation_offsets() {
  Random random(settings_.seed, excitation_stream);
  const size_t count = groups_.size();
  const double size = norm(radii_) / std::sqrt(3) / human_radius_mm;
  excitation_offsets_.resize(scans_.size() * count);
  for (size_t n = 1; n < scans_.size(); ++n) {
    if (random.uniform() >= 1.0 / 3) continue;
    const double cycles = 0.4 + 0.6 * random.uniform(), phase = random.uniform();
    const auto wave = [&](size_t e) { return std::sin(2 * pi * (cycles * e / count + phase)); };
    double mean = 0;
    for (size_t e = 0; e < count; ++e) mean += wave(e) / count;
    for (int k = 0; k < 6; ++k) {
      const double amplitude = settings_.within * random.normal() * (k < 3 ? size : radians(1));
      for (size_t e = 0; e < count; ++e) excitation_offsets_[n * count + e][k] = amplitude * (wave(e) - mean);
    }
  }
}

std::array<double, 2> HeadPhantom::field_changes_at(const Vec3& point) const {
  const Vec3 p = in_head(point);
  return {settings_.field_change * (blob_at(p, {0, 0.7, -0.1}) - blob_at(p, {0, 0.3, -0.6})),
          settings_.field_change * (blob_at(p, {0.6, 0, -0.4}) - blob_at(p, {-0.6, 0, -0.4}))};
}

double HeadPhantom::field_at(const Vec3& point) const {
  if (settings_.field_hz == 0) return 0;
  const Vec3 p = in_head(point);
  return settings_.field_hz *
         (blob_at(p, {0, 0.7, -0.3}) - 0.6 * blob_at(p, {0.7, 0, -0.6}) - 0.6 * blob_at(p, {-0.7, 0, -0.6}));
}

std::vector<SliceScore> HeadPhantom::dropouts() const {
  return transformed<SliceScore>(kept_, [](float kept) { return SliceScore{.is_outlier = kept < 1 ? 1 : 0}; });
}

void HeadPhantom::acquire_slice(int64_t volume, const Pose& pose, int64_t slice, std::span<float> samples) const {
  const Encoding& scan = scans_[volume];
  const VolumeParameters& own = parameters_[volume];
  const Pose back = rigid_inverse(pose);
  const std::array<double, 2> tilt = tilt_of(pose);
  const auto susceptibility = [&](const Vec3& point) {
    if (settings_.field_change == 0) return field_at(point);
    const std::array<double, 2> changes = field_changes_at(point);
    return field_at(point) + tilt[0] * changes[0] + tilt[1] * changes[1];
  };
  const Vec3 gradient = gradient_in_head(own, scan), along = Mat3{}.rows[scan.axis];
  const auto displacement = [&](const Vec3& q) {
    const auto& c = own.eddy_hz;
    const double eddy = c[0] + q.x * (c[1] + c[4] * q.x + c[7] * q.y + c[8] * q.z) +
                        q.y * (c[2] + c[5] * q.y + c[9] * q.z) + q.z * (c[3] + c[6] * q.z);
    return scan.readout * grid().step(scan.axis) * (eddy + susceptibility(back(q)));
  };
  const auto signal = [&](const Vec3& recorded) {
    // Newton's method finds the point whose signal lands here.
    const double nudge = 1e-3 * grid().step(scan.axis);
    double shift = 0, jacobian = 1;
    for (int iteration = 0; iteration < 30; ++iteration) {
      const double here = displacement(recorded + shift * along);
      jacobian = std::max(0.2, 1 + (displacement(recorded + (shift + nudge) * along) - here) / nudge);
      const double step = (shift + here) / jacobian;
      shift -= std::clamp(step, -2e3 * nudge, 2e3 * nudge);
      if (std::abs(step) < 10 * nudge) break;
    }
    return signal_at(in_head(back(recorded + shift * along)), edge_, scan.b, gradient) / jacobian;
  };
  draw_slice(grid(), slice, samples, averaged(settings_, signal));
}

void HeadPhantom::acquire(int64_t volume, std::span<float> samples) const {
  const int64_t slices = grid().size.z, voxels = grid().slice_voxels();
  const std::vector<VolumeParameters> by_slice =
      excitation_offsets_.empty()
          ? std::vector(slices, parameters_[volume])
          : slice_parameters({&parameters_[volume], 1}, {&excitation_offsets_[volume * groups_.size()], groups_.size()},
                             groups_);
  parallel_for(slices, [&](int64_t z) {
    acquire_slice(volume, by_slice[z].pose, z, samples);
    Random random(settings_.seed, first_noise_stream + volume * slices + z);
    for (float& value : samples.subspan(z * voxels, voxels)) {
      // The magnitude of the signal plus complex noise, drawn by its length and angle.
      const double signal = value * kept_[volume * slices + z];
      const double noise = tissue_signal / settings_.snr * std::sqrt(-2 * std::log(1 - random.uniform()));
      const double cosine = std::cos(2 * pi * random.uniform());
      value = std::round(std::sqrt(std::abs(signal * signal + 2 * signal * noise * cosine + noise * noise)));
    }
  });
}

void HeadPhantom::draw_truth(int64_t volume, std::span<float> samples) const {
  const Vec3 gradient = gradient_in_head(parameters_[volume], scans_[volume]);
  draw(grid(), samples, averaged(settings_, [&](const Vec3& point) {
         return signal_at(in_head(point), edge_, scans_[volume].b, gradient);
       }));
}

std::vector<float> HeadPhantom::series() const {
  const int64_t voxels = grid().voxels();
  std::vector<float> samples(scans_.size() * voxels);
  for (int64_t n = 0; n < std::ssize(scans_); ++n) acquire(n, std::span(samples).subspan(n * voxels, voxels));
  return samples;
}

std::vector<std::uint8_t> HeadPhantom::mask() const {
  std::vector<float> samples(grid().voxels());
  draw(grid(), samples, [&](const Vec3& point) { return brain_depth(in_head(point)) > 0 ? 1 : 0; });
  return {samples.begin(), samples.end()};
}

std::vector<float> HeadPhantom::field_hz() const {
  std::vector<float> samples(grid().voxels());
  draw(grid(), samples, [&](const Vec3& point) { return field_at(point); });
  return samples;
}

std::vector<float> HeadPhantom::field_changes() const {
  std::vector<float> samples(2 * grid().voxels());
  for (const int k : {0, 1}) {
    draw(grid(), std::span(samples).subspan(k * grid().voxels()),
         [&](const Vec3& point) { return field_changes_at(point)[k]; });
  }
  return samples;
}

}  // namespace twinvox
