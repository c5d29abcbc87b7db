// A Geometry as numbers. docs/files.md gives the format.

#include "api/scan.h"

namespace twinvox::v1 {
namespace {

constexpr double state_version = 1;
constexpr size_t head_numbers = 24, view_numbers = 25;

/// What comes before the views.
struct Head {
  double version = state_version, columns = 0, rows = 0, is_parallel = 0, cylinder_radius = 0;
  double position = -1;  ///< -1 for none.
  Vec3 pixel_size;       ///< Zeros for none.
  Grid detector;

  template <typename Visit>
  void each_number(const Visit& visit) {
    for (double* number : {&version, &columns, &rows, &is_parallel, &cylinder_radius, &position, &pixel_size.x,
                           &pixel_size.y, &pixel_size.z})
      visit(*number);
    for (const std::span<double> numbers :
         {std::span<double>(detector.spacing), {detector.origin}, {detector.direction}})
      std::ranges::for_each(numbers, visit);
  }
};

template <typename Visit>
void each_number(ct::ViewVectors& vectors, ct::RtkView& rtk, const Visit& visit) {
  for (Vec3* vector : {&vectors.source, &vectors.detector, &vectors.u, &vectors.v})
    for (double* number : {&vector->x, &vector->y, &vector->z}) visit(*number);
  for (double* number :
       {&rtk.gantry, &rtk.out_of_plane, &rtk.in_plane, &rtk.sid, &rtk.sdd, &rtk.source_x, &rtk.source_y, &rtk.offset_x,
        &rtk.offset_y, &rtk.jaw_u_low, &rtk.jaw_u_high, &rtk.jaw_v_low, &rtk.jaw_v_high})
    visit(*number);
}

}  // namespace

std::vector<double> Geometry::state() const {
  const Values& own = Hidden::values_of(*this);
  std::vector<double> state;
  const auto put = [&](double number) { state.push_back(number); };
  Head{.columns = static_cast<double>(own.detector.size[0]),
       .rows = static_cast<double>(own.detector.size[1]),
       .is_parallel = is_parallel() ? 1.0 : 0.0,
       .cylinder_radius = own.geometry.cylinder_radius,
       .position = own.position ? static_cast<double>(*own.position) : -1,
       .pixel_size = own.geometry.pixel_size.value_or(Vec3()),
       .detector = detector()}
      .each_number(put);
  for (const ct::View& view : own.geometry.views) {
    ct::ViewVectors vectors = view.vectors();
    ct::RtkView rtk = view.rtk();
    each_number(vectors, rtk, put);
  }
  return state;
}

Geometry Geometry::from_state(std::span<const double> state) {
  if (!state.empty() && state.front() > state_version)
    refuse("this geometry was stored by a newer twinvox; load it with that one");
  if (state.size() <= head_numbers || (state.size() - head_numbers) % view_numbers != 0 ||
      state.front() != state_version || std::ranges::any_of(state, [](double number) { return std::isnan(number); }))
    refuse("this stored geometry is damaged; make it anew");
  auto next = state.begin();
  const auto take = [&](double& number) { number = *next++; };
  Head head;
  head.each_number(take);
  for (const double side : {head.columns, head.rows}) check_between("a side of the detector", side, 1, 1e15);
  check_between("the patient position", head.position, -1, static_cast<int>(PatientPosition::ffp));
  head.detector.size = {static_cast<int64_t>(head.columns), static_cast<int64_t>(head.rows), 1};

  ct::Geometry geometry{.cylinder_radius = head.cylinder_radius};
  if (head.pixel_size.x != 0) geometry.pixel_size = head.pixel_size;
  while (next != state.end()) {
    ct::ViewVectors vectors{.parallel = head.is_parallel != 0};
    ct::RtkView rtk;
    each_number(vectors, rtk, take);
    geometry.views.emplace_back(vectors, rtk);
  }
  const Geometry made = geometry_on(checked_grid(head.detector, "the detector"), std::move(geometry));
  return head.position < 0 ? made : made.with_patient_position(static_cast<PatientPosition>(head.position));
}

}  // namespace twinvox::v1
