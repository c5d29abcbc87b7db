#include "api/option_rows.h"
#include "api/scan.h"
#include "ct/geometry/vector_table.h"
#include "io/scanner/geometry_xml.h"

namespace twinvox::v1 {
namespace {

/// Stands for projections where only their geometry matters.
class NoPixels final : public Source {
 public:
  explicit NoPixels(const twinvox::Grid& detector) : detector_(detector) {}

  const twinvox::Grid& grid() const override { return detector_; }
  void read(int64_t /*view*/, Range /*rows*/, std::span<float> pixels) const override {
    std::ranges::fill(pixels, 0.0F);
  }

 private:
  twinvox::Grid detector_;
};

void check_views(size_t count) { check_between("the number of views", static_cast<double>(count), 1, ct::max_views); }

}  // namespace

Geometry geometry_on(const twinvox::Grid& detector, ct::Geometry views) {
  Hidden::ValuesOf<Geometry> values{std::move(views), detector};
  values.detector.size[2] = std::ssize(values.geometry.views);
  with_public_errors([&] {
    check_grid(values.detector, "the detector");
    ct::check_detector(values.detector);
  });
  return Hidden::made<Geometry>(std::move(values));
}

ct::PatientPosition checked_position(PatientPosition position) {
  check_between("the patient position", static_cast<int>(position), 0, static_cast<int>(PatientPosition::ffp));
  return static_cast<ct::PatientPosition>(position);
}

ct::Geometry checked_geometry(std::span<const View> views) {
  check_views(views.size());
  ct::Geometry geometry;
  for (const View& view : views) {
    const auto number = [&](double value) {
      if (std::abs(value) < largest_number) return value;
      refuse("views[{}] holds {}; give finite angles and distances", geometry.views.size(), value);
    };
    geometry.views.emplace_back(ct::RtkView{.gantry = wrap(number(view.gantry_angle), 360),
                                            .out_of_plane = wrap(number(view.out_of_plane_angle), 360),
                                            .in_plane = wrap(number(view.in_plane_angle), 360),
                                            .sid = number(view.source_to_isocentre),
                                            .sdd = number(view.source_to_detector),
                                            .source_x = number(view.source_offset_x),
                                            .source_y = number(view.source_offset_y),
                                            .offset_x = number(view.projection_offset_x),
                                            .offset_y = number(view.projection_offset_y)});
    if (geometry.views.back().parallel() != geometry.parallel())
      refuse("parallel and cone-beam views are mixed; give every view a source_to_detector");
  }
  return geometry;
}

void note_dependence(Call& call, const ct::Geometry& geometry, const ct::VolumeSettings& volume) {
  std::vector<double> numbers{geometry.cylinder_radius, volume.position ? static_cast<double>(*volume.position) : -1};
  for (const ct::View& view : geometry.views) {
    const auto& [source, detector, u, v, parallel] = view.vectors();
    for (const Vec3& vector : {source, detector, u, v}) numbers.insert(numbers.end(), {vector.x, vector.y, vector.z});
    numbers.push_back(parallel ? 1 : 0);
  }
  call.depends_on(numbers);
  call.depends_on(volume.volume);
}

Geometry::Geometry(std::span<const View> views, const Grid& detector)
    : Geometry(geometry_on(checked_grid(detector, "the detector"), checked_geometry(views))) {}

Geometry Geometry::circular(const Grid& detector, const Options& orbit, std::span<const double> angles) {
  const twinvox::Grid pixels = checked_grid(detector, "the detector");
  check_views(pixels.size[2]);
  return with_public_errors([&] {
    cli::OrbitOptions given;
    const cli::Arguments arguments(orbit_rows(given), Hidden::values_of(orbit).texts);
    arguments.apply();
    ct::RtkView& first = given.orbit.first;
    if (!given.is_parallel && (!arguments.has(&first.sid) || !arguments.has(&first.sdd)))
      refuse("give --sid and --sdd, or --parallel");
    if (!arguments.has(&first.sid))
      first.sid = ct::parallel_beam_distance(part_of(pixels, planes_of(pixels.size, {0, 1})));
    if (first.sid == 0 || given.orbit.arc == 0) refuse("neither --sid nor --arc may be 0");
    ct::Geometry views = given.geometry(pixels.size[2], arguments);
    if (angles.empty()) return geometry_on(pixels, views);

    arguments.refuse({&given.orbit.arc, &first.gantry, &given.feed},
                     "the angles take the place of --{}; leave one of them out");
    check_length("angles", angles.size(), pixels.size[2]);
    for (const double angle : angles) check_between("an angle", angle, -1e9, 1e9);
    views.views = ct::geometry_at(views.views.front().rtk(), angles).views;
    return geometry_on(pixels, views);
  });
}

Geometry Geometry::from_vectors(std::span<const std::array<double, 12>> vectors, std::int64_t columns,
                                std::int64_t rows, bool is_parallel) {
  check_views(vectors.size());
  return with_public_errors([&] {
    ct::Geometry views = ct::geometry_of_vectors(vectors, is_parallel, "the vectors");
    const twinvox::Grid detector = ct::centred_detector({columns, rows, 1}, *views.pixel_size);
    const bool is_mirrored = ct::turn_to_source(views);
    return geometry_on(is_mirrored ? ct::with_mirrored_rows(detector) : detector, views);
  });
}

Geometry Geometry::from_rtk(const std::string& path, const Grid& detector) {
  return with_public_errors([&] {
    Findings findings;
    ct::Geometry views = read_geometry(path, findings);
    return Hidden::changed(geometry_on(checked_grid(detector, "the detector"), std::move(views)),
                           [&](Values& values) { values.warnings = findings.warnings; });
  });
}

Grid Geometry::detector() const { return public_grid(Hidden::values_of(*this).detector); }
bool Geometry::is_parallel() const { return Hidden::values_of(*this).geometry.parallel(); }

std::vector<std::array<double, 12>> Geometry::vectors() const {
  const Values& own = Hidden::values_of(*this);
  const Affine to_volume{own.position ? transposed(ct::patient_to_gantry(*own.position)) : Mat3()};
  return with_public_errors([&] { return ct::vectors_of(ct::moved(own.geometry, to_volume), own.detector); });
}

Grid Geometry::volume_grid(const std::array<std::int64_t, 3>& size, const std::array<double, 3>& spacing) const {
  const Values& own = Hidden::values_of(*this);
  const bool has_size = size != Size3{}, has_spacing = spacing != std::array<double, 3>{};
  const twinvox::Grid wanted =
      checked_grid({has_size ? size : Size3{1, 1, 1}, has_spacing ? spacing : Grid().spacing}, "the volume");
  twinvox::Grid grid;
  examine([&](Call& call) {
    auto& scan = call.keep<ct::Scan>(call.keep<NoPixels>(own.detector),
                                     ct::ScanSettings{.geometry = own.geometry, .geometry_name = "the geometry"},
                                     ct::Scan::Rows::across_axis, call.findings);
    ct::VolumeSettings settings{.position = own.position, .axial = scan.turns_about_axis()};
    const Mat3 axes = ct::PlacedVolume(scan, settings, true, call.findings).grid().direction;
    if (has_size && has_spacing) return void(grid = twinvox::centred_grid(wanted.size, wanted.spacing, axes));
    if (!scan.turns_about_axis())
      refuse("these views turn about no one axis, so give both the size and the spacing of the volume");

    // A fit takes them along the axes of the frame, and only then makes the volume axial.
    twinvox::Grid in_frame;
    for (int axis = 0; axis < 3; ++axis) {
      const int along = std::ranges::max({0, 1, 2}, {}, [&](int k) { return std::abs(axes.column(axis)[k]); });
      in_frame.size[along] = wanted.size[axis], in_frame.spacing[along] = wanted.spacing[axis];
    }
    settings.fit = {has_size ? std::optional(in_frame.size) : std::nullopt,
                    has_spacing ? std::optional(in_frame.spacing) : std::nullopt};
    grid = ct::PlacedVolume(scan, settings, true, call.findings).grid();
    check_grid(grid, "the volume");
  });
  return public_grid(grid);
}

Geometry Geometry::subset(std::span<const std::int64_t> views) const {
  check_views(views.size());
  return Hidden::changed(*this, [&](Values& values) {
    const std::vector<ct::View> all = std::exchange(values.geometry.views, {});
    for (const int64_t view : views) {
      check_between("a view", static_cast<double>(view), 0, static_cast<double>(all.size() - 1));
      values.geometry.views.push_back(all[view]);
    }
    values.detector.size[2] = std::ssize(views);
  });
}

Geometry Geometry::with_detector(const Grid& detector) const {
  const Values& own = Hidden::values_of(*this);
  if (own.geometry.pixel_size) refuse("the vectors of this geometry place the pixels already; change those");
  const Geometry placed = geometry_on(checked_grid(detector, "the detector"), own.geometry);
  return Hidden::changed(*this, [&](Values& values) { values.detector = Hidden::values_of(placed).detector; });
}

Geometry Geometry::with_patient_position(PatientPosition position) const {
  return Hidden::changed(*this, [&](Values& values) { values.position = checked_position(position); });
}

}  // namespace twinvox::v1
