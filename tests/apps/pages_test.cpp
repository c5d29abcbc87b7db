#include <png.h>

#include "report/pictures.h"
#include "tests/support/supervised.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Pages : public Supervised {
 protected:
  /// It must be whole, and refer to nothing outside itself.
  std::string page(const std::string& name) const {
    std::string text = folder.read(name);
    EXPECT_THAT(text, AllOf(testing::EndsWith("</html>\n"), Not(HasSubstr("<script")), Not(HasSubstr("url("))));
    for (const std::string attribute : {"src=", "href="}) {
      for (size_t at = 0; (at = text.find(" " + attribute, at + 1)) != std::string::npos;)
        EXPECT_EQ(text.substr(at + attribute.size() + 1, 6), "'data:");
    }
    return text;
  }

  /// The colours of a page's first picture after some words, as 0xRRGGBB.
  Image picture_after(const std::string& text, const std::string& words) const {
    const size_t start = text.find("base64,", text.find(words)) + 7;
    folder.write("picture.txt", text.substr(start, text.find('\'', start) - start));
    const std::string file = succeed("base64 -d picture.txt").out;
    png_image image{.version = PNG_IMAGE_VERSION};
    EXPECT_NE(png_image_begin_read_from_memory(&image, file.data(), file.size()), 0);
    image.format = PNG_FORMAT_RGB;
    std::vector<png_byte> bytes(size_t{3} * image.width * image.height);
    EXPECT_NE(png_image_finish_read(&image, nullptr, bytes.data(), 0, nullptr), 0);
    Image colours{{.size = {image.width, image.height, 1}}};
    for (size_t at = 0; at < bytes.size(); at += 3)
      colours.samples.push_back(bytes[at] << 16 | bytes[at + 1] << 8 | bytes[at + 2]);
    return colours;
  }
};

TEST_F(Pages, OfAReconstructionShowItsWeightsFieldOfViewAndFallbacks) {
  survive(with("abort@0:5"), "--html v.html");
  const std::string text = page("v.html");
  EXPECT_THAT(text, AllOf(HasSubstr("30 x 32 x 28"), HasSubstr("Displaced"), HasSubstr("cuda:0 pretend"),
                          HasSubstr("died of signal")));
  constexpr float highest = 0xfbe84a;
  const Image seen = picture_after(text, "<h2>Field of view"), weights = picture_after(text, "<h2>Weights");
  EXPECT_EQ(seen.samples[seen.grid.size[1] / 2 * seen.grid.size[0] + seen.grid.size[0] / 2], highest);
  EXPECT_NE(seen.samples.front(), highest);
  EXPECT_EQ(weights.grid.size, (Size3{40, 36, 1}));
  EXPECT_EQ(weights.samples[39], highest);
  EXPECT_NE(weights.samples[0], highest);
}

TEST_F(Pages, AppearOnlyWithTheOtherOutputs) {
  folder.write("v.html", "earlier");
  EXPECT_EQ(run(with("abort@0:5") + reconstruction + " --backend cuda --html v.html").code, 3);
  EXPECT_EQ(folder.read("v.html"), "earlier");
  for (const char* name : {"g.xml", "v.mha", "absent/v.html", "''"})
    EXPECT_EQ(run(reconstruction + " --backend cpu --html " + name).code, 2) << name;
  EXPECT_THAT(folder.names(), testing::ElementsAre("expected.mha", "g.xml", "p.mha", "v.html"));
}

TEST_F(Pages, OfAVerificationGiveItsVerdict) {
  const std::string verify = "twinvox verify --html v.html -- " + reconstruction;
  EXPECT_EQ(run(with("wrong@0:0") + verify).code, 1);
  EXPECT_THAT(page("v.html"), AllOf(HasSubstr(">Disagree<"), HasSubstr("GPU less CPU")));
  succeed(with("") + verify);
  EXPECT_THAT(page("v.html"), HasSubstr(">Agree<"));
}

TEST_F(Pages, OfEddyAgreeWithItsFilesAndChangeNone) {
  succeed("twinvox phantom dwi -o . --size 17,20,16 --voxel 10 --shells 1000 --directions 13 --dropouts 0.04");
  const std::string eddy =
      "twinvox eddy --niter=2 --ol_nvox=30 --repol --imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt "
      "--bvecs=dwi.bvec --bvals=dwi.bval ";
  succeed(with("") + eddy + "--backend=cuda --out=plain");
  succeed(with("") + eddy + "--backend=cuda --out='<i>' --html=o.html");
  EXPECT_EQ(difference("<i>.nii.gz", "plain.nii.gz"), 0);
  const std::string text = page("o.html");
  const auto summary = json_in("plain.eddy.json");
  ASSERT_GT(summary["outlier_slices"], 0);
  EXPECT_THAT(text, AllOf(HasSubstr(summary["outlier_slices"].dump() + ", replaced"), HasSubstr("<h1>&#60;i&#62;</h1>"),
                          HasSubstr(fmt::format(">{:.2f} mm<", summary["mean_movement_mm"].get<double>())),
                          HasSubstr("CNR of b=1000")));
  EXPECT_EQ(picture_after(text, "Outlier map").grid.size, (Size3{15, 16, 1}));
}

TEST(Charts, PlaceEveryValueEvenIfAllAreEqualOrSomeNotFinite) {
  for (const std::vector<double>& values : {std::vector<double>{0}, {5, 5}, {1e30, NAN, -1e30, INFINITY}, {NAN}}) {
    EXPECT_THAT(report::line_chart({{"", values}}, {"x"}, "y").markup,
                AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
  }
}

}  // namespace
}  // namespace twinvox::test
