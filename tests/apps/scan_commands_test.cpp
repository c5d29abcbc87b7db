#include <cstring>

#include "io/scanner/geometry_xml.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;

class Scans : public testing::Test, protected InFolder {
 protected:
  void simulate(const std::string& orbit, const std::string& detector) const {
    succeed("twinvox geometry --sid 1000 --sdd 1500 -o true.xml " + orbit);
    succeed(
        "twinvox phantom projections --backend cpu -g true.xml -o p.mha --phantomscale 100,70,90 --offset 0.1,0,0.05 " +
        detector);
  }

  void expect_refusal(const std::string& command, const std::string& cause) const {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  /// The line integrals that twinvox makes of a centred scan.
  std::vector<float> integrals(const std::string& input) const {
    succeed("twinvox weight --backend cpu -p . -o out.mha " + input);
    return read_image(folder / "out.mha").samples;
  }

  const std::string scan = " --backend cpu -p . -r '^p.mha$' ";
};

template <typename Value>
void put_field(std::string& bytes, Value value, size_t at = std::string::npos) {
  at = std::min(at, bytes.size());
  bytes.resize(std::max(bytes.size(), at + sizeof(value)));
  std::memcpy(&bytes[at], &value, sizeof(value));
}

// 4 x 2 pixels, whose last three need residuals of one, two and four bytes.
const std::vector<int32_t> varian_counts{1000, 1010, 1020, 1030, 2000, 2005, 3000, 100000};

std::string varian_pixels() {
  std::string bytes;
  for (int at = 0; at < 5; ++at) put_field(bytes, varian_counts[at]);
  put_field<int8_t>(bytes, -5);
  put_field<int16_t>(bytes, 985);
  put_field<int32_t>(bytes, 96990);
  return bytes;
}

std::string hnd_file() {
  std::string bytes(1024, 0);
  put_field(bytes, 4, 120);
  put_field(bytes, 2, 124);
  put_field(bytes, 0.5, 352);
  put_field(bytes, 0.5, 360);
  return bytes + '\x24' + varian_pixels();
}

std::string xim_file() {
  std::string bytes("VMS.XI\0\0", 8);
  for (const int field : {3, 4, 2, 32, 4, 1, 1}) put_field(bytes, field);
  bytes += '\x24';
  put_field(bytes, 27);
  bytes += varian_pixels();
  for (const int field : {32, 0, 5}) put_field(bytes, field);
  for (const std::string name : {"PixelWidth", "PixelHeight", "KVSourceRtn", "KVDetectorLat", "KVDetectorLng"}) {
    put_field(bytes, static_cast<int>(name.size()));
    bytes += name;
    put_field(bytes, 1);
    put_field(bytes, name.starts_with("Pixel") ? 0.05 : 0.0);
  }
  return bytes;
}

TEST_F(Scans, CalibratesANoisyHalfFanFromTenPixelsOut) {
  simulate("-n 180 --proj_iso_x 102.4 --in_angle 0.7", "--size 256,96 --spacing 1,2.5 --poisson 100000");
  const Outcome outcome = succeed("twinvox calibrate" + scan + "--sid 1000 --sdd 1500 --proj_iso_x 92.4 -o found.xml");
  const ct::RtkView found = read_geometry(folder / "found.xml").views.front().rtk();
  EXPECT_NEAR(found.offset_x, 102.4, 0.03);
  EXPECT_NEAR(found.in_plane, 0.7, 0.06);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("reversed")));
}

TEST_F(Scans, DoubtsTheRollOfASphereAndReportsTheFit) {
  // The head is then round to a few percent, so rolling the detector hardly changes a view.
  succeed("twinvox geometry --sid 1000 --sdd 1500 -n 120 --proj_iso_x=-102.4 --in_angle 0.8 -o true.xml");
  succeed(
      "twinvox phantom projections --backend cpu -g true.xml -o p.mha --size 128,64 --spacing 2 "
      "--phantomscale 145,111,109 --poisson 10000");
  const Outcome outcome =
      succeed("twinvox calibrate" + scan + "--sid 1000 --sdd 1500 --proj_iso_x=-82.4 -o found.xml --report r.json");
  EXPECT_NEAR(read_geometry(folder / "found.xml").views.front().rtk().offset_x, -102.4, 0.16);
  EXPECT_THAT(outcome.err, HasSubstr("uncertain"));
  const nlohmann::json details = json_in("r.json")["details"];
  EXPECT_NEAR(details["offset_change_pixels"], -10, 0.08);
  EXPECT_GT(details["roll_error_degrees"], 0.1);
  EXPECT_EQ(details["confidence"], "low");
}

TEST_F(Scans, CalibratesInOneStepAndSeesAReversedTurn) {
  simulate("-n 90 --proj_iso_x 9", "--size 96,48 --spacing 4,5");
  const std::string rough = scan + "--sid 1000 --sdd 1500 ", volume = " --size 24 --spacing 8 -o ";
  succeed("twinvox calibrate" + rough + "-o found.xml --sheet sheet.png");
  succeed("twinvox fdk" + scan + "-g found.xml" + volume + "two.mha");
  succeed("twinvox fdk" + rough + "--calibrate" + volume + "one.mha");
  EXPECT_EQ(difference("one.mha", "two.mha"), 0);
  EXPECT_THAT(succeed("twinvox calibrate" + rough + "--arc=-360 -o found.xml").err, HasSubstr("reversed"));
  expect_refusal("twinvox calibrate" + rough + "--arc 120 -o found.xml", "opposite rays");
  expect_refusal("twinvox fdk" + rough + "--arc=-360 --calibrate" + volume + "one.mha", "reversed");
}

TEST_F(Scans, TakesNoBareHalfTurnForReversed) {
  succeed("twinvox geometry --sid 600 --sdd 900 -n 90 --arc 180 --proj_iso_x 9.9 --in_angle 1 -o true.xml");
  succeed(
      "twinvox phantom projections --backend cpu -g true.xml -o p.mha --size 96,64 --spacing 3 --phantomscale 60 "
      "--offset 0.2,0,0.1 --noise 0.3");
  succeed("twinvox calibrate" + scan + "--sid 600 --sdd 900 --arc 180 -o found.xml --report r.json");
  EXPECT_EQ(json_in("r.json")["details"]["looks_reversed"], false);
  EXPECT_NEAR(json_in("r.json")["details"]["offset_change_pixels"], 3.3, 0.03);
}

TEST_F(Scans, WritesAGeometryThatHoldsForImagesWithoutAnOrigin) {
  simulate("-n 60 --proj_iso_x=-9", "--size 96,48 --spacing 4,5");
  const std::string images = scan + "--size 24 --spacing 8 ", orbit = "--sid 1000 --sdd 1500 ";
  succeed("twinvox fdk" + images + "-g true.xml -o true.mha");
  Image views = read_image(folder / "p.mha");
  views.grid.origin = {};
  write_image(folder / "p.mha", views);
  succeed("twinvox calibrate" + scan + orbit + "-o found.xml --sheet sheet.png");
  succeed("twinvox fdk" + images + "-g found.xml -o two.mha");
  succeed("twinvox fdk" + images + orbit + "--calibrate -o one.mha");
  EXPECT_LT(difference("two.mha", "one.mha"), 1e-5);
  EXPECT_LT(difference("two.mha", "true.mha"), 0.005);

  views.grid.spacing = {1, 1, 1};
  write_image(folder / "p.mha", views);
  folder.write("a.xtekct",
               "SrcToObject=1000\nSrcToDetector=1500\nDetectorPixelSizeX=4\nDetectorPixelSizeY=5\nWhiteLevel=60000\n"
               "Projections=60\nAngularStep=-6\n");
  EXPECT_THAT(succeed("twinvox calibrate" + scan + "-g a.xtekct -o found.xml").err,
              HasSubstr("and --newspacing 4,5\n"));
  succeed("twinvox fdk" + images + "-g found.xml --newspacing 4,5 -o two.mha");
  EXPECT_LT(difference("two.mha", "one.mha"), 1e-5);
}

TEST_F(Scans, FitsWeighsAndReportsByTheCalibratedGeometryEvenIfTheGuessMissesTheDetector) {
  simulate("-n 60 --proj_iso_x 150", "--size 96,24 --spacing 4,10");
  const std::string rough = scan + "--sid 1000 --sdd 1500 --proj_iso_x 195 ", fit = "--fit --spacing 12 ";
  succeed("twinvox calibrate" + rough + "-o found.xml --sheet sheet.png");
  succeed("twinvox fdk" + scan + fit + "-g found.xml -o two.mha --report two.json");
  const std::string one_step = "twinvox fdk" + rough + fit + "--calibrate ";
  EXPECT_THAT(succeed(one_step + "-o one.mha --report one.json --html one.html").err, HasSubstr("weighting: applied"));
  EXPECT_TRUE(folder.read("one.mha") == folder.read("two.mha"));
  for (const char* name : {"displaced_weighting", "overlap_pixels", "voxels"})
    EXPECT_EQ(json_in("one.json")["details"][name], json_in("two.json")["details"][name]) << name;

  for (const char* part : {"--slab 1/2", "--slab 2/2", "--join 2"}) succeed(one_step + "-o joined.mha " + part);
  EXPECT_LT(difference("joined.mha", "two.mha"), 1e-5);
}

TEST_F(Scans, MendsRingsAndBadPixelsHoweverTheRunIsCut) {
  simulate("-n 60", "--size 96,24 --spacing 4,8");
  const std::string command = "twinvox fdk" + scan + "-g true.xml --size 48,12,48 --spacing 4,8,4 -o ";
  succeed(command + "clean.mha");
  Image views = read_image(folder / "p.mha");
  for (size_t at = 0; at < views.samples.size(); at += 96) {
    views.samples[at + 52] += 15;
    views.samples[at + 40] = 0;
  }
  write_image(folder / "p.mha", views);
  succeed(command + "faulty.mha");
  succeed(command + "mended.mha --rings 2 --bad-pixels");
  succeed(command + "cut.mha --rings 2 --bad-pixels --divisions 5");
  EXPECT_LT(difference("mended.mha", "clean.mha"), 0.015 * difference("faulty.mha", "clean.mha"));
  EXPECT_LT(difference("cut.mha", "mended.mha"), 1e-5);
}

TEST_F(Scans, FitsMasksAndScales) {
  simulate("-n 60", "--size 64,40 --spacing 6");
  succeed("twinvox fdk" + scan + "-g true.xml --fit --fov-mask --hounsfield 1.02 -o v.mha");
  const Image volume = read_image(folder / "v.mha");
  ASSERT_EQ(volume.grid.size, (Size3{63, 40, 63}));
  EXPECT_DOUBLE_EQ(volume.grid.spacing.x, 4);
  EXPECT_EQ(volume.samples[size_t{20} * 63], -1000);
  EXPECT_NEAR(volume.samples[(31 * 40 + 20) * 63 + 31], 0, 3);
}

TEST_F(Scans, ASinogramIsAStackOfSingleRows) {
  simulate("-n 90", "--size 96,1 --spacing 4");
  const Image views = read_image(folder / "p.mha");
  write_image(folder / "s.tif", {{.size = {96, 90, 1}}, views.samples});
  succeed(
      "twinvox fdk --backend cpu -p . -r s.tif --sinogram --newspacing 4 --neworigin -190,0,0 -g true.xml "
      "--size 48,1,48 --spacing 4 -o v.mha");
  succeed("twinvox fdk" + scan + "-g true.xml --like v.mha -o expected.mha");
  EXPECT_LT(difference("v.mha", "expected.mha"), 1e-6);
  EXPECT_NEAR(read_image(folder / "v.mha").samples[24 * 48 + 24], 1.02, 0.003);
}

TEST_F(Scans, DividesByTheFlatImageAndBridgesDeadPixels) {
  const Grid row = centred_grid({4, 1, 1}, {1, 1, 1});
  write_image(folder / "p.mha", {row, {60, 7, 120, 55}});
  write_image(folder / "flat.mha", {row, {110, 10, 220, 205}});
  write_image(folder / "dark.mha", {row, {10, 10, 20, 5}});
  const std::vector expected{std::log(2.0), std::log(2.0), std::log(2.0), std::log(4.0)};
  const std::string input = "-r '^p.mha' --sid 1000 --sdd 1500 ";
  EXPECT_LT(relative_l2(integrals(input + "--flat flat.mha --dark dark.mha"), expected), 1e-6);
  expect_refusal("twinvox weight -p . -o out.mha " + input + "--flat dark.mha --dark flat.mha", "swapped");
}

TEST_F(Scans, InterpolatesTheFlatsFromBeforeAndAfterAndHardens) {
  write_image(folder / "before.mha", {{.size = {2, 1, 2}}, {900, 1900, 1100, 2100}});
  write_image(folder / "after.nii.gz", {{.size = {2, 1, 1}}, {600, 1200}});
  write_image(folder / "p.mha", {{.size = {2, 1, 3}}, {500, 1000, 400, 800, 300, 600}});
  const std::string input = "-r '^p.mha$' --sid 100 --sdd 200 --flat before.mha --flat-after after.nii.gz";
  const float half = std::log(2.0F);
  EXPECT_THAT(integrals(input), testing::Each(testing::FloatNear(half, 1e-6F)));
  EXPECT_THAT(integrals(input + " --hardening 0.5"),
              testing::Each(testing::FloatNear(half + 0.5F * half * half, 1e-6F)));
}

TEST_F(Scans, RefusesCorrectionsThatLackWhatTheyNeed) {
  write_image(folder / "p.mha", {{.size = {8, 8, 4}}, std::vector<float>(256, 0.5F)});
  for (const auto& [flags, cause] : std::map<std::string, std::string>{
           {"--paganin 100", "give --energy"},
           {"--paganin 100 --energy 20", "give --propagation"},
           {"--paganin 1000 --energy 20 --propagation 100 --newspacing 1e-6", "are in mm"},
           {"--energy 20", "only by --paganin"},
           {"--zingers 0.1", "needs counts"},
           {"--partial-rings", "needs --rings"},
           {"--flat-after p.mha", "needs --flat"},
           {"--hardening 0.1 --wpc 0,1", "short form of --wpc"}})
    expect_refusal("twinvox fdk" + scan + "--sid 100 --sdd 0 --size 4 -o v.mha " + flags, cause);
}

TEST_F(Scans, TakesARowThatTheFlatImageLeavesDarkForAir) {
  const Grid rows = centred_grid({2, 2, 1}, {1, 1, 1});
  write_image(folder / "p.mha", {rows, {50, 50, 0, 0}});
  write_image(folder / "flat.mha", {rows, {100, 100, 0, 0}});
  const std::vector expected{std::log(2.0), std::log(2.0), 0.0, 0.0};
  EXPECT_LT(relative_l2(integrals("-r '^p.mha' --sid 1000 --sdd 1500 --flat flat.mha"), expected), 1e-6);
}

TEST_F(Scans, TakesNoXimPropertiesForPixels) {
  const std::string command = "twinvox weight -p . -o out.mha --sid 1000 --sdd 1500 -r a.xim";
  std::string wider_residuals = xim_file();
  wider_residuals[36] = '\x25';
  folder.write("a.xim", wider_residuals);
  expect_refusal(command, "a.xim is damaged");

  std::string uncompressed = xim_file().substr(0, 28);
  for (const int field : {0, 4, 1000}) put_field(uncompressed, field);
  folder.write("a.xim", uncompressed + xim_file().substr(72));
  expect_refusal(command, "fewer pixels");
}

TEST_F(Scans, RefusesAnotherMakersGeometry) {
  folder.write("a.hnd", hnd_file());
  folder.write("_Frames.xml",
               "<Frames><Frame><GantryAngle>0</GantryAngle><UCentre>0</UCentre><VCentre>0</VCentre></Frame></Frames>");
  expect_refusal("twinvox weight -p . -o out.mha -r hnd -g _Frames.xml", "gives no CalibratedSAD");
}

TEST_F(Scans, ReadsVarianFilesAndRefusesCutOnes) {
  folder.write(
      "scan.xml",
      "<Scan><SAD>1000</SAD><SID>1500</SID><CalibratedSAD>1000</CalibratedSAD><CalibratedSID>1500</CalibratedSID>"
      "<CalibratedDetectorOffsetX>0</CalibratedDetectorOffsetX><CalibratedDetectorOffsetY>0</"
      "CalibratedDetectorOffsetY></Scan>");
  std::vector<double> expected(varian_counts.size());
  std::ranges::transform(varian_counts, expected.begin(), [](int count) { return std::log(139000.0 / count); });
  for (const auto& [name, bytes] : {std::pair<std::string, std::string>("a.hnd", hnd_file()), {"a.xim", xim_file()}}) {
    folder.write(name, bytes);
    EXPECT_LT(relative_l2(integrals("-g scan.xml -r " + name), expected), 1e-6);
    for (const size_t length : {size_t{20}, bytes.size() / 2, bytes.size() - 1}) {
      folder.write(name, bytes.substr(0, length));
      expect_refusal("twinvox weight -p . -o out.mha -g scan.xml -r " + name, name + " is damaged");
    }
  }
}

TEST_F(Scans, ReadsElektaFiles) {
  std::string bytes;
  for (const uint16_t field : {0x7000, 0x44, 0, 0, 0, 0, 1, 1, 10, 12, 1}) put_field(bytes, field);
  bytes.resize(68);
  for (int pixel = 0; pixel < 120; ++pixel) put_field<uint16_t>(bytes, 49152);
  folder.write("a.his", bytes);
  folder.write("_Frames.xml",
               "<ProjectionSet><Frames><Frame><GantryAngle>-90</GantryAngle><UCentre>0</UCentre><VCentre>1</VCentre></"
               "Frame></Frames></ProjectionSet>");
  EXPECT_LT(relative_l2(integrals("-g _Frames.xml -r his"), std::vector(8, std::log(4.0))), 1e-6);
  folder.write("_Frames.xml", "<ProjectionSet><Frames/></ProjectionSet>");
  expect_refusal("twinvox weight -p . -o out.mha -g _Frames.xml -r his", "lists no frames");
}

TEST_F(Scans, ReadsANikonFolder) {
  folder.write("a (1).xtekct",
               "[XTekCT]\r\nName=a (1)\r\nSrcToObject=100\r\nSrcToDetector=900\r\nDetectorPixelSizeX=0.2\r\n"
               "DetectorPixelSizeY=0.2\r\nWhiteLevel=60000.0\r\nProjections=2\r\nAngularStep=180\r\n");
  for (const std::string name : {"a (1)_0001.tif", "a (1)_0002.tif", "other_0001.tif"})
    write_image(folder / name, {centred_grid({4, 2, 1}, {1, 1, 1}), noise(8)});
  EXPECT_EQ(integrals("-g *.xtekct --neworigin=-0.3,-0.1,0").size(), 16U);
  EXPECT_DOUBLE_EQ(read_image(folder / "out.mha").grid.spacing.x, 0.2);
  folder.write("b.xtekct", "[XTekCT]\nProjections=2\n");
  expect_refusal("twinvox fdk -g b.xtekct -o v.mha", "gives no SrcToObject");
}

TEST_F(Scans, FindsNikonImagesInTheirSubfolderAndWarnsOfUnusedSettings) {
  folder.write("a.xtekct",
               "InputFolderName=raw\\views\nSrcToObject=100\nSrcToDetector=900\nDetectorPixelSizeX=0.2\n"
               "DetectorPixelSizeY=0.2\nWhiteLevel=60000\nProjections=1\nAngularStep=360\nCoefX2=0.25\n");
  create_directories(folder / "raw/views");
  write_image(folder / "raw/views/a_0001.tif", {centred_grid({4, 2, 1}, {1, 1, 1}), noise(8)});
  EXPECT_THAT(succeed("twinvox weight --backend cpu -g a.xtekct --neworigin=-0.3,-0.1,0 -o out.mha").err,
              HasSubstr("sets CoefX2, which is not applied"));
  EXPECT_LT(relative_l2(read_image(folder / "out.mha").samples, noise(8)), 1e-6);
}

TEST_F(Scans, ReadsDecimalCommasOnlyWhereThePixelSizeHasOne) {
  write_image(folder / "a_0001.tif", {centred_grid({4, 2, 1}, {1, 1, 1}), noise(8)});
  const auto describe = [&](const std::string& pixel, const std::string& step) {
    folder.write("a.xtekct", "SrcToObject=100\nSrcToDetector=1,127\nWhiteLevel=60000\nProjections=1\nAngularStep=" +
                                 step + "\nDetectorPixelSizeX=" + pixel + "\nDetectorPixelSizeY=" + pixel);
  };
  describe("0,127", "0,5");
  integrals("-g a.xtekct --neworigin=-0.19,-0.06,0");
  EXPECT_DOUBLE_EQ(read_image(folder / "out.mha").grid.spacing.x, 0.127);
  describe("0.127", "0.5");
  expect_refusal("twinvox fdk -g a.xtekct -o v.mha", "SrcToDetector is '1,127'");
  describe("0,127", "0,0");
  expect_refusal("twinvox fdk -g a.xtekct -o v.mha", "AngularStep may not be 0");
}

}  // namespace
}  // namespace twinvox::test
