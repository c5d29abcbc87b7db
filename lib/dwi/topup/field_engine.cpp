#include "dwi/topup/field_engine.h"

#include <tuple>
#include <utility>

#include "backend/buffer.h"
#include "backend/require_within.h"
#include "numerics/conjugate_gradients.h"

namespace twinvox {
namespace {

class BufferedFieldEngine final : public FieldEngine {
 public:
  BufferedFieldEngine(const FieldProblem& problem, Backend& backend, const Limits& limits)
      : loops_(backend.loops("estimating the field")),
        problem_(problem),
        knots_(problem.knots.voxels()),
        points_(problem.points.voxels()),
        stored_(padded(problem.grid.size).product()) {
    // Volumes that differ in their axis are rare, so they take all three slopes, and spare a third case.
    const bool one_axis = std::count(problem.axes.begin(), problem.axes.end(), problem.axes[0]) == problem.volumes();
    channels_ = one_axis ? 2 : 4;
    for (int axis = 0; axis < 3; ++axis) has_slope_[axis] = !one_axis || axis == problem.axes.front();
    for (const int axis : problem.axes) slope_channels_.push_back(one_axis ? 1 : 1 + axis);
    allocate(backend.is_gpu(), limits);
    load_tables();
    load_volumes();
  }

  FieldCost evaluate(std::span<const float> coefficients, std::span<const EpiWarp> warps) override {
    warps_.assign(warps.begin(), warps.end());
    upload(coefficients, direction_);
    expand(direction_);
    for (int n = 0; n < problem_.volumes(); ++n) {
      each_point(LocatePoint{problem_.grid, problem_.points, warps[n], field(), corrected_, n});
      each_point(CorrectPoint{problem_.grid, problem_.basis, warps[n], volumes_ + n * stored_,
                              field() + slope_channels_[n] * points_, corrected_, n});
    }
    const auto sums = loops_.sum(problem_.points.size, ComparePoint{corrected_, means_, weights_});
    loops_.for_each(knots_, Fill{0, roughness_gradient_});
    add_roughness(direction_, 1, 0, roughness_gradient_);
    return {sums[0], sums[1], loops_.sum(knots_, Product{direction_, roughness_gradient_})};
  }

  FieldEquations linearise() override {
    with_channels([&]<int channels>() {
      each_point(LinearisePoint<channels>{corrected_, means_, weights_, mean_derivatives_, field(), hessian_});
    });
    FieldEquations equations;
    contract(field(), back_, product_);
    equations.gradient = download(product_, knots_);
    contract(hessian_, back_squared_, product_);
    equations.diagonal = download(product_, knots_);
    equations.roughness_gradient = download(roughness_gradient_, knots_);
    if (problem_.moves) {
      couple_poses(equations);
      multiply_poses(equations);
    }
    return equations;
  }

  std::vector<float> solve(const FieldSystem& system) override {
    upload(system.right_side, residual_);
    upload(system.preconditioner, preconditioner_);
    const LoopsAlgebra<float> algebra{loops_, knots_};
    algebra.combine(-1, residual_, 0, residual_);
    loops_.for_each(knots_, Fill{0, solution_});
    ConjugateGradients<LoopsAlgebra<float>> stepper(
        algebra, {solution_, residual_, direction_, product_},
        [&](const float* in, float* out) { multiply(system, in, out); },
        [&](const float* in, float* out) { loops_.for_each(knots_, Multiply{preconditioner_, in, out}); });
    stepper.solve(system.iterations, stepper.squared_residual() * system.tolerance * system.tolerance);
    return download(solution_, knots_);
  }

 private:
  struct AxisMaps {
    BandView value, slope;
  };
  using Maps = std::array<AxisMaps, 3>;

  /// The size of the field once the first `axes` axes have gone from knots to points.
  Int3 size_after(int axes) const {
    Int3 size = problem_.knots.size;
    for (int axis = 0; axis < axes; ++axis) size = size.with(axis, problem_.points.size[axis]);
    return size;
  }
  int channels_after(int axes) const { return 1 + std::count(has_slope_.begin(), has_slope_.begin() + axes, true); }
  float* field() const { return stages_[2]; }

  void allocate(bool is_gpu, const Limits& limits) {
    corrected_ = {.points = points_,
                  .planes = problem_.moves ? CorrectedPlanes::moving_planes : CorrectedPlanes::still_planes,
                  .volumes = problem_.volumes()};
    std::vector<std::pair<float**, int64_t>> parts{
        {&volumes_, problem_.volumes() * stored_},
        {&corrected_.data, std::max(points_ * corrected_.planes * corrected_.volumes, 3 * stored_)},
        {&means_, points_},
        {&weights_, points_},
        {&mean_derivatives_, channels_ * points_},
        {&hessian_, channels_ * (channels_ + 1) / 2 * points_},
        {&pose_rows_, problem_.pose_parameters() * knots_},
        {&pose_shares_, problem_.pose_parameters()}};
    for (int axis = 0; axis < 3; ++axis) {
      parts.emplace_back(&stages_[axis], channels_after(axis + 1) * size_after(axis + 1).product());
    }
    for (float** vector :
         {&direction_, &product_, &residual_, &solution_, &preconditioner_, &laplacians_, &roughness_gradient_}) {
      parts.emplace_back(vector, knots_);
    }
    constexpr int64_t gap = 32;  // The roughness stencil looks past each end.
    int64_t total = gap;
    for (const auto& part : parts) total += round_up(part.second, gap) + gap;
    constexpr int64_t device_table_bytes = 4 * mebibyte;  // The bands, and the rounding of allocations to pages.
    Memory needed = is_gpu ? Memory{.device = 4 * total + device_table_bytes} : Memory{.host = 4 * total};
    needed.host += 4 * (std::ssize(problem_.samples) + (8 + 2 * problem_.pose_parameters()) * knots_);
    require_within(limits, needed, "the volumes and the field");
    floats_ = {loops_, total};
    float* next = floats_.data() + gap;
    for (const auto& [start, count] : parts) *start = std::exchange(next, next + round_up(count, gap) + gap);
  }

  template <typename T>
  const T* copy_of(const std::vector<T>& values) {
    Buffer<T>& copy = std::get<std::vector<Buffer<T>>>(tables_).emplace_back(loops_, std::ssize(values));
    copy.upload(values);
    return copy.data();
  }
  void upload(std::span<const float> values, const float* part) { floats_.upload(values, part - floats_.data()); }
  std::vector<float> download(const float* part, int64_t count) const {
    std::vector<float> values(count);
    floats_.download(values, part - floats_.data());
    return values;
  }

  void load_tables() {
    const auto view = [&](const BandedMap& band) {
      return BandView{band.outputs(), band.width, copy_of(band.first), copy_of(band.weights)};
    };
    for (int axis = 0; axis < 3; ++axis) {
      const auto load = [&](const BandedMap& band, BandView AxisMaps::* map) {
        const BandedMap back = transposed(band);
        forth_[axis].*map = view(band);
        back_[axis].*map = view(back);
        back_squared_[axis].*map = view(squared(back));
      };
      load(problem_.values[axis], &AxisMaps::value);
      if (has_slope_[axis]) load(problem_.slopes[axis], &AxisMaps::slope);
    }
    corrected_.slope_channels = copy_of(slope_channels_);
  }

  void load_volumes() {
    const int64_t voxels = problem_.grid.voxels();
    float* scratch = corrected_.data;
    for (int n = 0; n < problem_.volumes(); ++n) {
      upload(problem_.samples.subspan(n * voxels, voxels), scratch);
      loops_.prefilter(scratch, problem_.grid.size, problem_.filters, problem_.axes[n], scratch + stored_,
                       volumes_ + n * stored_);
    }
  }

  template <typename Use>
  void with_channels(Use use) const {
    channels_ == 2 ? use.template operator()<2>() : use.template operator()<4>();
  }
  template <typename Step>
  void each_point(const Step& step) {
    loops_.for_each(problem_.points.size, step);
  }

  /// From coefficients to the channels of field(). Each axis maps the channels so far, and may add its slope.
  void expand(const float* coefficients) {
    for (int axis = 0; axis < 3; ++axis) {
      const float* in = axis == 0 ? coefficients : stages_[axis - 1];
      const int channels = channels_after(axis);
      loops_.map_axis(in, size_after(axis), channels, axis, forth_[axis].value, false, stages_[axis]);
      if (!has_slope_[axis]) continue;
      loops_.map_axis(in, size_after(axis), 1, axis, forth_[axis].slope, false,
                      stages_[axis] + channels * size_after(axis + 1).product());
    }
  }

  /// With back_, the transpose of expand().
  void contract(const float* planes, const Maps& maps, float* coefficients) {
    for (int axis = 2; axis >= 0; --axis) {
      const float* in = axis == 2 ? planes : stages_[axis];
      float* out = axis == 0 ? coefficients : stages_[axis - 1];
      const int channels = channels_after(axis);
      const Int3 size = size_after(axis + 1);
      loops_.map_axis(in, size, channels, axis, maps[axis].value, false, out);
      if (has_slope_[axis]) loops_.map_axis(in + channels * size.product(), size, 1, axis, maps[axis].slope, true, out);
    }
  }

  void add_roughness(const float* values, float stiffness, float damping, float* out) {
    const Float3 mm = problem_.knots.spacing;
    const RoughnessStencil stencil{problem_.knots.size, {1 / (mm.x * mm.x), 1 / (mm.y * mm.y), 1 / (mm.z * mm.z)}};
    const float slope_weight = problem_.penalises_slope ? stiffness : 0;
    loops_.for_each(problem_.knots.size, LaplacianOfKnots{stencil, values, laplacians_});
    loops_.for_each(problem_.knots.size,
                    AddRoughness{stencil, values, laplacians_, damping, slope_weight, stiffness - slope_weight, out});
  }

  void multiply(const FieldSystem& system, const float* in, float* out) {
    expand(in);
    with_channels([&]<int channels>() { each_point(WeighPoint<channels>{hessian_, field(), points_}); });
    contract(field(), back_, out);
    add_roughness(in, system.stiffness, system.damping, out);
    if (!problem_.moves) return;
    std::vector<double> moves = loops_.dots(pose_rows_, problem_.pose_parameters(), in, knots_);
    system.solve_poses(moves);
    upload(std::vector<float>(moves.begin(), moves.end()), pose_shares_);
    loops_.for_each(knots_, SubtractRows{pose_shares_, pose_rows_, problem_.pose_parameters(), knots_, out});
  }

  MovingVolume moving(int volume) const { return {volume, warps_[volume].to_reference({})}; }

  void couple_poses(FieldEquations& equations) {
    constexpr Float3 units[6] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    for (int parameter = 0; parameter < problem_.pose_parameters(); ++parameter) {
      const int volume = 1 + parameter / 6, kind = parameter % 6;
      for (int channel = 0; channel < channels_; ++channel) {
        const int plane = channel == 0 ? CorrectedPlanes::by_field : CorrectedPlanes::by_slope;
        const float own_share = channel == 0 || channel == slope_channels_[volume] ? 1 : 0;
        each_point(CouplePoint{corrected_, problem_.points, moving(volume), units[kind], units[(kind + 3) % 6],
                               weights_, &corrected_.at(volume, plane, 0), mean_derivatives_ + channel * points_,
                               own_share, field() + channel * points_});
      }
      contract(field(), back_, pose_rows_ + parameter * knots_);
    }
    equations.couplings = download(pose_rows_, problem_.pose_parameters() * knots_);
  }

  void multiply_poses(FieldEquations& equations) {
    const int64_t count = problem_.pose_parameters();
    equations.pose_gradient.resize(count);
    const int width = 6 * problem_.representatives();
    equations.own_products.resize(count * 6);
    equations.representative_products.resize(count * width);
    for (int volume = 1; volume < problem_.volumes(); ++volume) {
      const auto products_with = [&](int other) {
        return loops_.sum(problem_.points.size,
                          PoseProducts{corrected_, problem_.points, moving(volume), moving(other), means_, weights_});
      };
      const int64_t first_row = int64_t{6} * (volume - 1);
      const auto store = [&](const auto& sums, double* block, int64_t pitch) {
        for (int at = 0; at < 36; ++at) block[at % 6 * pitch + at / 6] = sums[at];
      };
      const auto own = products_with(volume);
      std::copy_n(&own[36], 6, &equations.pose_gradient[first_row]);
      store(own, &equations.own_products[first_row * 6], 6);
      for (int k = 0; k < problem_.representatives(); ++k) {
        store(problem_.representative(k) == volume ? own : products_with(problem_.representative(k)),
              &equations.representative_products[first_row * width + int64_t{6} * k], width);
      }
    }
  }

  Loops& loops_;
  FieldProblem problem_;
  int64_t knots_, points_, stored_;
  int channels_ = 0;
  std::array<bool, 3> has_slope_{};
  std::vector<int> slope_channels_;
  std::vector<EpiWarp> warps_;

  Buffer<float> floats_;  ///< One allocation, of which the pointers below are parts.
  std::tuple<std::vector<Buffer<int>>, std::vector<Buffer<float>>> tables_;
  Maps forth_, back_, back_squared_;
  CorrectedPlanes corrected_;
  std::array<float*, 3> stages_{};
  float *volumes_{}, *means_{}, *weights_{}, *mean_derivatives_{}, *hessian_{}, *pose_rows_{}, *pose_shares_{};
  float *direction_{}, *product_{}, *residual_{}, *solution_{}, *preconditioner_{};
  float *laplacians_{}, *roughness_gradient_{};
};

}  // namespace

double FieldProblem::roughness_diagonal() const {
  double sum = 0, squares = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double weight = 1 / std::pow(knots.step(axis), 2);
    sum += weight;
    squares += weight * weight;
  }
  return penalises_slope ? 2 * sum : 4 * sum * sum + 2 * squares;
}

std::unique_ptr<FieldEngine> open_field_engine(const FieldProblem& problem, Backend& backend, const Limits& limits) {
  return std::make_unique<BufferedFieldEngine>(problem, backend, limits);
}

}  // namespace twinvox
