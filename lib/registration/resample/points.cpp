#include "registration/resample/points.h"

#include "core/text.h"

namespace twinvox::registration {
namespace {

/// Counted from 1.
std::vector<int64_t> numbers_where(const std::vector<bool>& holds) {
  return indices_where(std::ssize(holds) + 1, [&](int64_t number) { return number > 0 && holds[number - 1]; });
}

}  // namespace

MovePoints::MovePoints(Warp warp, std::vector<Vec3> points, std::string name, Findings& findings)
    : warp_(std::move(warp)), points_(std::move(points)), name_(std::move(name)), findings_(findings) {
  const auto is_wild = [](const Vec3& point) { return !(norm(point) < 1e15); };
  if (const auto wild = std::ranges::find_if(points_, is_wild); wild != points_.end())
    throw InputError("point {} of {} is NaN, infinite or huge; correct it", wild - points_.begin() + 1, name_);
  outline_ = {.least_host_bytes = warp_.bytes(), .held_in_memory = "the fields"};
  findings.details["points"] = std::ssize(points_);
}

void MovePoints::prepare(const Context& context) {
  const WarpChecks checks = warp_.move(points_);
  if (const std::vector<int64_t> unsolved = numbers_where(checks.is_unsolved); !unsolved.empty()) {
    throw InputError(
        "a field folds at {} of {}, so that its inverse was not found; give the inverse field that its "
        "program writes",
        numbered_list("point", unsolved), name_);
  }
  if (const std::vector<int64_t> outside = numbers_where(checks.is_outside); !outside.empty()) {
    context.monitor.warn(
        fmt::format("the field {} does not reach {} of {}, so those positions are not to be trusted. Check their "
                    "frame, and whether "
                    "the transform needs --invert",
                    checks.field, numbered_list("point", outside), name_));
  }
  if (checks.residual_mm == 0) return;
  context.monitor.note(fmt::format("Inverting the field left at most {:.1g} mm", checks.residual_mm));
  findings_.details["largest_residual_mm"] = checks.residual_mm;
}

void MovePoints::compute(Range units, const Context& context) {
  context.monitor.advance(1);
  context.monitor.finished(units);
}

}  // namespace twinvox::registration
