// A scanner's folder, laid out and signed as its real files are, reconstructs to the object and not its mirror image.

#include <fmt/format.h>
#include <tiffio.h>

#include <numeric>

#include "io/scanner/scanner_images.h"
#include "tests/support/program.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class ScannerFolders : public testing::Test, protected InFolder {
 protected:
  static constexpr int views = 90;
  /// From a supine patient who lies head first to the gantry.
  static constexpr Mat3 head_first{{{1, 0, 0}, {0, 0, 1}, {0, -1, 0}}};
  using Properties = std::map<std::string, double>;

  void write_xim(const std::string& name, const std::vector<uint32_t>& pixels, Properties properties) const {
    std::string bytes("\0VMS.XI\0", 8);
    const auto add = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
    const int columns = pixels.empty() ? 0 : 56;
    for (const int field : {0, columns, columns, 20, 4, 0, 4 * columns * columns}) add(field);
    std::ranges::for_each(pixels, add);
    properties.insert({{"PixelWidth", 0.28}, {"PixelHeight", 0.28}, {"KVDetectorLat", -4}, {"KVDetectorLng", 0}});
    properties.insert({"CouchRtn", 3.4028e38});
    for (const int field : {0, static_cast<int>(properties.size())}) add(field);
    for (const auto& [key, value] : properties) {
      add(static_cast<int>(key.size()));
      bytes += key;
      add(1);
      add(value);
    }
    folder.write(name, bytes);
  }

  /// Behind a bowtie filter, which sags as the gantry turns if `sags`.
  static std::vector<uint32_t> open_beam(double gantry, double output, bool sags) {
    std::vector<uint32_t> counts(size_t{56} * 56);
    for (size_t at = 0; at < counts.size(); ++at) {
      const double lean = sags ? 0.3 * std::abs(wrap(gantry, 360) / 180 - 1) : 0;
      counts[at] = std::lround(output * (1 + (6 - 9 * lean) * static_cast<double>(at % 56) / 56));
    }
    return counts;
  }

  void write_truebeam(const std::string& version, const Properties& more = {}) const {
    const bool has_turns = version != "2.0";
    for (int view = 0; view < views; ++view) {
      const double gantry = 360.0 * view / views, output = 9000 + 500 * (view % 5);
      const ct::Geometry one{{ct::RtkView{.gantry = 180 - (gantry + 90), .sid = 1000, .sdd = 1500, .offset_x = -40}}};
      const Grid downwards = centred_grid({56, 56, 1}, {2.8, 2.8, 1}, {{{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}});
      std::vector<uint32_t> counts = open_beam(gantry, output, has_turns);
      std::ranges::transform(counts, integrals_of(beaded_body(), one, downwards).samples, counts.begin(),
                             [](double beam, double integral) { return std::lround(beam * std::exp(-integral)); });
      counts[28 * 56 + 40] = 0;
      Properties properties{
          {"KVSourceRtn", gantry + 90}, {"GantryRtn", gantry}, {"KVNormChamber", view == 7 ? 0 : output}};
      for (const auto& [key, value] : more) properties[key] = value * view;
      write_xim(fmt::format("Acquisitions/31/Proj_{:05}.xim", view + 1), counts, properties);
    }
    write_xim("Acquisitions/31/Proj_00000.xim", {}, {});
    const auto write_blank = [&](const std::string& name, double gantry, double output) {
      write_xim("calibrations/Air-Half-Bowtie-125KV/Current/FilterBowtie" + name, open_beam(gantry, 2000, has_turns),
                {{"GantryRtn", gantry}, {"KVNormChamber", output}});
    };
    if (!has_turns) write_blank(".xim", 0, 2000);
    for (int k = 0; has_turns && k < 4; ++k) {
      write_blank(fmt::format("_CC_{}.xim", k), 90 * k, 2000);
      write_blank(fmt::format("_CW_{}.xim", k), 90 * k, 500);
    }
    folder.write("Scan.xml",
                 fmt::format("<v:Scan xmlns:v='urn:scan' Version='{}.0.0'><v:Acquisitions><v:SAD>1000</v:SAD>"
                             "<v:SID>1500</v:SID><v:StartAngle>0</v:StartAngle><v:StopAngle>360</v:StopAngle>"
                             "<v:Bowtie>Half</v:Bowtie></v:Acquisitions></v:Scan>",
                             version));
  }

  /// With the axis 5 mm towards higher columns, and the first view again at the end.
  void write_nikon_images() const {
    const ct::RtkView first{.gantry = -20, .sid = 400, .sdd = 600, .source_x = -5, .offset_x = -5};
    const Image integrals = integrals_of(beaded_body(), ct::circular_geometry(first, views, -360),
                                         centred_grid({72, 56, 1}, {2.8, 2.8, 1}));
    for (int number = 1; number <= views + 1; ++number) {
      std::vector<uint16_t> counts(size_t{72} * 56);
      for (size_t at = 0; at < counts.size(); ++at)
        counts[at] = std::lround(60000 * std::exp(-integrals.samples[(number - 1) % views * counts.size() + at]));
      TIFF* tiff = TIFFOpen((folder / fmt::format("a_{:04}.tif", number)).c_str(), "w");
      for (const auto& [tag, value] :
           {std::pair(TIFFTAG_IMAGEWIDTH, 72), {TIFFTAG_IMAGELENGTH, 56}, {TIFFTAG_BITSPERSAMPLE, 16}})
        TIFFSetField(tiff, tag, value);
      TIFFWriteRawStrip(tiff, 0, counts.data(), 2 * std::ssize(counts));
      TIFFClose(tiff);
    }
  }

  void write_xtekct(const std::string& name, const std::string& lines, double pixel = 2.8) const {
    folder.write(name,
                 fmt::format("[XTekCT]\r\nName=a\r\nSrcToObject=400\r\nSrcToDetector=600\r\nDetectorPixelSizeX={0}\r\n"
                             "DetectorPixelSizeY={0}\r\nWhiteLevel=60000\r\nProjections=90\r\nInitialAngle=20\r\n"
                             "AngularStep=4\r\n{1}\r\n[Xrays]\r\nName=160 \xB5"
                             "A\r\n",
                             pixel, lines));
  }

  Outcome attempt(const std::string& options) const {
    return run("twinvox fdk --backend cpu --size 28 --spacing 4 -o v.mha -g " + options);
  }

  /// Returns what it said.
  std::string expect_body(const std::string& options, const Mat3& to_gantry = {}) const {
    const Outcome outcome = attempt(options);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_LT(density_error(read_image(folder / "v.mha"), beaded_body(), to_gantry), 0.2) << options;
    return outcome.err;
  }

  void expect_refusal(const std::string& options, const std::string& cause) const {
    const Outcome outcome = attempt(options);
    EXPECT_EQ(outcome.code, 2) << options;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
};

TEST_F(ScannerFolders, ATrueBeamExportGivesThePatient) {
  for (const std::string version : {"2.0", "2.7"}) {
    std::filesystem::remove_all(folder / "calibrations");
    write_truebeam(version);
    const std::string said = expect_body("Scan.xml", head_first);
    EXPECT_THAT(said,
                testing::AllOf(HasSubstr("HFS is assumed"), HasSubstr("Blank scan: "), Not(HasSubstr("warning"))));
    std::filesystem::rename(folder / "v.mha", folder / (version + ".mha"));
  }
  EXPECT_LT(difference("2.7.mha", "2.0.mha"), 1e-3);
  expect_body("Scan.xml -p Acquisitions/31 -r xim --patient-position FFP", {{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}});
}

TEST_F(ScannerFolders, ATrueBeamExportNamesWhatItLacks) {
  write_truebeam("2.0");
  std::filesystem::rename(folder / "calibrations/Air-Half-Bowtie-125KV/Current/FilterBowtie.xim", folder / "blank.xim");
  EXPECT_THAT(attempt("Scan.xml").err, HasSubstr("warning: there is no blank scan"));
  expect_body("Scan.xml --flat blank.xim", head_first);
  write_truebeam("2.0", {{"CouchLng", 0.1}});
  expect_refusal("Scan.xml", "the couch moved");
  write_truebeam("2.0", {{"ImageFlipped", 1}});
  EXPECT_THAT(attempt("Scan.xml").err, HasSubstr("ImageFlipped"));
  std::filesystem::remove_all(folder / "Acquisitions");
  expect_refusal("Scan.xml", "no Acquisitions/*/Proj_*.xim");
}

TEST_F(ScannerFolders, ARealXimFileIsRead) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Path file = shared_data() / "ct/varian-blank/FilterBowtie.xim";
  const Image blank = read_image(file);
  ASSERT_EQ(blank.grid.size, (Size3{1024, 768, 1}));
  EXPECT_EQ(std::accumulate(blank.samples.begin(), blank.samples.end(), 0.0), 6'087'751'423.0);
  EXPECT_EQ(blank.samples[384 * 1024 + 924], 15824);
  EXPECT_EQ(xim_properties(file).required("KVNormChamber"), 90870);
}

TEST_F(ScannerFolders, ANikonScanTurnsItsWayAboutItsRecordedAxis) {
  write_nikon_images();
  for (const std::string axis : {"ObjectOffsetX=5", "CentreOfRotationTop=7.5\r\nCentreOfRotationBottom=7.5"}) {
    write_xtekct("a.xtekct", axis);
    EXPECT_THAT(expect_body("a.xtekct"), Not(HasSubstr("warning")));
  }
  write_xtekct("a.xtekct", "");
  attempt("a.xtekct");
  EXPECT_GT(density_error(read_image(folder / "v.mha"), beaded_body()), 0.2);
  write_xtekct("a_recon.xtekct", "ObjectOffsetX=5\r\nObjectRoll=0.1");
  EXPECT_THAT(expect_body("a.xtekct"), HasSubstr("ObjectRoll, which is not applied"));
}

TEST_F(ScannerFolders, ANikonScanThatDoesNotAddUpIsNamed) {
  write_nikon_images();
  write_xtekct("a.xtekct", "ObjectOffsetX=5\r\nDetectorPixelsX=144\r\nDetectorPixelsY=112", 1.4);
  EXPECT_THAT(expect_body("a.xtekct"), HasSubstr("binned by 2"));
  write_xtekct("a.xtekct", "ObjectOffsetX=5\r\nDetectorPixelsX=100\r\nDetectorPixelsY=100");
  expect_refusal("a.xtekct", "DetectorPixelsX");
  expect_body("a.xtekct --newspacing 2.8");
  write_xtekct("a.xtekct", "", 0);
  expect_refusal("a.xtekct", "DetectorPixelSizeX must be above 0");
  write_xtekct("a.xtekct", "SrcToObject=300");
  expect_refusal("a.xtekct", "SrcToObject twice");
  write_xtekct("a.xtekct", "");
  std::filesystem::rename(folder / "a_0001.tif", folder / "flat.tif");
  expect_refusal("a.xtekct", "start at number 2");
  expect_refusal("a.xtekct -r tif", "has 91 views");
  std::filesystem::rename(folder / "flat.tif", folder / "a_0001.tif");
  std::filesystem::remove(folder / "a_0040.tif");
  for (const char* options : {"a.xtekct", "a.xtekct -r tif"})
    expect_refusal(options, "skip from a_0039.tif to a_0041.tif");
  const std::string said = succeed("twinvox fdk --backend cpu --size 8 -o v.mha -p . -r tif --sid 400 --sdd 600").err;
  EXPECT_THAT(said, testing::AllOf(HasSubstr("numbers skip"), HasSubstr("states no pixel size")));
}

}  // namespace
}  // namespace twinvox::test
