#include <fmt/format.h>
#include <twinvox/ct.h>
#include <twinvox/dwi.h>
#include <twinvox/registration.h>

#include <future>
#include <regex>

#include "io/file/table.h"
#include "io/fsl/fsl_writer.h"
#include "io/fsl/scan_tables.h"
#include "tests/support/backends.h"
#include "tests/support/program.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

v1::Grid public_grid(const Grid& grid) {
  return {grid.size, {grid.spacing.x, grid.spacing.y, grid.spacing.z}, {grid.origin.x, grid.origin.y, grid.origin.z}};
}

/// Sets a variable of this process for as long as it lives.
class VariableForTest {
 public:
  VariableForTest(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  VariableForTest(const VariableForTest&) = delete;
  VariableForTest& operator=(const VariableForTest&) = delete;
  ~VariableForTest() { unsetenv(name_); }

 private:
  const char* name_;
};

/// The library is held to the program, which the other tests hold to the references.
class Library : public OnBackend, protected InFolder {
 protected:
  static v1::Backend demanded() { return GetParam() == "cpu" ? v1::Backend::cpu : v1::Backend::cuda; }
  static v1::RunOptions on_backend() { return v1::RunOptions().with_backend(demanded()); }
};
TWINVOX_ON_BOTH_BACKENDS(Library);

TEST_P(Library, ReconstructsAsTheProgramDoes) {
  succeed(
      "twinvox geometry -n 36 -a 230 -f -20 --sid 900 --sdd 1400 --proj_iso_x 60 --proj_iso_y 3 --source_x 5 "
      "--source_y -4 --out_angle 2 --in_angle -1 -o g.xml");
  succeed("twinvox phantom projections -g g.xml --size 40,48 --spacing 8,7 -o p.mha --backend cpu");
  const Image projections = read_image(folder / "p.mha");
  std::vector<v1::View> views(36, {0, 900, 1400, 60, 3, 5, -4, 2, -1});
  for (size_t k = 0; k < views.size(); ++k) views[k].gantry_angle = -20 + 230.0 * static_cast<double>(k) / 36;
  v1::Grid grid = v1::centred_grid({30, 32, 28}, {7, 7, 7});
  grid.direction = {0.8, 0, 0.6, 0, 1, 0, -0.6, 0, 0.8};

  const v1::FdkOptions plain;
  for (const auto& [flags, options] :
       {std::pair{"", plain},
        {" --pad 0.2 --hann 0.9 --hannY 0.6", plain.with_padding(0.2).with_hann(0.9, 0.6)},
        {" --patient-position FFS", plain.with_patient_position(v1::PatientPosition::ffs)},
        {" --nodisplaced --short 361", plain.with_displaced_weights(false).with_short_scan_gap(361)}}) {
    succeed(fdk + flags + " --direction 0.8,0,0.6,0,1,0,-0.6,0,0.8 -o v.mha --backend cpu --report r.json");
    std::vector<float> volume(size_t{30} * 32 * 28);
    const v1::Report report =
        v1::reconstruct(views, public_grid(projections.grid), projections.samples, grid, volume, options, on_backend());
    EXPECT_EQ(report.backend(), demanded());
    EXPECT_EQ(report.warnings(), json_in("r.json")["warnings"].get<std::vector<std::string>>());
    EXPECT_LT(relative_l2(volume, read_image(folder / "v.mha").samples), 1e-5) << flags;
  }
}

TEST_P(Library, TakesTheProgramsOptionsAndAnyArray) {
  succeed("twinvox geometry -n 30 --sid 400 --sdd 600 --proj_iso_x 4 -o g.xml");
  succeed("twinvox phantom projections -g g.xml --size 40,24 --spacing 10 -o p.mha --backend cpu");
  succeed("twinvox fdk -p . -r p.mha -g g.xml --size 20,16,18 --spacing 9 --hann 0.8 --fov-mask -o v.mha");
  const Image projections = read_image(folder / "p.mha");
  const v1::Grid detector = public_grid(projections.grid), grid = v1::centred_grid({20, 16, 18}, {9, 9, 9});
  const auto geometry =
      v1::Geometry::circular(detector, v1::Options().with("sid", 400).with("sdd", 600).with("proj_iso_x", 4));
  const std::vector<double> backwards(projections.samples.rbegin(), projections.samples.rend());
  const v1::Scan scan({detector, 1, &backwards.back(), v1::SampleType::float64, {-1, -40, -960, 0}}, geometry);

  std::vector<float> volume(size_t{20} * 16 * 18);
  const v1::Options options = v1::Options().with("hann", 0.8).with("fov-mask");
  EXPECT_EQ(v1::fdk(scan, grid, v1::Output(volume), options, on_backend()).backend(), demanded());
  EXPECT_LT(relative_l2(volume, read_image(folder / "v.mha").samples), 1e-5);
  EXPECT_THAT([&] { v1::cg(scan, grid, v1::Output(volume), options); },
              testing::ThrowsMessage<v1::InputError>(testing::HasSubstr("hann")));
  const v1::RunOptions stopping = on_backend().with_progress([](double) { throw std::domain_error("stop"); });
  EXPECT_THROW(v1::cg(scan, grid, v1::Output(volume), v1::Options().with("niterations", 9999), stopping),
               std::domain_error);
}

TEST_P(Library, RegistersAndResamples) {
  succeed("twinvox phantom volume --size 32 --spacing 8 -o head.mha --backend cpu");
  const Image head = read_image(folder / "head.mha");
  const v1::Grid grid = public_grid(head.grid);
  const v1::Image fixed(grid, head.samples);
  const std::array shift{v1::Transform({1, 0, 0, 8, 0, 1, 0, 0, 0, 0, 1, -16})};
  std::vector<float> moved(head.samples.size());
  EXPECT_EQ(v1::resample(fixed, grid, shift, v1::Output(moved), {}, on_backend()).backend(), demanded());
  const v1::Registration found =
      v1::register_images({grid, moved}, fixed, {}, v1::Options().with("metric", "squares"), {}, on_backend());
  EXPECT_EQ(found.report().backend(), demanded());
  EXPECT_THAT(found.transforms().at(0).matrix(), testing::Pointwise(testing::DoubleNear(0.2), shift[0].matrix()));
}

TEST_P(Library, TakesAPanelOnItsSideAndRefusesAnUnevenHelix) {
  const ct::Geometry geometry =
      ct::circular_geometry({.in_plane = 91, .sid = 400, .sdd = 600, .offset_y = 50}, 90, 360);
  const Image projections = integrals_of(beaded_body(), geometry, centred_grid({50, 60, 1}, {2.8, 2.8, 1}));
  std::vector<v1::View> views(geometry.views.size());
  for (size_t k = 0; k < views.size(); ++k) views[k] = {geometry.views[k].rtk().gantry, 400, 600, 0, 50, 0, 0, 0, 91};
  Image volume{centred_grid({28, 28, 28}, {4, 4, 4}), std::vector<float>(size_t{28} * 28 * 28)};
  const auto reconstruct = [&] {
    return v1::reconstruct(views, public_grid(projections.grid), projections.samples, public_grid(volume.grid),
                           volume.samples, {}, on_backend());
  };
  EXPECT_EQ(reconstruct().backend(), demanded());
  EXPECT_LT(density_error(volume, beaded_body()), 0.2);
  for (v1::View& view : views)
    view.source_offset_x = view.projection_offset_x = view.gantry_angle * view.gantry_angle / 1440;
  EXPECT_THAT(reconstruct, testing::ThrowsMessage<v1::InputError>(testing::HasSubstr("helix")));
}

TEST_P(Library, CorrectsAsTheProgramDoes) {
  succeed(
      "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o . --size 26,30,20 --voxel 7,7,8 --shells 1000 --directions 13 "
      "--dropouts 0.04 --field 10 --phase-axis x");
  succeed(
      "FSLOUTPUTTYPE=NIFTI twinvox eddy --imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt --bvecs=dwi.bvec "
      "--bvals=dwi.bval --field=field --niter=2 --repol --ref_scan_no=3 --out=o --backend cpu");
  const auto image = [&](const char* name) { return read_image(folder / name).samples; };
  std::vector<v1::Encoding> encodings;
  const ScanFiles files{folder / "dwi.bval", folder / "dwi.bvec", folder / "acqp.txt", folder / "index.txt"};
  Findings findings;
  for (const Encoding& scan : read_scans(files, 15, "dwi", findings).scans)
    encodings.push_back({scan.b, {2 * scan.gradient.x, 2 * scan.gradient.y, 2 * scan.gradient.z}, 0, 1, scan.readout});
  const std::vector<float> samples = image("dwi.nii"), brain = image("mask.nii");
  const std::vector<std::uint8_t> mask(brain.begin(), brain.end());

  std::vector<float> corrected(samples.size());
  const v1::EddyOptions options = v1::EddyOptions()
                                      .with_field(image("field.nii"))
                                      .with_iterations(2)
                                      .with_outliers_replaced(true)
                                      .with_reference(3);
  const v1::EddyResult result =
      v1::correct({{26, 30, 20}, {7, 7, 8}, encodings, samples, mask}, corrected, options, on_backend());
  EXPECT_EQ(result.report().backend(), demanded());
  EXPECT_LT(relative_l2(corrected, image("o.nii")), 1e-3);
  const auto parameters = read_table(folder / "o.eddy_parameters").rows;
  const auto gradients = read_table(folder / "o.eddy_rotated_bvecs").rows;
  for (int n = 0; n < 15; ++n) {
    for (int k = 0; k < 6; ++k) EXPECT_NEAR(result.movements().at(n)[k], parameters[n][k], k < 3 ? 0.01 : 2e-4);
    for (int k = 0; k < 3; ++k) EXPECT_NEAR(result.rotated_gradients().at(n)[k], gradients[k][n], 2e-4);
  }
  const std::string listed = folder.read("o.eddy_outlier_report");
  EXPECT_THAT(result.outliers(), testing::SizeIs(testing::AllOf(testing::Gt(0), std::ranges::count(listed, '\n'))));
  for (const v1::Outlier& outlier : result.outliers())
    EXPECT_THAT(listed, testing::HasSubstr(fmt::format("Slice {} in scan {} ", outlier.slice, outlier.volume)));
}

TEST_P(Library, WarnsAsTheProgramDoesOfAFlawedSeries) {
  // Its slices are too small to test for outliers.
  succeed(
      "FSLOUTPUTTYPE=NIFTI twinvox phantom dwi -o . --size 18,22,14 --voxel 9,9,10 --shells 1000 --directions 8 "
      "--field 60 --both-polarities");
  const FslImage stored(folder / "dwi.nii");
  const int64_t voxels = stored.grid().voxels();
  std::vector<float> samples = stored.read_like(stored), field = read_image(folder / "field.nii").samples;
  for (float& value : std::span(samples).last(samples.size() / 2)) value *= 1.2F;  // Another gain,
  samples[3 * voxels + voxels / 2 + 205] = 1e7;                                    // a wild value,
  for (float& hz : field) hz = -hz;                                                // and the wrong sign.
  FslWriter(folder / "flawed", {.is_compressed = false}, stored.header(), stored.volumes()).append(samples);
  FslWriter(folder / "negated", {.is_compressed = false}, stored.header(), 1).append(field);
  std::filesystem::rename(folder / "acqp.txt", folder / "encodings");  // As the library calls them.
  succeed(
      "FSLOUTPUTTYPE=NIFTI twinvox eddy --imain=flawed --mask=mask --acqp=encodings --index=index.txt "
      "--bvecs=dwi.bvec --bvals=dwi.bval --field=negated --niter=2 --repol --out=o --report=r.json --backend " +
      GetParam());

  std::vector<v1::Encoding> encodings;
  Findings findings;
  const ScanFiles files{folder / "dwi.bval", folder / "dwi.bvec", folder / "encodings", folder / "index.txt"};
  for (const Encoding& scan : read_scans(files, stored.volumes(), "dwi", findings).scans) {
    encodings.push_back({scan.b,
                         {scan.gradient.x, scan.gradient.y, scan.gradient.z},
                         scan.axis,
                         scan.readout > 0 ? 1 : -1,
                         std::abs(scan.readout)});
  }
  const std::vector<float> brain = read_image(folder / "mask.nii").samples, given = samples;
  const std::vector<std::uint8_t> mask(brain.begin(), brain.end());
  std::vector<float> corrected(samples.size());
  const v1::Report report =
      v1::correct({{18, 22, 14}, {9, 9, 10}, encodings, samples, mask}, corrected,
                  v1::EddyOptions().with_field(field).with_iterations(2).with_outliers_replaced(true), on_backend())
          .report();

  auto printed = json_in("r.json")["warnings"].get<std::vector<std::string>>();
  for (std::string& warning : printed) warning = std::regex_replace(warning, std::regex("flawed.nii"), "the series");
  EXPECT_EQ(report.backend(), demanded());
  EXPECT_EQ(report.warnings(), printed);
  for (const char* cause : {"the series has 1 wild", "8% brighter", "no slice was tested", "Check that the signs"})
    EXPECT_THAT(report.warnings(), testing::Contains(testing::HasSubstr(cause)));
  EXPECT_LT(relative_l2(corrected, read_image(folder / "o.nii").samples), 1e-6);
  EXPECT_EQ(samples, given);
}

TEST_P(Library, WarnsAsTheProgramDoesOfAFlawedScan) {
  const ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = 600}, 40, 360);
  const Image truncated = integrals_of(beaded_body(), geometry, centred_grid({30, 30, 1}, {2.8, 2.8, 1}));
  Image counts = integrals_of(beaded_body(), geometry, centred_grid({30, 30, 1}, {8, 8, 1})), negated = counts;
  for (float& pixel : counts.samples) pixel = 1000 * std::exp(-pixel);
  for (float& pixel : negated.samples) pixel = -pixel;
  succeed("twinvox geometry -n 40 --sid 400 --sdd 600 -o g.xml");
  std::vector<v1::View> views(40);
  for (size_t k = 0; k < views.size(); ++k) views[k] = {9.0 * static_cast<double>(k), 400, 600};

  for (const auto& [projections, cause] :
       {std::pair{truncated, "--pad"}, {counts, "as counts are"}, {negated, "negative"}}) {
    write_image(folder / "p.mha", projections);
    succeed("twinvox fdk -p . -r p.mha -g g.xml --size 12 --spacing 8 -o v.mha --report r.json --backend " +
            GetParam());
    std::vector<float> volume(size_t{12} * 12 * 12);
    const v1::Report report = v1::reconstruct(views, public_grid(projections.grid), projections.samples,
                                              v1::centred_grid({12, 12, 12}, {8, 8, 8}), volume, {}, on_backend());
    auto printed = json_in("r.json")["warnings"].get<std::vector<std::string>>();
    for (std::string& warning : printed) warning = std::regex_replace(warning, std::regex("(./)?p.mha"), "the input");
    EXPECT_EQ(report.warnings(), printed);
    EXPECT_THAT(report.warnings(), testing::Contains(testing::HasSubstr(cause)));
    EXPECT_EQ(volume, read_image(folder / "v.mha").samples);
  }
}

/// A small scan and a small series of noise, which tests may spoil.
class LibraryCall : public testing::Test {
 protected:
  LibraryCall() {
    for (size_t k = 0; k < views.size(); ++k) views[k] = {15.0 * static_cast<double>(k), 500, 750};
    for (size_t k = 1; k < encodings.size(); ++k) encodings[k] = {1000, {std::sin(k), std::cos(k), std::sin(3 * k)}};
  }

  v1::Report reconstruct(const v1::RunOptions& run = v1::RunOptions().with_backend(v1::Backend::cpu)) {
    return v1::reconstruct(views, detector, projections, grid, volume, {}, run);
  }
  v1::Report correct(const v1::EddyOptions& options = v1::EddyOptions().with_iterations(1)) {
    return v1::correct({{10, 10, 10}, {4, 4, 4}, encodings, samples, mask}, corrected, options).report();
  }
  static void expect_refusal(const std::function<void()>& action, const char* message) {
    EXPECT_THAT(action, testing::ThrowsMessage<v1::InputError>(testing::HasSubstr(message)));
  }

  /// A card stays open from call to call, and reads its faults when it opens. Under a new name it is another card.
  std::string new_plugin() {
    const Path link = folder / fmt::format("plugin-{}.so", plugins_made++);
    std::filesystem::create_symlink(test_module("libpretend-gpu.so"), link);
    return link;
  }

  const Folder folder;
  int plugins_made = 0;
  std::vector<v1::View> views{24};
  v1::Grid detector = v1::centred_grid({60, 200, 24}, {2, 2, 1}), grid = v1::centred_grid({64, 192, 64}, {1, 1, 1});
  std::vector<float> projections = noise(int64_t{60} * 200 * 24), volume = std::vector<float>(size_t{64} * 192 * 64);
  std::vector<v1::Encoding> encodings{8};
  std::vector<float> samples = noise(8000), corrected = samples;
  std::vector<std::uint8_t> mask = std::vector<std::uint8_t>(1000, 255);
  const VariableForTest plugin{"TWINVOX_PLUGIN_PATH", new_plugin()};
};

TEST_F(LibraryCall, FinishesOnTheCpuWheneverTheGpuFails) {
  reconstruct();
  const std::vector<float> expected = volume;
  for (const char* when : {"open", "check", "0", "1", "2", "3", "4"}) {
    const VariableForTest fault("TWINVOX_TEST_FAULT", fmt::format("kernel_fault@0:{}", when));
    std::ranges::fill(volume, NAN);
    const v1::Report report = reconstruct(v1::RunOptions().with_gpu_memory(6 << 20));
    EXPECT_EQ(report.backend(), v1::Backend::cpu) << when;
    ASSERT_EQ(report.fallbacks().size(), 1U) << when;
    EXPECT_EQ(report.fallbacks()[0].kind + " " + report.fallbacks()[0].action, "kernel_fault cpu");
    EXPECT_THAT(report.fallbacks()[0].reason, testing::HasSubstr("injected"));
    EXPECT_LT(relative_l2(volume, expected), 1e-5) << when;
  }
}

TEST_F(LibraryCall, ContinuesACorrectionOnTheCpu) {
  EXPECT_EQ(correct().backend(), v1::Backend::cuda);
  const std::vector<float> expected = std::exchange(corrected, samples);
  for (const int call : {2, 5, 7}) {
    const VariableForTest fault("TWINVOX_TEST_FAULT", fmt::format("hardware_fault@0:{}", call));
    const VariableForTest card("TWINVOX_PLUGIN_PATH", new_plugin());
    corrected = samples;
    EXPECT_EQ(correct().backend(), v1::Backend::cpu) << call;
    EXPECT_EQ(corrected, expected) << call;
  }
}

TEST_F(LibraryCall, MovesToASecondCard) {
  reconstruct();
  const std::vector<float> expected = std::exchange(volume, std::vector<float>(volume.size()));
  const VariableForTest cards("TWINVOX_TEST_DEVICES", "2"), fault("TWINVOX_TEST_FAULT", "kernel_fault@1:3");
  const v1::Report report = reconstruct({});
  EXPECT_EQ(report.device(), "cuda:0 pretend");
  EXPECT_THAT(report.fallbacks(), testing::ElementsAre(testing::Field(&v1::Fallback::action, "other_gpu")));
  EXPECT_LT(relative_l2(volume, expected), 1e-5);
}

TEST_F(LibraryCall, ShrinksToFitAndTriesTheNextPlugin) {
  const VariableForTest memory("TWINVOX_TEST_REAL_MEMORY", "2M");
  const VariableForTest plugins("TWINVOX_PLUGIN_PATH",
                                folder.write("bad.so", "no library").string() + ":" + new_plugin());
  const v1::Report report = reconstruct({});
  EXPECT_EQ(report.backend(), v1::Backend::cuda);
  EXPECT_EQ(report.device(), "cuda:0 pretend");
  EXPECT_THAT(report.fallbacks(), testing::ElementsAre(testing::Field(&v1::Fallback::action, "other_plugin"),
                                                       testing::Field(&v1::Fallback::action, "smaller_pieces")));
}

TEST_F(LibraryCall, ChecksACardOnce) {
  EXPECT_EQ(reconstruct({}).backend(), v1::Backend::cuda);
  const VariableForTest fault("TWINVOX_TEST_FAULT", "kernel_fault@0:check");
  EXPECT_EQ(reconstruct({}).backend(), v1::Backend::cuda);
}

TEST_F(LibraryCall, ThrowsIfTheDemandedCardIsMissing) {
  EXPECT_THAT([&] { reconstruct(v1::RunOptions().with_backend(v1::Backend::cuda).with_device(3)); },
              testing::ThrowsMessage<v1::BackendError>(testing::HasSubstr("there is no cuda:3")));
}

TEST_F(LibraryCall, MayComeFromSeveralThreads) {
  std::vector<float> other(volume.size());
  const v1::RunOptions run = v1::RunOptions().with_backend(v1::Backend::cpu);
  auto beside = std::async(
      std::launch::async, [&] { v1::reconstruct(views, detector, projections, grid, other, {}, run.with_threads(2)); });
  reconstruct(run.with_threads(1));
  beside.get();
  EXPECT_EQ(volume, other);
}

TEST_F(LibraryCall, RefusesABadScan) {
  const auto attempt = [&] { reconstruct(); };
  expect_refusal([&] { v1::reconstruct(views, detector, projections, detector, projections); }, "overlaps");
  projections[77] = INFINITY;
  expect_refusal(attempt, "projections[77] is inf");
  views[2].source_to_isocentre = 0;
  expect_refusal(attempt, "source-to-isocentre distance of 0");
  views[1].source_to_detector = 0;
  expect_refusal(attempt, "parallel and cone-beam views are mixed");
  views[0].gantry_angle = NAN;
  expect_refusal(attempt, "views[0] holds nan");
  volume.pop_back();
  expect_refusal(attempt, "volume has 786431 elements");
  views.pop_back();
  expect_refusal(attempt, "views has 23 elements, and the sizes call for 24");
  grid.spacing[1] = 0;
  expect_refusal(attempt, "the volume has spacing 0");
  expect_refusal([] { (void)v1::FdkOptions().with_hann(NAN, 0); }, "Hann");
  expect_refusal([] { (void)v1::RunOptions().with_threads(0); }, "threads");
}

TEST_F(LibraryCall, RefusesABadSeries) {
  const auto attempt = [&] { correct(); };
  expect_refusal([&] { correct(v1::EddyOptions().with_reference(8)); }, "the series has volumes 0 to 7");
  expect_refusal([&] { correct(v1::EddyOptions().with_reference(-1)); }, "the series has volumes 0 to 7");
  expect_refusal([&] { v1::correct({{10, 10, 10}, {4, 4, 4}, {}, {}, mask}, {}); }, "the series has 0 volumes");
  expect_refusal([&] { correct(v1::EddyOptions().with_field({})); }, "the field has 0 elements");
  std::ranges::fill(mask, 0);
  expect_refusal(attempt, "the mask array is empty");
  samples[5] = NAN;
  expect_refusal(attempt, "samples[5] is nan");
  encodings[0] = encodings[1];
  expect_refusal(attempt, "encodings lists no b=0 volume");
  encodings[3].gradient = {};
  expect_refusal(attempt, "encodings[3].gradient has no direction");
  encodings[2].readout_seconds = 50;
  expect_refusal(attempt, "encodings[2].readout_seconds is 50");
  encodings[1].phase_sign = 0;
  expect_refusal(attempt, "encodings[1].phase_sign is 0");
  corrected.pop_back();
  expect_refusal(attempt, "corrected has 7999 elements");
}

}  // namespace
}  // namespace twinvox::test
