#include <twinvox/registration.h>

#include <bit>

#include "api/call.h"
#include "api/option_rows.h"
#include "registration/resample/fields.h"
#include "registration/resample/points.h"
#include "registration/resample/structures.h"

namespace twinvox::v1 {

struct Transform::Values {
  std::optional<registration::Warp> warp;  ///< None for the default, which is the identity.
};

struct Registration::Values {
  Report report;
  std::vector<Transform> transforms;
  Image field;
};

namespace {

registration::Warp warp_of(const Transform& transform) {
  return Hidden::values_of(transform).warp.value_or(registration::Warp());
}

/// For a call whose result depends on it.
registration::Warp used_warp(Call& call, const Transform& transform) {
  const registration::Warp warp = warp_of(transform);
  warp.linear() ? call.depends_on(transform.matrix())
                : warp.describe([&](std::span<const std::byte> bytes) { call.depends_on(bytes); });
  return warp;
}

twinvox::Grid used_grid(Call& call, const Grid& grid) {
  const twinvox::Grid voxels = checked_grid(grid, "the output");
  call.depends_on(voxels);
  return voxels;
}

Report sample_warp(const Transform& transform, const Grid& grid, bool wants_jacobian, const Output& output,
                   const RunOptions& run) {
  return call(wants_jacobian ? "jacobian" : "field", run, [&](Call& call) -> Operation& {
    const registration::Warp warp = used_warp(call, transform);
    const twinvox::Grid voxels = used_grid(call, grid);
    return call.keep<registration::SampleWarp>(warp, voxels, wants_jacobian, call.sink(output), call.findings);
  });
}

std::vector<Vec3> vectors_of(std::span<const std::array<double, 3>> points) {
  return transformed<Vec3>(points, [](const auto& point) { return Vec3{point[0], point[1], point[2]}; });
}

registration::ResampledSeries resampled_series(Call& call, const Image& image, const char* name, const Output& result,
                                               const cli::InterpolationOptions& given) {
  const bool holds_labels = Hidden::values_of(result).holds_labels;
  const ImageSource& input = call.source(image, name, holds_labels);
  Sink& sink = call.sink(result, given.interpolation == registration::Interpolation::nearest);
  if (!holds_labels) return {input, sink, given.interpolation, static_cast<float>(given.fill)};
  const SampleType type = input.image().type;
  const int bits = std::min(32, 8 << (static_cast<int>(type) - static_cast<int>(SampleType::uint8)) / 2);
  const double lowest =
      static_cast<int>(type) % 2 == 1 ? -std::exp2(bits - 1) : 0;  // Signed types follow their unsigned ones.
  if (given.fill != std::floor(given.fill) || given.fill < lowest || given.fill >= lowest + std::exp2(bits))
    refuse("--fill {} is no value of the type that nearest neighbours keep from {}; choose another", given.fill,
           input.name());
  return {input, sink, given.interpolation, std::bit_cast<float>(static_cast<uint32_t>(std::llround(given.fill))),
          true};
}

}  // namespace

Transform::Transform(const std::array<double, 12>& rows) {
  Affine affine;
  for (size_t at = 0; at < rows.size(); ++at) {
    check_between("a number of the transform", rows[at], -1e15, 1e15);
    const auto row = static_cast<int>(at / 4), column = static_cast<int>(at % 4);
    (column < 3 ? affine.matrix.rows[row][column] : affine.offset[row]) = rows[at];
  }
  if (is_singular(affine.matrix)) refuse("the transform is singular: it flattens space. Check its matrix");
  *this = Hidden::made<Transform>({affine});
}

Transform Transform::from_field(const Image& shifts) {
  Hidden::ValuesOf<Image> values = Hidden::values_of(shifts);
  if (values.device) refuse("a field must lie on the host; copy it there");
  if (values.name.empty()) values.name = "the field";
  return with_public_errors([&] {
    const ImageSource source(values, false, nullptr);
    return Hidden::made<Transform>({registration::DisplacementField(source).in_memory()});
  });
}

bool Transform::is_linear() const { return warp_of(*this).linear().has_value(); }

Transform Transform::then(const Transform& next) const {
  return Hidden::made<Transform>({warp_of(*this).then(warp_of(next))});
}

Transform Transform::inverse() const { return Hidden::made<Transform>({warp_of(*this).inverse()}); }

std::array<double, 12> Transform::matrix() const {
  if (!is_linear()) refuse("a transform that holds a field has no matrix; give a rigid or an affine one");
  const auto [matrix, offset] = *warp_of(*this).linear();
  const auto& [x, y, z] = matrix.rows;
  return {x.x, x.y, x.z, offset.x, y.x, y.y, y.z, offset.y, z.x, z.y, z.z, offset.z};
}

Report Registration::report() const { return Hidden::values_of(*this).report; }
std::vector<Transform> Registration::transforms() const { return Hidden::values_of(*this).transforms; }

Image Registration::field() const { return Hidden::values_of(*this).field; }

Registration register_images(const Image& fixed, const Image& moving, const Output& aligned, const Options& options,
                             const Transform& initial, const RunOptions& run) {
  Hidden::ValuesOf<Registration> result;
  result.report = call("register", run, [&](Call& call) -> Operation& {
    cli::RegistrationOptions given;
    cli::InterpolationOptions resampling;
    const cli::Arguments arguments = call.parse(register_rows(given, resampling), Hidden::values_of(options));
    given.check(arguments);
    const std::optional<registration::Warp>& start = Hidden::values_of(initial).warp;
    const registration::RegisterSettings settings{given.settings, start ? start->linear() : std::nullopt,
                                                  given.starts_centred()};
    if (!given.initial.empty() && (!settings.starts_centred || settings.initial))
      refuse("--initial takes 'centres', or else a transform; give one of them");
    call.depends_on(initial.matrix());
    const registration::RegisteredSeries fixed_series("fixed", call.source(fixed, "the fixed image"),
                                                      call.image(given.fixed.mask), given.fixed.padding),
        moving_series("moving", call.source(moving, "the moving image"), call.image(given.moving.mask),
                      given.moving.padding);
    std::optional<registration::ResampledSeries> resampled;
    if (Hidden::values_of(aligned).is_wanted()) {
      if (Hidden::values_of(aligned).holds_labels && given.moving.padding)
        refuse("labels do not go with --moving-padding; give an output of floats");
      resampled.emplace(resampled_series(call, moving, "the moving image", aligned, resampling));
    } else {
      arguments.refuse({&resampling.interpolation, &resampling.fill},
                       "--{} is for the aligned image; give that an output");
    }
    if (given.is_deformable) {
      auto& operation =
          call.keep<registration::RegisterDeformable>(fixed_series, moving_series, settings, given.deformation,
                                                      registration::DeformableOutputs{resampled}, call.findings);
      call.on_finish = [&] {
        const auto field = std::make_shared<registration::DisplacementField>(operation.field());
        result.transforms = {Hidden::made<Transform>({*field})};
        result.field = Hidden::changed(Image(public_grid(field->grid()), field->shifts()),
                                       [&](Hidden::ValuesOf<Image>& image) { image.owned = field; });
      };
      return operation;
    }
    auto& operation =
        call.keep<registration::Register>(fixed_series, moving_series, settings, resampled, nullptr, call.findings);
    call.on_finish = [&] {
      for (const registration::Fit& fit : operation.fits())
        result.transforms.push_back(Hidden::made<Transform>({fit.transform}));
    };
    return operation;
  });
  return Hidden::made<Registration>(std::move(result));
}

Report resample(const Image& image, const Grid& grid, std::span<const Transform> transforms, const Output& result,
                const Options& options, const RunOptions& run) {
  return call("resample", run, [&](Call& call) -> Operation& {
    cli::InterpolationOptions given;
    call.parse(given.options(), Hidden::values_of(options));
    const registration::ResampledSeries series = resampled_series(call, image, "the image", result, given);
    if (transforms.size() > 1 && std::ssize(transforms) != image.volumes())
      refuse("there are {} transforms for {} volumes; give one for each, or one for all", transforms.size(),
             image.volumes());
    std::vector<registration::Warp> warps(transforms.empty() ? 1 : 0);
    for (const Transform& transform : transforms) warps.push_back(used_warp(call, transform));
    return call.keep<registration::Resample>(series, used_grid(call, grid), warps, call.findings);
  });
}

Report move_points(const Transform& transform, std::span<std::array<double, 3>> points, const RunOptions& run) {
  return call("points", run, [&](Call& call) -> Operation& {
    call.computes_on_host = true;
    auto& operation =
        call.keep<registration::MovePoints>(warp_of(transform), vectors_of(points), "the points", call.findings);
    call.on_finish = [&] {
      std::ranges::transform(operation.points(), points.begin(),
                             [](const Vec3& point) { return std::array{point.x, point.y, point.z}; });
    };
    return operation;
  });
}

Report displacement_field(const Transform& transform, const Grid& grid, const Output& shifts, const RunOptions& run) {
  return sample_warp(transform, grid, false, shifts, run);
}

Report jacobian(const Transform& transform, const Grid& grid, const Output& determinants, const RunOptions& run) {
  return sample_warp(transform, grid, true, determinants, run);
}

Report fill_contours(std::span<const std::vector<std::array<double, 3>>> contours, const Grid& grid,
                     const Transform& transform, const Output& mask, const RunOptions& run) {
  return call("contours", run, [&](Call& call) -> Operation& {
    registration::Structure structure{"the structure"};
    if (contours.empty()) refuse("there are no contours; give at least one");
    for (const auto& contour : contours) {
      if (contour.size() < 3) refuse("a contour has {} points; give at least 3", contour.size());
      for (const auto& point : contour)
        for (const double value : point) check_between("a coordinate of a contour", value, -1e6, 1e6);
      structure.contours.push_back(vectors_of(contour));
      call.depends_on(std::as_bytes(std::span(contour)));
    }
    const registration::Warp warp = used_warp(call, transform);
    const twinvox::Grid voxels = used_grid(call, grid);
    return call.keep<registration::MaskStructures>(std::vector{structure}, "the contours",
                                                   std::vector{registration::WantedMask{0, &call.sink(mask)}}, 1.0F,
                                                   voxels, warp, call.findings);
  });
}

}  // namespace twinvox::v1
