#include <gmock/gmock.h>

#include <cstring>

#include "dwi/eddy/excitations.h"
#include "dwi/eddy/problem.h"
#include "dwi/topup/knots.h"
#include "io/fsl/eddy_tables.h"
#include "io/fsl/field_files.h"
#include "io/fsl/fsl_writer.h"
#include "io/fsl/scan_tables.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ScanTables : public testing::Test {
 protected:
  /// The table as text, with one of the usual files replaced.
  std::string read_with(const std::string& name, const std::string& content) const {
    folder.write("bvals", "0 1000 1000 2000\n");
    folder.write("bvecs", "0 1 0 0.6\n0 0 -1 0\n0 0 0 0.8\n");
    folder.write("acqp", "0 -1 0 0.05\n1 0 0 0.025\n");
    folder.write("index", "1 1 2 1\n");
    folder.write(name, content);
    std::ostringstream text;
    Findings findings;
    for (const Encoding& scan :
         read_scans({folder / "bvals", folder / "bvecs", folder / "acqp", folder / "index"}, 4, "dwi.nii", findings)
             .scans) {
      text << scan.b << ' ' << scan.gradient.x << ' ' << scan.gradient.y << ' ' << scan.gradient.z << ' ' << scan.axis
           << ' ' << scan.readout << ';';
    }
    return text.str();
  }
  std::string slspec_error(const std::string& content) const {
    return input_error_of([&] { read_slspec(folder.write("slspec", content), 6); });
  }
  Folder folder;
};

TEST_F(ScanTables, ReadTheSameHoweverTheyWereSaved) {
  const std::vector<std::pair<std::string, std::string>> variants{
      {"bvals", "\xEF\xBB\xBF# s/mm2\r\n0\r\n1e3\r\n1000.0\r\n2000"},
      {"bvals", "0,1000,1000,2000"},
      {"bvecs", "x\ty\tz\nnan\tNaN\tnan\n2\t0\t0\n0\t-1\t0\n0.6\t0\t0.8\n"},
      {"bvecs", "0, 1, 0, 0.6\n0, 0, -1, 0\n\n0, 0, 0, 0.8 # z\n"},
      {"acqp", "0 1\n-1 0\n0 0\n0.05 0.025\n"},
      {"acqp", "0.0;-1.0;0.0;0.05\r\n1;0;0;0.025"},
      {"index", "1.0\n1\n2\n1\n"}};
  for (const auto& [name, content] : variants) {
    EXPECT_EQ(read_with(name, content),
              "0 0 0 0 1 -0.05;1000 1 0 0 1 -0.05;1000 0 -1 0 0 0.025;2000 0.6 0 0.8 1 -0.05;")
        << content;
  }
}

TEST_F(ScanTables, NameTheFileAndTheCause) {
  const std::vector<std::array<std::string, 3>> mistakes{
      {"bvals", "0 1000 1000", "3 b-values, but dwi.nii has 4 volumes"},
      {"bvals", "", "0 b-values"},
      {"bvals", "0 -5 1000 nan", "b-value of -5"},
      {"bvecs", "0 1 0\n0 0 1\n0 0 0", "3 rows of 3 numbers"},
      {"bvecs", "0 1 0 0\n0 0 1 0\n0 0 0 0", "trace image"},
      {"acqp", "0 1 0", "0 1 0 0.05"},
      {"acqp", "0 1 0 50\n0 -1 0 50", "in seconds"},
      {"acqp", "0.7 0.7 0 0.05\n0 1 0 0.05", "not along one axis"},
      {"index", "0 0 1 0", "count its rows from 1"},
      {"index", "1 1 3 1", "has 2"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT(input_error_of([&] { read_with(mistake[0], mistake[1]); }),
                AllOf(HasSubstr(folder / mistake[0]), HasSubstr(mistake[2])));
  }
}

TEST_F(ScanTables, SliceGroupsComeFromAnySource) {
  const SliceGroups groups{{0, 3}, {2, 5}, {1, 4}};
  EXPECT_EQ(read_slspec(folder.write("slspec", "0 3\n2 5\n1 4\n"), 6), groups);
  EXPECT_EQ(read_slspec(folder.write("slspec", "0,2,1\r\n3,5,4"), 6), groups);
  EXPECT_EQ(read_slspec(folder.write("slspec", "# padded\n0 2 4\n1 3\n"), 5), (SliceGroups{{0, 2, 4}, {1, 3}}));
  EXPECT_EQ(read_slspec(folder.write("slspec", "0 2 1"), 3), (SliceGroups{{0}, {2}, {1}}));
  EXPECT_EQ(read_sidecar_timing(folder.write("json", R"({"SliceTiming": [0, 0.2, 0.1, 0.0025, 0.1975, 0.1]})"), 6),
            groups);
  EXPECT_EQ(read_sidecar_timing(
                folder.write("json", R"({"SliceTiming": [1, 2, 0, 1, 2, 0], "SliceEncodingDirection": "k-"})"), 6),
            groups);
  EXPECT_EQ(in_listed_order(multiband_groups(6, 2, 0), folder.write("order", "0 2 1")), groups);
  EXPECT_EQ(multiband_groups(5, 2, -1), (SliceGroups{{2}, {0, 3}, {1, 4}}));

  EXPECT_THAT(slspec_error("0 0.1 0.2 0 0.1 0.2"), HasSubstr("looks like a time"));
  EXPECT_THAT(slspec_error("1 4\n2 5\n3 6"), HasSubstr("count them from 0"));
  EXPECT_THAT(slspec_error("0 3\n1 4"), HasSubstr("0 entries for slice 2"));
  EXPECT_THAT(input_error_of([&] { read_sidecar_timing(folder.write("json", "{}"), 6); }), HasSubstr("SliceTiming"));
  EXPECT_THAT(input_error_of([] { multiband_groups(7, 2, 0); }), HasSubstr("--mb_offs"));
}

class FslImages : public testing::Test {
 protected:
  std::string write(const std::string& name, OutputType type, const FslHeader& header,
                    std::vector<float> samples) const {
    FslWriter(folder / name, type, header, std::ssize(samples) / header.grid().voxels()).append(samples);
    return folder / name;
  }
  static std::vector<float> in_memory(const FslImage& image) {
    std::vector<float> samples(image.volumes() * image.grid().voxels());
    image.read(samples);
    image.reorient(samples);
    return samples;
  }

  const CentredGrid grid{{5, 4, 3}, {2, 3, 4}};
  const OutputType plain{.is_compressed = false};
  Folder folder;
};

TEST_F(FslImages, SurviveEveryOutputType) {
  const std::vector<float> samples = noise(3 * grid.voxels());
  for (int kind = 0; kind < 8; ++kind) {
    const FslImage image(write("a.b" + std::to_string(kind), {(kind & 1) != 0, (kind & 2) != 0, (kind & 4) != 0},
                               FslHeader(grid), samples));
    EXPECT_EQ(in_memory(image), samples) << kind;
    EXPECT_EQ(image.files().size(), 1 + (kind & 1));
    EXPECT_EQ(image.grid().spacing.z, 4);
  }
}

TEST_F(FslImages, AreReversedInMemoryIfTheirDeterminantIsPositive) {
  std::vector<float> samples = noise(grid.voxels());
  write_image(folder / "positive.nii", {{.size = {5, 4, 3}}, samples});
  const FslImage image(folder / "positive");
  EXPECT_EQ(in_memory(image)[0], samples[4]);
  EXPECT_EQ(read_image(write("back", plain, image.header(), in_memory(image)) + ".nii").samples, samples);
}

TEST_F(FslImages, KeepTheHeaderAndItsExtensionsButNotItsScaling) {
  write("source", plain, FslHeader(grid), std::vector<float>(2 * grid.voxels(), 3));
  std::string bytes = folder.read("source.nii");
  const auto set = [&](size_t offset, auto value) { std::memcpy(&bytes[offset], &value, sizeof(value)); };
  bytes.insert(352, std::string("\x10\0\0\0\x06\0\0\0comment.", 16));
  bytes[348] = 1;
  bytes.replace(148, 5, "TE=68");
  set(92, 3.5F), set(108, 368.0F), set(112, 2.0F), set(116, 1.0F);
  const FslImage image(folder.write("source.nii", bytes));
  write("copy", plain, image.header(), in_memory(image));
  set(112, 1.0F), set(116, 0.0F);
  EXPECT_EQ(folder.read("copy.nii").substr(0, 368), bytes.substr(0, 368));
  EXPECT_EQ(read_image(folder / "copy.nii").samples[0], 7);
}

TEST_F(FslImages, NameWhatIsWrongWithThem) {
  const auto error_of = [&](const char* name) { return input_error_of([&] { in_memory(FslImage(folder / name)); }); };
  EXPECT_THAT(error_of("absent"), HasSubstr("absent: there is no NIfTI image"));
  write("twice", {}, FslHeader(grid), noise(40 * grid.voxels()));
  write("twice", plain, FslHeader(grid), noise(2 * grid.voxels()));
  EXPECT_THAT(error_of("twice"), AllOf(HasSubstr("twice.nii.gz or"), HasSubstr("twice.nii;")));
  folder.write("cut.nii.gz", folder.read("twice.nii.gz").substr(0, 5000));
  EXPECT_THAT(error_of("cut"), HasSubstr("cut.nii.gz is truncated"));
  folder.write("short.nii", folder.read("twice.nii").substr(0, 700));
  EXPECT_THAT(error_of("short"), HasSubstr("short.nii is truncated"));
  folder.write("nan.nii", folder.read("twice.nii").replace(352 + 4 * 66, 4, "\xff\xff\xff\x7f"));
  EXPECT_THAT(error_of("nan"), HasSubstr("nan.nii holds NaN at voxel (1, 1, 0) of volume 1"));
}

TEST_F(FslImages, PlaceAFieldByItsFlirtMatrix) {
  const CentredGrid wide{{14, 12, 12}, {3, 3, 3}};
  std::vector<float> ramp(wide.voxels());
  for (int64_t at = 0; at < wide.voxels(); ++at) ramp[at] = 3.0F * voxel_at(at, wide.size).y;  // FLIRT's y, in mm.
  const std::string field = write("field", plain, FslHeader(wide), ramp);
  const FslImage series(write("series", plain, FslHeader(grid), noise(grid.voxels())));
  // The series' x is the field's y less 12 mm.
  const Path matrix = folder.write("matrix", "0 1 0 -12\n-1 0 0 25\n0 0 1 -10\n0 0 0 1\n");
  EXPECT_NEAR(FieldFile::from_image(field, matrix, series).read_hz()[offset_of({3, 2, 1}, grid.size)], 18, 0.01);
  EXPECT_THAT(input_error_of([&] { FieldFile::from_image(field, {}, series); }),
              AllOf(HasSubstr("14 x 12 x 12"), HasSubstr("5 x 4 x 3")));
  folder.write("matrix", "2 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n");
  EXPECT_THAT(input_error_of([&] { FieldFile::from_image(field, matrix, series); }), HasSubstr("not a rigid"));
}

TEST(TopupField, IsTheOneThatTopupWrote) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Path set = shared_data() / "dwi/prisma-mb3-appa";
  const FieldFile field = FieldFile::from_topup(set / "fsl/topup", FslImage(set / "dwi"));
  EXPECT_LT(relative_l2(field.read_hz(), read_image(set / "fsl/topup_field.nii.gz").samples), 1e-5);
  EXPECT_NEAR(to_eddy(field.poses[1])[0], 0.044, 1e-3);  // The inverse of topup's.
}

TEST(TopupField, HasItsSecondKnotOnTheFirstVoxel) {
  const std::vector<float> line = spline_field(std::vector<float>{0, 6, 0, 0, 0}, {5, 1, 1}, {3, 1, 1}, {7, 1, 1});
  const double across = 4.0 / 9;  // One knot along y and z weighs 2/3 each.
  EXPECT_NEAR(line[0], 4 * across, 1e-6);
  EXPECT_NEAR(line[3], 1 * across, 1e-6);
  EXPECT_EQ(line[6], 0);
}

TEST(EddyFiles, ParametersAndCheckpointsComeBack) {
  const Folder folder;
  check_property(20, [&] {
    const int terms = *rc::gen::element(0, 4, 10, 20);
    Estimate estimate{.parameters = std::vector<VolumeParameters>(any_integer(1, 4)),
                      .replaced_slices = {{{1, 2}, noise(any_integer(0, 9))}}};
    for (VolumeParameters& placement : estimate.parameters) {
      placement.pose = pose_from_eddy({any_real(-9, 9), 0, 1, any_real(-1, 1), any_real(-1, 1), any_real(-1, 1)});
      for (int k = 0; k < terms; ++k) placement.eddy_hz[k] = any_integer(-99, 99);
    }
    const auto read = read_parameters(folder.write("p", parameters_text(estimate.parameters, terms)),
                                      std::ssize(estimate.parameters));
    RC_ASSERT(read.back().eddy_hz == estimate.parameters.back().eddy_hz);
    RC_ASSERT(norm(read[0].pose({50, 60, 70}) - estimate.parameters[0].pose({50, 60, 70})) < 1e-6);
  });
}

TEST(MovementOverTime, IsReadBackAsMeanPosesAndStrays) {
  const Folder folder;
  check_property(20, [&] {
    std::vector<VolumeParameters> parameters(2), found(2);
    parameters[1].pose = pose_from_eddy({any_real(-9, 9), 0, 1, any_real(-1, 1), any_real(-1, 1), any_real(-1, 1)});
    std::vector<RigidParameters> excitation_offsets(6);
    for (int k = 0; k < 6; ++k)
      excitation_offsets[5][k] = -(excitation_offsets[3][k] = any_real(-1, 1) * (k < 3 ? 9 : 0.15));
    const Path path = folder.write("m", movement_over_time_text(parameters, excitation_offsets));
    const std::vector<RigidParameters> read = offsets_from_mean(read_movement_over_time(path, 2, 3), found);
    RC_ASSERT(norm(found[1].pose({50, 60, 70}) - parameters[1].pose({50, 60, 70})) < 1e-6);
    for (int k = 0; k < 6; ++k) RC_ASSERT(std::abs(read[5][k] - excitation_offsets[5][k]) < 1e-6);
  });
}

}  // namespace
}  // namespace twinvox::test
