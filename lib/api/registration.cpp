#include <twinvox/registration.h>

#include <bit>

#include "api/call.h"
#include "api/option_rows.h"

namespace twinvox::v1 {

struct Transform::Values {
  std::optional<Affine> affine;  ///< None for the default, which is the identity.
};

struct Registration::Values {
  Report report;
  std::vector<Transform> transforms;
};

namespace {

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

std::array<double, 12> Transform::matrix() const {
  const auto [matrix, offset] = Hidden::values_of(*this).affine.value_or(Affine());
  const auto& [x, y, z] = matrix.rows;
  return {x.x, x.y, x.z, offset.x, y.x, y.y, y.z, offset.y, z.x, z.y, z.z, offset.z};
}

Report Registration::report() const { return Hidden::values_of(*this).report; }
std::vector<Transform> Registration::transforms() const { return Hidden::values_of(*this).transforms; }

Registration register_images(const Image& fixed, const Image& moving, const Output& aligned, const Options& options,
                             const Transform& initial, const RunOptions& run) {
  Hidden::ValuesOf<Registration> result;
  result.report = call("register", run, [&](Call& call) -> Operation& {
    cli::RegistrationOptions given;
    cli::InterpolationOptions resampling;
    const cli::Arguments arguments = call.parse(register_rows(given, resampling), Hidden::values_of(options));
    const registration::RegisterSettings settings{given.settings, Hidden::values_of(initial).affine,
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
    std::vector<Affine> affines(transforms.empty() ? 1 : 0);
    for (const Transform& transform : transforms) {
      affines.push_back(Hidden::values_of(transform).affine.value_or(Affine()));
      call.depends_on(transform.matrix());
    }
    const twinvox::Grid voxels = checked_grid(grid, "the output");
    call.depends_on(voxels);
    return call.keep<registration::Resample>(series, voxels, affines, call.findings);
  });
}

}  // namespace twinvox::v1
