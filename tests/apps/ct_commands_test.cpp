#include <fmt/format.h>

#include "io/scanner/geometry_xml.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"

namespace twinvox::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class CtCommands : public OnBackend, protected InFolder {
 protected:
  /// Runs a command on this test's backend, and makes sure that it did.
  void compute(const std::string& command) const {
    succeed(command + " --report r.json --backend " + GetParam());
    EXPECT_EQ(json_in("r.json")["backend"], GetParam());
  }
};
TWINVOX_ON_BOTH_BACKENDS(CtCommands);

TEST_P(CtCommands, MatchRtkOnEveryStoredCase) {
  TWINVOX_NEEDS_SHARED_DATA();
  int cases = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(shared_data() / "ct")) {
    const std::string name = entry.path().stem(), place = entry.path().parent_path();
    if (!name.starts_with("args")) continue;
    std::string arguments = read_text(entry.path(), 1000);
    std::erase(arguments, '\n');
    succeed(fmt::format("-C '{}' twinvox fdk {} -o {} --backend {}", place, arguments, (folder / "v.mha").string(),
                        GetParam()));
    succeed(fmt::format("twinvox compare '{0}/expected{1}.mha' v.mha --mask '{0}/region{1}.mha' --tolerance 1e-4",
                        place, name.substr(4)));
    ++cases;
  }
  EXPECT_GE(cases, 15);
}

TEST_P(CtCommands, WeightAsRtkDoes) {
  TWINVOX_NEEDS_SHARED_DATA();
  const std::string place = shared_data() / "ct/rtk-cases/displaced-plus";
  compute(fmt::format("twinvox weight -p '{0}' -r projections.mha -g '{0}/geometry.xml' -o w.mha", place));
  succeed(fmt::format("twinvox compare '{}/expected_weighted.mha' w.mha --tolerance 1e-6", place));
}

TEST_P(CtCommands, MatchThePublishedSliceOfAOneRowScan) {
  TWINVOX_NEEDS_SHARED_DATA();
  const Path place = shared_data() / "ct/htc2022-ta";
  succeed("twinvox geometry -n 720 --sid 410.66 --sdd 553.74 -o g.xml");
  compute(fmt::format(
      "twinvox fdk -p '{}' -r sinogram.tif --sinogram --uppercrop 0,0,1 --newspacing 0.2 --neworigin -55.9,0,0 "
      "-g g.xml --size 512,1,512 --spacing 0.1483223 -o v.mha",
      place.string()));
  const std::vector<float> ours = read_image(folder / "v.mha").samples,
                           published = read_image(place / "reference_fbp.tif").samples;
  double squares = 0, count = 0;
  for (int row = 0; row < 512; ++row) {
    for (int column = 0; column < 512; ++column) {
      if (std::hypot(row - 255.5, column - 255.5) > 250) continue;
      squares += std::pow(ours[row * 512 + column] - published[row * 512 + column] / 0.1483223, 2);
      ++count;
    }
  }
  constexpr double acrylic = 0.0327;
  RecordProperty("rms_share", std::to_string(std::sqrt(squares / count) / acrylic));
  EXPECT_LT(std::sqrt(squares / count), 0.01 * acrylic);
}

TEST_P(CtCommands, RecoverThePhantomFromAHalfFanScan) {
  succeed("twinvox geometry -n 180 --sid 600 --sdd 1200 --proj_iso_x 120 -o g.xml");
  compute("twinvox phantom projections -g g.xml --dimension 128 --spacing 4 -o p.nrrd");
  compute("twinvox phantom volume --dimension 128 --spacing 2 -o truth.nii.gz");
  compute(
      "twinvox fdk -p . -r p.nrrd -g g.xml --like truth.nii.gz -o v.tif --preview v.png --preview-window 0.52,1.52");
  succeed("twinvox compare truth.nii.gz v.tif --min-psnr 25.4");
  const Image preview = read_image(folder / "v.png");
  ASSERT_EQ(preview.grid.size, (Size3{1552, 512, 1}));
  for (const int panel : {0, 1, 2}) {  // The middle of the head has a density of 1.02.
    EXPECT_NEAR(preview.samples[256 * 1552 + 520 * panel + 256], 127.5, 2) << panel;
    EXPECT_EQ(preview.samples[size_t{520} * panel], 0) << panel;
  }
}

TEST_P(CtCommands, WeightingBeforehandGivesTheSameVolume) {
  make_scan();
  const std::string from_weighted = "twinvox fdk -p . -r '^w.mha$' -g g.xml --like expected.mha -o b.mha ";
  compute(fdk + " --displaced-weights basic -o a.mha");
  compute("twinvox weight -p . -r '^p.mha$' -g g.xml -o w.mha");
  compute(from_weighted + "--nodisplaced");
  EXPECT_LE(difference("b.mha", "a.mha"), 1e-5);
  compute("twinvox weight -p . -r '^p.mha$' -g g.xml -o bounded.mha --minOffset 90 --maxOffset 90");
  EXPECT_EQ(folder.read("bounded.mha"), folder.read("w.mha"));

  succeed("twinvox geometry -n 36 --sdd 1500 --arc 220 -o g.xml");
  compute(fdk + " -o a.mha");
  compute("twinvox weight --parker -p . -r '^p.mha$' -g g.xml -o w.mha");
  compute(from_weighted + "--short 361");
  EXPECT_LE(difference("b.mha", "a.mha"), 1e-5);
}

TEST_P(CtCommands, AWideHalfFanScanIsTheSameInAnyBatches) {
  succeed("twinvox geometry -n 45 --sdd 1500 --proj_iso_x 110 -o g.xml");
  compute("twinvox phantom projections -g g.xml --size 1944,200 --spacing 0.15 -o p.mha");
  const std::string wide = "twinvox fdk -p . -r '^p.mha$' -g g.xml --size 150,20,150 --spacing 2,0.8,2";
  succeed(wide + " -o expected.mha --backend cpu");
  for (const int batch : {1, 2, 4, 16}) {
    compute(fmt::format("{} --subsetsize {} -o v.mha", wide, batch));
    EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5) << batch;
  }
}

class CommandLine : public testing::Test, protected InFolder {
 protected:
  void SetUp() override { make_scan(); }

  /// The command must fail with this code and message, and change no file.
  void expect_refused(const std::string& command, const std::string& message, int code = 2) const {
    const std::vector<std::string> before = folder.names();
    const std::string earlier = folder.read("expected.mha");
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.code, code) << command;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(folder.names(), before);
    EXPECT_EQ(folder.read("expected.mha"), earlier);
  }
};

TEST_F(CommandLine, TakesRtksSpellings) {
  folder.write("fdk.conf",
               "\xEF\xBB\xBF# scan 7\r\ndimension = 30,32,28\r\n\r\nspacing 1\r\nregexp = \"^p.mha$\"\r\nLowmem\r\n");
  for (const char* arguments :
       {"--path=. --reg '^p.mha$' -gg.xml --dim 30 --dim 32,28 --spacing=7,7 --origin -101.5 -l -v",
        "-p . -g g.xml --config fdk.conf --spacing 7 --direction 1,0,0,0,1,0,0,0,1"}) {
    succeed(std::string("twinvox fdk --hardware cpu -o v.mha ") + arguments);
    EXPECT_EQ(folder.read("v.mha"), folder.read("expected.mha"));
  }
}

TEST_F(CommandLine, TakesNoSlipInAConfigFileForAListInSilence) {
  const auto said = [&](const std::string& lines) {
    folder.write("fdk.conf", lines);
    return succeed("twinvox fdk -p . -r '^p.mha$' -g g.xml --size 8 -o v.mha --backend cpu --quiet --config fdk.conf")
        .err;
  };
  EXPECT_THAT(said("spacing = 2\nspacing = 4\n"), HasSubstr("--spacing is given more than once"));
  EXPECT_THAT(said("spacing = 4,5\n"), HasSubstr("for a fraction, write a point"));
  EXPECT_EQ(said("spacing = \"4.5\", '2' ,3 # fine\n"), "");
  const Vec3 spacing = read_image(folder / "v.mha").grid.spacing;
  EXPECT_THAT((std::array{spacing.x, spacing.y, spacing.z}), testing::ElementsAre(4.5, 2, 3));
}

TEST_F(CommandLine, WritesAPageOfValidTextWhateverTheNames) {
  succeed(fdk +
          " --backend cpu -o 'Pr\xFC"
          "fung.mha' --html v.html");
  EXPECT_THAT(folder.read("v.html"), HasSubstr("Pr\uFFFDfung"));
  EXPECT_EQ(folder.read("v.html").find('\xFC'), std::string::npos);
}

TEST_F(CommandLine, WritesEveryParameterOfAGeometry) {
  succeed(
      "twinvox geometry -o g.xml -n 4 -f 300 -a 200 --sid 1 --sdd 2 --proj_iso_x 3 --proj_iso_y 4 --source_x 5 "
      "--source_y 6 --out_angle 7 --in_angle -8 --rad_cyl 9");
  const ct::Geometry geometry = read_geometry(folder / "g.xml");
  EXPECT_EQ(geometry.views.at(3).rtk(), (ct::RtkView{90, 7, 352, 1, 2, 5, 6, 3, 4}));
  EXPECT_EQ(geometry.cylinder_radius, 9);
}

TEST_F(CommandLine, SaysWhatItDidUnlessQuiet) {
  const Outcome outcome = succeed(fdk + " -o v.mha --report r.json --threads 3");
  EXPECT_THAT(outcome.err, HasSubstr("overlap 16.5 pixels"));
  const auto report = json_in("r.json");
  EXPECT_EQ(report["format_version"], 1);
  EXPECT_EQ(report["threads"], 3);
  EXPECT_GT(report["stages"]["backproject"], 0);
  EXPECT_GT(report["peak_memory"]["host_bytes"], 0);
  EXPECT_EQ(report["details"]["displaced_weighting"], "fov");
  EXPECT_EQ(succeed(fdk + " -o v.mha --quiet").err, "");
}

TEST_F(CommandLine, ShowsAnExampleForEveryCommand) {
  for (const std::string command :
       {"fdk", "weight", "geometry", "phantom projections", "phantom volume", "compare", "verify", "devices"}) {
    EXPECT_THAT(succeed("twinvox " + command + " --help").out, HasSubstr("Example:\n  twinvox " + command));
  }
}

TEST_F(CommandLine, WritesThroughALink) {
  fs::create_directory(folder / "elsewhere");
  fs::create_symlink("elsewhere/real.mha", folder / "link.mha");
  succeed(fdk + " -o link.mha --backend cpu");
  EXPECT_EQ(folder.read("elsewhere/real.mha"), folder.read("expected.mha"));
}

TEST_F(CommandLine, KeepsThePermissionsOfAnOutputThatItReplaces) {
  fs::permissions(folder / "expected.mha", fs::perms::owner_read | fs::perms::owner_write);
  succeed(fdk + " -o expected.mha --backend cpu");
  EXPECT_EQ(fs::status(folder / "expected.mha").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CommandLine, FitsItsThreadsIntoALimitedAddressSpace) {
  succeed("prlimit --as=400000000 " + fdk + " -o v.mha --backend cpu --threads 200");
  EXPECT_EQ(folder.read("v.mha"), folder.read("expected.mha"));
}

TEST_F(CommandLine, RefusesBadUsage) {
  const std::vector<std::pair<std::string, std::string>> cases{{"--frobnicate", "unknown option --frobnicate"},
                                                               {"--new 1", "could mean"},
                                                               {"--hann", "needs a value"},
                                                               {"--hann 0,5", "not a number"},
                                                               {"--origin 1 2 3", "commas"},
                                                               {"--direction 1,0,0", "nine numbers"},
                                                               {"--direction 1,0,0,1,0,0,0,0,1", "singular"},
                                                               {"--backend gpu", "--backend takes"},
                                                               {"--memory lots", "not a size"},
                                                               {"--threads 0", "at least 1"},
                                                               {"--signal s.txt --dvf d.mha", "--signal"},
                                                               {"--i0 40000", "16-bit"},
                                                               {"-p ./////////////////// --newspacing 0", "at least"},
                                                               {"--size 1048577", "at most 1048576,"},
                                                               {"--patient-position prone", "HFS or HFP"},
                                                               {"--memory 1K", "too little host memory"},
                                                               {"--origin 0,9000,0", "no view sees"},
                                                               {"--neworigin 0", "axis misses the detector"},
                                                               {"--preview v.jpg", "*.png"},
                                                               {"--report expected.mha", "two outputs"}};
  for (const auto& [options, message] : cases)
    expect_refused(fdk + " -o expected.mha --backend cpu " + options, message);
  expect_refused(fdk, "--output FILE is required");
  expect_refused("twinvox phantom volume --size 1000000 -o expected.mha", "too large");
  expect_refused("twinvox phantom", "phantom volume");
}

TEST_F(CommandLine, RefusesBadFilesAndKeepsTheEarlierOutput) {
  const std::string overwrite = fdk + " -o expected.mha", pixels = folder.read("p.mha"),
                    geometry = folder.read("g.xml");
  folder.write("p.mha", pixels.substr(0, pixels.size() - 1));
  expect_refused(overwrite, "p.mha is truncated");
  folder.write("p.mha", pixels.substr(0, pixels.size() - 4) + std::string("\0\0\xC0\x7F", 4));
  expect_refused(overwrite, "p.mha holds NaN in view 35, row 47, column 39");
  succeed(fdk + " --uppercrop 1 -o cropped.mha");
  folder.write("p.mha", pixels);

  folder.write("g.xml", geometry.substr(0, geometry.size() / 2));
  expect_refused(overwrite, "broken XML");
  for (const char* views : {"35", "37"}) {
    succeed(std::string("twinvox geometry -o g.xml -n ") + views);
    expect_refused(overwrite, std::string("has 36 views, and the geometry g.xml has ") + views);
  }
}

TEST_F(CommandLine, RefusesOutputsThatCannotBeWritten) {
  expect_refused(fdk + " -o missing/v.mha", "no folder");
  expect_refused(fdk + " -o /proc/v.mha", "/proc");
  expect_refused(fdk + " -o p.mha", "both an input and an output");
  folder.write("c.conf", "hann = 0.5\n");
  expect_refused(fdk + " -o v.mha --config c.conf --report c.conf", "c.conf is both an input and an output");
  expect_refused(fdk + " -o expected.mha --report missing/r.json", "no folder");
  expect_refused("prlimit --fsize=20000 " + fdk + " -o expected.mha", "File too large", 4);
  if (fs::space(folder.path()).available < uintmax_t{4} << 40) {
    expect_refused("twinvox phantom volume --size 16384,16384,4096 -o expected.mha", "no space", 4);
  }
}

}  // namespace
}  // namespace twinvox::test
