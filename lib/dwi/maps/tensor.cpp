#include "dwi/maps/tensor.h"

#include <Eigen/Eigenvalues>

#include "backend/require_within.h"
#include "backend/teams.h"
#include "numerics/conversions.h"

namespace twinvox {
namespace {

double highest_b_of(const std::vector<Encoding>& scans, std::span<const int64_t> volumes) {
  double highest = max_unweighted_b;
  for (const int64_t n : volumes) highest = std::max(highest, scans[n].b);
  return highest;
}

/// In units of the highest b-value, so that all columns are about as large.
std::vector<double> tensor_design(const std::vector<Encoding>& scans, std::span<const int64_t> volumes) {
  const double unit = highest_b_of(scans, volumes);
  std::vector<double> design;
  for (const int64_t n : volumes) {
    const double b = -scans[n].b / unit;  // A low b-value counts too, if it has a direction.
    const auto& [x, y, z] = scans[n].gradient;
    design.insert(design.end(), {b * x * x, 2 * b * x * y, 2 * b * x * z, b * y * y, 2 * b * y * z, b * z * z, 1});
  }
  return design;
}

bool determine_tensor(const std::vector<Encoding>& scans, std::span<const int64_t> volumes) {
  // One b=0 volume among 500 others passes. One shell whose b-values only vary by a percent does not.
  constexpr double least_eigenvalue_share = 1e-4;
  const std::vector<double> design = tensor_design(scans, volumes);
  const Eigen::Map<const Eigen::MatrixXd> columns(design.data(), tensor_terms, std::ssize(volumes));
  const Eigen::VectorXd values =
      Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(columns * columns.transpose()).eigenvalues();
  return values(0) > least_eigenvalue_share * values(tensor_terms - 1);
}

Tensor tensor_of(std::span<const float> elements, double unit_b) {
  Tensor tensor;
  std::ranges::transform(elements, tensor.elements.begin(),
                         [&](float value) { return static_cast<float>(value / unit_b); });
  if (tensor.elements == std::array<float, 6>{}) return tensor;
  const auto [xx, xy, xz, yy, yz, zz] = tensor.elements;
  Eigen::SelfAdjointEigenSolver<Eigen::Matrix3d> solver;
  solver.computeDirect(Eigen::Matrix3d{{xx, xy, xz}, {xy, yy, yz}, {xz, yz, zz}});
  for (int k = 0; k < 3; ++k) tensor.eigenvalues[k] = static_cast<float>(solver.eigenvalues()(2 - k));
  const Eigen::Vector3d first = solver.eigenvectors().col(2);
  tensor.direction = narrowed((first.sum() < 0 ? -1 : 1) * Vec3{first.x(), first.y(), first.z()});
  return tensor;
}

constexpr TensorMap all_tensor_maps[] = {
    {"tensor", 6, [](const Tensor& tensor, int volume, const Mat3&) { return tensor.elements[volume]; }},
    {"FA", 1, [](const Tensor& tensor, int, const Mat3&) { return tensor.anisotropy(); }},
    {"MD", 1, [](const Tensor& tensor, int, const Mat3&) { return tensor.mean_diffusivity(); }},
    {"AD", 1, [](const Tensor& tensor, int, const Mat3&) { return tensor.eigenvalues[0]; }},
    {"RD", 1,
     [](const Tensor& tensor, int, const Mat3&) { return (tensor.eigenvalues[1] + tensor.eigenvalues[2]) / 2; }},
    {"V1", 3,
     [](const Tensor& tensor, int volume, const Mat3&) {
       return static_cast<float>(widened(tensor.direction)[volume]);
     },
     true},
    {"colour", 3,
     [](const Tensor& tensor, int volume, const Mat3& to_scanner) {
       return std::min(tensor.anisotropy(), 1.0F) *
              static_cast<float>(std::abs(dot(to_scanner.rows[volume], widened(tensor.direction))));
     },
     true}};

}  // namespace

std::vector<int64_t> tensor_volumes(const std::vector<Encoding>& scans, std::optional<double> highest_b) {
  // A shell counts by its mean, so that one whose b-values scatter around the limit is not cut in two.
  constexpr double scatter = 1.05;
  std::vector<int64_t> volumes;
  for (const Shell& shell : find_shells(scans, max_unweighted_b)) {
    const bool is_beyond = shell.is_weighted() && shell.b > scatter * highest_b.value_or(usual_tensor_b);
    if (is_beyond && (highest_b || determine_tensor(scans, volumes))) break;
    volumes.insert(volumes.end(), shell.volumes.begin(), shell.volumes.end());
  }
  std::ranges::sort(volumes);
  return determine_tensor(scans, volumes) ? volumes : std::vector<int64_t>();
}

std::vector<int64_t> require_tensor_volumes(const std::vector<Encoding>& scans, std::optional<double> highest_b,
                                            const std::string& name) {
  std::vector<int64_t> volumes = tensor_volumes(scans, highest_b);
  if (!volumes.empty()) return volumes;
  throw InputError(
      "the volumes of {}{} do not determine a tensor, which needs six directions that are spread over the sphere, and "
      "b=0 or a second shell; {}",
      name, highest_b ? fmt::format(" up to b={:g}", *highest_b) : "",
      highest_b ? "raise --max-b" : "check its b-values and vectors");
}

std::string describe_tensor_volumes(const std::vector<Encoding>& scans, std::span<const int64_t> volumes) {
  return fmt::format("Fitting {} of {} volumes, up to b={:.0f}", volumes.size(), scans.size(),
                     highest_b_of(scans, volumes));
}

std::vector<int64_t> thinned(const std::vector<int64_t>& volumes, const std::vector<Encoding>& scans, int64_t most) {
  std::vector<int64_t> some;
  for (const bool is_weighted : {false, true}) {
    std::vector<int64_t> kind;
    std::ranges::copy_if(volumes, std::back_inserter(kind),
                         [&](int64_t n) { return scans[n].is_weighted() == is_weighted; });
    for (const int64_t k : spread_over(std::ssize(kind), is_weighted ? most - std::ssize(some) : most / 8))
      some.push_back(kind[k]);
  }
  std::ranges::sort(some);
  return determine_tensor(scans, some) ? some : volumes;
}

float Tensor::anisotropy() const {
  float spread = 0, squares = 0;
  for (const float value : eigenvalues)
    spread += (value - mean_diffusivity()) * (value - mean_diffusivity()), squares += value * value;
  return squares > 0 ? std::sqrt(1.5F * spread / squares) : 0;
}

std::span<const TensorMap> tensor_maps() { return all_tensor_maps; }

std::vector<float> TensorField::image(const TensorMap& map, const Mat3& to_scanner) const {
  std::vector<float> samples(map.volumes * grid.voxels());
  parallel_for(map.volumes, [&](int64_t volume) {
    for (size_t k = 0; k < voxels.size(); ++k)
      samples[volume * grid.voxels() + voxels[k]] = map.value(tensors[k], static_cast<int>(volume), to_scanner);
  });
  return samples;
}

int64_t TensorField::negative() const {
  return std::ranges::count_if(tensors, [](const Tensor& tensor) { return tensor.eigenvalues[2] < 0; });
}

std::string TensorField::summary() const {
  return fmt::format("Of {} tensors, {} have a negative eigenvalue", tensors.size(), negative());
}

TensorFit::TensorFit(const std::vector<Encoding>& scans, std::vector<int64_t> volumes, const CentredGrid& grid,
                     std::span<const std::uint8_t> mask)
    : volumes_(std::move(volumes)),
      voxels_(indices_where(grid.voxels(), [&](int64_t at) { return mask[at] != 0; })),
      grid_(grid),
      design_(tensor_design(scans, volumes_)),
      unit_b_(highest_b_of(scans, volumes_)),
      signals_(std::make_unique_for_overwrite<float[]>(volumes_.size() * voxels_.size())) {}

void TensorFit::add(std::span<const float> samples) {
  const int64_t count = std::ssize(samples) / grid_.voxels();
  parallel_for(count, [&](int64_t k) {
    const auto found = std::ranges::lower_bound(volumes_, passed_ + k);
    if (found == volumes_.end() || *found != passed_ + k) return;
    std::ranges::transform(voxels_, signals_.get() + (found - volumes_.begin()) * std::ssize(voxels_),
                           [&](int64_t at) { return samples[k * grid_.voxels() + at]; });
  });
  passed_ += count;
}

TensorField TensorFit::solve(Backend& backend, const Limits& limits) const {
  Loops& loops = backend.loops("tensor");
  const int64_t volumes = std::ssize(volumes_), count = std::ssize(voxels_), voxel_bytes = 4 * (volumes + 6);
  constexpr int64_t fewest_voxels = 1024;
  if (!loops.is_on_host()) require_within(limits, {0, 2 * fewest_voxels * voxel_bytes}, "the signals of a few voxels");
  const int64_t batch = loops.is_on_host() ? count : std::min(count, limits.memory.device / 2 / voxel_bytes);
  const auto design = Buffer<const double>::mirror(loops, design_);
  std::vector<float> elements(6 * count);
  for (const Range part : split({0, count}, std::max<int64_t>(batch, 1))) {
    Buffer<float> signals = part.size() == count
                                ? Buffer<float>::mirror(loops, {signals_.get(), static_cast<size_t>(volumes * count)})
                                : Buffer<float>(loops, volumes * part.size());
    for (int64_t n = 0; n < volumes && part.size() < count; ++n)
      signals.upload({&signals_[n * count + part.begin], static_cast<size_t>(part.size())}, n * part.size());
    const std::span<float> fitted = std::span(elements).subspan(6 * part.begin, 6 * part.size());
    const auto there = Buffer<float>::mirror(loops, fitted);
    loops.for_each(part.size(),
                   FitTensor{static_cast<int>(volumes), part.size(), design.data(), signals.data(), there.data()});
    there.download(fitted);
  }
  TensorField field{grid_, voxels_, std::vector<Tensor>(count)};
  const std::vector<Range> parts = split({0, count}, 4096);
  parallel_for(std::ssize(parts), [&](int64_t part) {
    for (int64_t k = parts[part].begin; k < parts[part].end; ++k)
      field.tensors[k] = tensor_of(std::span(elements).subspan(6 * k, 6), unit_b_);
  });
  return field;
}

}  // namespace twinvox
