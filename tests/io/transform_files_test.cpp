#include "io/transform/transform_files.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/data.h"

namespace twinvox::test {
namespace {

class TransformFiles : public testing::Test {
 protected:
  static std::string entry(const std::string& type, const std::string& parameters,
                           const std::string& fixed = "10 -20 5") {
    return fmt::format("#Transform 0\nTransform: {}_double_3_3\nParameters: {}\nFixedParameters: {}\n", type,
                       parameters, fixed);
  }
  Vec3 moved_by(const std::string& text) const { return read_transform(folder.write("t", text), {})({31, 7, -12}); }
  std::string refusal_of(const std::string& text) const {
    return input_error_of([&] { moved_by(text); });
  }
  FileSource image_on(const std::string& name, const Grid& grid) {
    write_image(folder / name, {grid, noise(grid.samples())});
    return {folder / name, findings};
  }

  /// A slice of 3 × 2 pixels with the least that DICOM demands.
  void write_slice(const std::string& name, const Vec3& position, uint16_t value) const {
    const auto bytes_of = [](auto number) {
      return std::string(reinterpret_cast<const char*>(&number), sizeof number);
    };
    const auto element = [&](uint16_t group, uint16_t number, const std::string& type, std::string content) {
      if (content.size() % 2 != 0) content += type == "UI" ? '\0' : ' ';
      const std::string length = type == "OW" ? std::string(2, '\0') + bytes_of(static_cast<uint32_t>(content.size()))
                                              : bytes_of(static_cast<uint16_t>(content.size()));
      return bytes_of(group) + bytes_of(number) + type + length + content;
    };
    const auto count = [&](uint16_t number, uint16_t content) {
      return element(0x28, number, "US", bytes_of(content));
    };
    const std::string ct = "1.2.840.10008.5.1.4.1.1.2";
    const std::string meta =
        element(2, 2, "UI", ct) + element(2, 3, "UI", "1.2.3") + element(2, 0x10, "UI", "1.2.840.10008.1.2.1");
    std::string pixels;
    for (int at = 0; at < 6; ++at) pixels += bytes_of(value);
    folder.write(
        name, std::string(128, '\0') + "DICM" + element(2, 0, "UL", bytes_of(static_cast<uint32_t>(meta.size()))) +
                  meta + element(8, 0x16, "UI", ct) + element(8, 0x18, "UI", "1.2.3") + element(8, 0x60, "CS", "CT") +
                  element(0x20, 0x32, "DS", fmt::format("{}\\{}\\{}", position.x, position.y, position.z)) +
                  element(0x20, 0x37, "DS", R"(1\0\0\0\1\0)") + count(2, 1) + element(0x28, 4, "CS", "MONOCHROME2") +
                  count(0x10, 2) + count(0x11, 3) + element(0x28, 0x30, "DS", "0.5\\0.75") + count(0x100, 16) +
                  count(0x101, 16) + count(0x102, 15) + count(0x103, 0) + element(0x28, 0x1052, "DS", "-1024") +
                  element(0x28, 0x1053, "DS", "1") + element(0x7FE0, 0x10, "OW", pixels));
  }

  Folder folder;
  Findings findings;
  const std::string turn = "0.1 -0.2 0.3 4 5 -6", matrix = "1 0.1 0.2 -0.3 0.9 0 0.05 0 1.2";
};

TEST_F(TransformFiles, MovePointsAsSimpleItkDoes) {
  const std::vector<std::pair<std::string, Vec3>> cases{
      {entry("TranslationTransform", "4 5 -6", ""), {35, 12, -18}},
      {entry("ScaleTransform", "1.1 0.9 2"), {33.1, 4.3, -29}},
      {entry("Euler3DTransform", turn), {28.581047, 18.936664, -10.731180}},
      {entry("Euler3DTransform", turn, "10 -20 5 1"), {27.920248, 19.203650, -10.764068}},
      {entry("VersorTransform", "0.1 -0.2 0.3"), {14.722799, 17.637790, 0.517594}},
      {entry("VersorRigid3DTransform", turn), {18.722799, 22.637790, -5.482406}},
      {entry("QuaternionRigidTransform", "0.1 -0.2 0.3 0.92736185 4 5 -6"), {18.722799, 22.637790, -5.482406}},
      {entry("Similarity3DTransform", turn + " 1.2"), {19.667358, 30.165348, -6.378888}},
      {entry("ScaleVersor3DTransform", turn + " 1.1 0.9 2"), {20.822799, 19.937790, -22.482406}},
      {entry("ScaleSkewVersor3DTransform", turn + " 1.1 .9 2 .01 .02 .03 .04 .05 .06"),
       {20.752799, 19.887790, -19.812406}},
      {entry("AffineTransform", matrix + " 4 5 -6"), {34.3, 3, -20.35}},
      {entry("MatrixOffsetTransformBase", matrix + " 4 5 -6"), {34.3, 3, -20.35}},
      {entry("CenteredAffineTransform", matrix + " 10 -20 5 4 5 -6"), {34.3, 3, -20.35}},
      {"Transform: CompositeTransform_double_3_3\n" + entry("TranslationTransform", "4 5 -6", "") +
           entry("Euler3DTransform", turn),
       {32.581047, 23.936664, -16.731180}},
      {"\xEF\xBB\xBFtransform : AffineTransform_float_3_3\r\n\r\nparameters:\t" + matrix +
           "\r\n 4 5 -6\r\nFixedParameters: 10 -20 5",
       {34.3, 3, -20.35}}};
  for (const auto& [text, expected] : cases) EXPECT_LT(norm(moved_by(text) - expected), 2e-6) << text;
}

TEST_F(TransformFiles, ReadTheBinaryFilesOfAnts) {
  const auto variable = [](const std::string& name, const std::vector<float>& values) {
    const std::array<uint32_t, 5> header{10, static_cast<uint32_t>(values.size()), 1, 0,
                                         static_cast<uint32_t>(name.size() + 1)};
    return std::string(reinterpret_cast<const char*>(header.data()), sizeof header) + name + '\0' +
           std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size());
  };
  const std::string whole = variable("AffineTransform_float_3_3", {1, 0.1, 0.2, -0.3, 0.9, 0, 0.05, 0, 1.2, 4, 5, -6}) +
                            variable("fixed", {10, -20, 5});
  EXPECT_LT(norm(moved_by(whole) - Vec3{34.3, 3, -20.35}), 1e-5);
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_NE(refusal_of(whole.substr(0, size)), "") << size;
}

TEST_F(TransformFiles, ReadBackWhatTheyWrite) {
  for (const std::string& text : {entry("Euler3DTransform", turn), entry("AffineTransform", matrix + " 4 5 -6")}) {
    const std::string written = itk_transform_text(read_transform(folder.write("t", text), {}), {1, 2, 3});
    EXPECT_THAT(written, testing::HasSubstr(text.substr(0, text.find("Parameters"))));
    EXPECT_LT(norm(moved_by(written) - moved_by(text)), 1e-12);
  }
}

TEST_F(TransformFiles, NameWhatTheyRefuse) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {entry("AffineTransform", "1 0 0 0 1 0 1 1 0 0 0 0"), "singular"},
      {entry("AffineTransform", "1 0 0 0 1 0 0 0 nan 0 0 0"), "NaN"},
      {entry("AffineTransform", matrix), "9 Parameters"},
      {entry("Euler3DTransform", turn, ""), "0 FixedParameters"},
      {entry("Euler3DTransform", "0,1 0 0 0 0 0"), "'0,1' is not a number"},
      {entry("BSplineTransform", turn), "BSplineTransform"},
      {"Transform: AffineTransform_double_2_2\n", "in 3D"},
      {entry("Euler3DTransform", turn) + entry("Euler3DTransform", turn), "2 separate"},
      {"(Transform \"EulerTransform\")", "elastix"},
      {"\x89HDF\r\n", "HDF5"},
      {"1 0 0 0\n0 1 0 0\n0 0 0 0\n0 0 0 1\n", "singular"},
      {"1 0 0 0\n0 1 0 0\n0 0 1 0\n4 5 6 1\n", "last row"},
      {"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "--like"},
      {"", "neither"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal_of(text), testing::HasSubstr(cause));
}

TEST_F(TransformFiles, FlirtCountsAlongStoredAxesAndFlipsRightHandedOnes) {
  const Grid right_handed{{10, 8, 6}, {2, 3, 4}, {7, -5, 30}, rotation_from_vector({0.1, 0.2, 0.3})};
  const Grid left_handed{{9, 9, 9}, {1, 1, 2}, {1, 2, 3}, {{{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}}};
  const FileSource fixed = image_on("fixed.nii", right_handed), moving = image_on("moving.mha", left_handed);
  const std::string text = "1 0 0 4\n0 1 0 1\n0 0 1 2\n0 0 0 1\n";
  const Affine transform = read_transform(folder.write("m.mat", text), {&fixed, &moving});
  // The moving voxel (2, 5, 3) lies at (2, 5, 6) mm, and goes to (6, 6, 8): three voxels from the fixed image's last.
  EXPECT_LT(norm(transform(right_handed.position({6, 2, 2})) - left_handed.position({2, 5, 3})), 1e-4);
  const Affine again =
      read_transform(folder.write("n.mat", flirt_text(transform, {&fixed, &moving})), {&fixed, &moving});
  EXPECT_LT(norm(again({31, 7, -12}) - transform({31, 7, -12})), 1e-7);
}

TEST_F(TransformFiles, DicomSlicesAreOrderedByPositionAndKeepTheirTilt) {
  for (const auto& [name, n] : {std::pair{"a", 2}, {"b", 0}, {"c", 3}, {"d", 1}})
    write_slice(name, {5, 6 + 0.5 * n, 7 + 2.0 * n}, 100 * n);
  folder.write("notes.txt", "no image");
  FileSource series(folder.path(), findings);
  EXPECT_LT(norm(series.grid().position({2, 1, 3}) - Vec3{6.5, 8, 13}), 1e-9);
  const Folder scratch;
  series.stack().unpack(scratch / "unpacked");
  std::vector<float> values(24);
  series.read_volume(0, values);
  for (int at = 0; at < 24; ++at) EXPECT_EQ(values[at], 100 * (at / 6) - 1024);

  const auto refusal = [&] { return input_error_of([&] { const FileSource again(folder.path(), findings); }); };
  std::filesystem::remove(folder / "d");
  EXPECT_THAT(refusal(), testing::HasSubstr("unevenly spaced"));
  write_slice("e", {5, 6, 7}, 0);
  EXPECT_THAT(refusal(), testing::HasSubstr("more than one volume"));
}

}  // namespace
}  // namespace twinvox::test
