#include "io/scanner/geometry_vectors.h"

#include <gmock/gmock.h>

#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

ct::Geometry vectors_from(const std::string& text, bool is_parallel = false) {
  Findings findings;
  return read_any_geometry(Folder().write("v.txt", text), is_parallel, findings);
}

TEST(GeometryVectors, AreTheSourceTheMiddleAndTheStepsHoweverTheyAreSaved) {
  for (const char* text :
       {"1 -500 2 3 300 4 0.5 0 0 0 0 0.25\n", "0,1,2,3,4,5,6,7,8,9,10,11\n1,-500,2,3,300,4,0.5,0,0,0,0,0.25",
        "\xEF\xBB\xBFsx;sy;sz;dx;dy;dz;ux;uy;uz;vx;vy;vz\r\n\r\n1;-500;2;3;300;4;.5;0;0;0;0;.25\r\n",
        "# A scan\n1.0e+00\t-5.0e+02\t2\t3\t300\t4\t5e-1\t-0.0\t0\t0\t0\t2.5E-1\n\n"}) {
    const ct::Geometry geometry = vectors_from(text);
    ASSERT_EQ(geometry.views.size(), 1) << text;
    const ViewRays rays = geometry.views[0].rays(ct::centred_detector({5, 9, 1}, geometry.pixel_size.value_or(Vec3())));
    EXPECT_EQ(norm(rays.source - Vec3{1, -500, 2}), 0) << text;
    EXPECT_LT(norm(rays.pixel(0, 0) - Vec3{2, 300, 3}), 1e-12) << text;
    EXPECT_LT(norm(rays.pixel(4, 8) - Vec3{4, 300, 5}), 1e-12) << text;
  }
}

TEST(GeometryVectors, KeepEveryRayOfAnyViewAndAnyPixels) {
  check_property(50, [] {
    const bool is_parallel = any_integer(0, 1) == 1;
    const ct::Geometry geometry = ct::circular_geometry({any_real(0, 360), any_real(0, 360), any_real(0, 360), 400,
                                                         is_parallel ? 0.0 : 700.0, 3, 4, any_real(-40, 40), 5},
                                                        3, 200);
    const Grid detector{{7, 4, 3},
                        {any_real(0.1, 2), any_real(0.1, 2), 1},
                        {any_real(-9, 9), 2, 0},
                        {{{1, 0.6, 0}, {0, any_integer(0, 1) == 1 ? 0.8 : -0.8, 0}, {0, 0, 1}}}};
    const ct::Geometry read = vectors_from(geometry_vectors(geometry, detector));
    RC_ASSERT(read.parallel() == is_parallel);
    const Grid pixels = ct::centred_detector(detector.size, read.pixel_size.value_or(Vec3()));
    RC_ASSERT(!ct::has_rigid_detector(read, pixels));
    for (int view = 0; view < 3; ++view) {
      const Ray one = ct::rays_of(geometry, view, detector).through(1, 3),
                other = ct::rays_of(read, view, pixels).through(1, 3);
      RC_ASSERT(norm(one.origin - other.origin) + norm(one.direction - other.direction) < 1e-9);
    }
  });
}

TEST(GeometryVectors, ParallelRaysMayMeetTheDetectorAtASlant) {
  const ct::Geometry geometry = vectors_from("0 0.6 0.8 0 0 0 1 0 0 0 1 0", true);
  const Ray ray =
      geometry.views[0].rays(ct::centred_detector({1, 5, 1}, geometry.pixel_size.value_or(Vec3()))).through(0, 4);
  EXPECT_LT(norm(cross(ray.origin - Vec3{0, 2, 0}, {0, 0.6, 0.8})), 1e-12);
  EXPECT_LT(norm(ray.direction - Vec3{0, 0.6, 0.8}), 1e-12);
}

TEST(GeometryVectors, WhatCouldBeMisreadIsNamed) {
  const std::string cone = "0 -500 0 0 300 0 1 0 0 0 0 1\n", parallel = "0 1 0 0 0 0 1 0 0 0 0 1\n";
  std::string transposed;
  for (int row = 0; row < 12; ++row) transposed += "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\n";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {(cone + "7 ").append(cone), "row 2 has 13 numbers"},
           {"0 -500 0 300 1 0\n", "row 1 has 6 numbers"},
           {transposed, "transpose it"},
           {("about " + cone).append(cone), "could be a heading or a row"},
           {(cone + "#N/A").append(cone.substr(1)), "line 2: '#N/A' is a spreadsheet's error"},
           {cone + "0 -500 0 0 300 0 1 0 0 2 0 0\n", "row 2: the last six numbers span no pixel"},
           {"0 300 0 5 300 0 1 0 0 0 0 1\n", "do not cross the detector"},
           {"0 nan 0 0 300 0 1 0 0 0 0 1\n", "not finite"},
           {"0 -500,5 0 0 300,5 0 1 0 0 0 0 1\n", "decimal commas"},
           {"Only words\n", "holds no geometry"},
           {parallel, "Give --parallel"}}) {
    EXPECT_THAT(input_error_of([&text = text] { vectors_from(text); }), testing::HasSubstr(cause));
  }
  EXPECT_FALSE(vectors_from("# cone_vec\n" + parallel).parallel());
  EXPECT_TRUE(vectors_from("# Parallel3D_vec\n" + parallel).parallel());
  EXPECT_THAT(input_error_of([&] { vectors_from("# cone_vec\n" + cone, true); }),
              testing::HasSubstr("leave out --parallel"));
  Findings findings;
  read_any_geometry(Folder().write("v.txt", cone), true, findings);
  EXPECT_THAT(findings.warnings, testing::ElementsAre(testing::HasSubstr("like the places of a source")));
}

}  // namespace
}  // namespace twinvox::test
