#include "dwi/cleaning/noise_map.h"

#include <Eigen/QR>
#include <unsupported/Eigen/SpecialFunctions>

#include "core/error.h"
#include "dwi/acquisition/images.h"
#include "numerics/statistics.h"

namespace twinvox {

NoiseModel::NoiseModel(const std::vector<Encoding>& scans) {
  constexpr size_t fewest_for_order_4 = 20;
  const std::vector<Shell> shells = find_shells(scans, max_unweighted_b);
  for (const Shell& shell : shells) {
    if (shell.is_weighted()) add_shell(shell, scans, shell.volumes.size() < fewest_for_order_4 ? 2 : 4);
  }
  // The pulse and the drift of the scanner show most at b=0, so those volumes are the last resort.
  if (freedom_ == 0 && !shells.front().is_weighted()) add_shell(shells.front(), scans, 0);
}

void NoiseModel::require_freedom(const std::string& name, const char* remedy) const {
  if (freedom_ > 0) return;
  throw InputError(
      "the noise of {} cannot be measured, since no shell has over six directions and b=0 is not repeated; {}", name,
      remedy);
}

void NoiseModel::add_shell(const Shell& shell, const std::vector<Encoding>& scans, int order) {
  // On the sphere, the monomials of one degree span the even harmonics up to that order.
  const auto count = static_cast<Eigen::Index>(shell.volumes.size());
  Eigen::MatrixXd monomials(count, (order + 1) * (order + 2) / 2);
  for (Eigen::Index row = 0; row < count; ++row) {
    const Vec3& g = scans[shell.volumes[row]].gradient;
    for (int x = 0, column = 0; x <= order; ++x) {
      for (int y = 0; x + y <= order; ++y)
        monomials(row, column++) = std::pow(g.x, x) * std::pow(g.y, y) * std::pow(g.z, order - x - y);
    }
  }
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> qr(monomials);
  const Eigen::Index rank = qr.setThreshold(1e-4).rank();
  if (rank == count) return;
  const Eigen::MatrixXf basis = (qr.householderQ() * Eigen::MatrixXd::Identity(count, rank)).cast<float>();
  shells_.push_back({shell.volumes, {basis.data(), basis.data() + basis.size()}});
  freedom_ += count - rank;
}

std::vector<float> NoiseModel::residual_squares(std::span<const float> samples, const CentredGrid& grid,
                                                std::span<const std::uint8_t> mask, int readout) const {
  std::vector<float> squares(grid.voxels());
  const int64_t stride = stride_of(readout, grid.size);
  parallel_for(grid.size.z, [&](int64_t z) {
    std::vector<int64_t> voxels;
    for (int64_t at = z * grid.slice_voxels(); at < (z + 1) * grid.slice_voxels(); ++at) {
      const int along = voxel_at(at, grid.size)[readout];
      if (along > 0 && along + 1 < grid.size[readout] && mask[at] != 0 && mask[at - stride] != 0 &&
          mask[at + stride] != 0)
        voxels.push_back(at);
    }
    Eigen::MatrixXf filtered;
    for (const Range part : split({0, std::ssize(voxels)}, 512)) {
      for (const auto& [volumes, stored] : shells_) {
        const Eigen::Map<const Eigen::MatrixXf> basis(stored.data(), std::ssize(volumes),
                                                      std::ssize(stored) / std::ssize(volumes));
        filtered.resize(part.size(), basis.rows());
        for (Eigen::Index n = 0; n < basis.rows(); ++n) {
          const float* volume = &samples[volumes[n] * grid.voxels()];
          for (int64_t k = 0; k < part.size(); ++k) {
            const float* middle = volume + voxels[part.begin + k];
            filtered(k, n) = middle[-stride] - 2 * middle[0] + middle[stride];
          }
        }
        const Eigen::MatrixXf fitted = filtered * basis;
        filtered.noalias() -= fitted * basis.transpose();
        for (int64_t k = 0; k < part.size(); ++k) squares[voxels[part.begin + k]] += filtered.row(k).squaredNorm() / 6;
      }
    }
  });
  return squares;
}

std::vector<float> NoiseModel::map_of(std::span<const float> samples, const CentredGrid& grid,
                                      std::span<const std::uint8_t> mask, int phase_axis) const {
  constexpr double smoothing_voxels = 2;
  // The mean logarithm of a chi-squared variable, which is hardly swayed by the few voxels that the fit misses.
  const auto expected = static_cast<float>(std::log(2.0) + Eigen::numext::digamma(static_cast<double>(freedom_) / 2));
  std::vector<float> logarithms = residual_squares(samples, grid, mask, phase_axis == 0 ? 1 : 0), known(grid.voxels());
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) {
    known[at] = logarithms[at] > 0 ? 1 : 0;
    logarithms[at] = logarithms[at] > 0 ? std::log(logarithms[at]) - expected : 0;
  });
  const std::array smoothed{&logarithms, &known};
  parallel_for(2, [&](int64_t k) { *smoothed[k] = shrunk(*smoothed[k], grid, grid, smoothing_voxels); });
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) {
    logarithms[at] = known[at] > 0 && mask[at] != 0 ? std::exp(logarithms[at] / known[at] / 2) : 0;
  });
  return logarithms;
}

double median_noise(std::span<const float> noise, std::span<const std::uint8_t> mask) {
  const auto known = indices_where(std::ssize(noise), [&](int64_t at) { return mask[at] != 0 && noise[at] > 0; });
  return median(transformed<double>(known, [&](int64_t at) { return noise[at]; }));
}

}  // namespace twinvox
