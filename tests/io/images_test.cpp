#include <gmock/gmock.h>
#include <itkGDCMImageIO.h>
#include <itkMetaImageIO.h>
#include <itkNrrdImageIO.h>
#include <itkPNGImageIO.h>
#include <tiffio.h>

#include <cstring>
#include <numeric>

#include "ct/geometry/geometry.h"
#include "io/image/file_series.h"
#include "io/image/image_writer.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

const Image oblique{{{7, 5, 3},
                     {0.5, 1.25, 2},
                     {-10, 20, 30.5},
                     ct::RtkView{.gantry = 20, .out_of_plane = 15, .in_plane = 100}.rotation()},
                    noise(105)};

void expect_same_grid(const Grid& found, const Grid& expected) {
  EXPECT_EQ(found.size, expected.size);
  EXPECT_LT(norm(found.origin - expected.origin), 1e-5);
  for (int axis = 0; axis < 3; ++axis) EXPECT_LT(norm(found.step(axis) - expected.step(axis)), 1e-6);
}

std::vector<uint16_t> counts(size_t size) {
  std::vector<uint16_t> values(size);
  std::iota(values.begin(), values.end(), 40000);
  return values;
}

void expect_counts(const Path& path, size_t size) {
  const std::vector<uint16_t> expected = counts(size);
  EXPECT_EQ(read_image(path).samples, std::vector<float>(expected.begin(), expected.end())) << path;
}

/// Has ITK write 40 × 30 counts.
void write_with(itk::ImageIOBase& io, const Path& path, bool compressed) {
  io.SetNumberOfDimensions(2);
  itk::ImageIORegion region(2);
  for (unsigned axis = 0; axis < 2; ++axis) {
    io.SetDimensions(axis, 40 - 10 * axis);
    region.SetSize(axis, 40 - 10 * axis);
    io.SetSpacing(axis, 0.5);
    io.SetOrigin(axis, 0);
  }
  io.SetPixelTypeInfo(static_cast<const uint16_t*>(nullptr));
  io.SetIORegion(region);
  io.SetUseCompression(compressed);
  io.SetFileName(path.string());
  io.Write(counts(1200).data());
}

/// Two pages of 32 × 32 counts.
void write_tiff(const Path& path, const char* mode, int compression, bool tiled) {
  TIFF* tiff = TIFFOpen(path.c_str(), mode);
  std::vector<uint16_t> values = counts(2048);
  for (int64_t page = 0; page < 2; ++page) {
    for (const auto& [tag, value] :
         std::vector<std::pair<int, int>>{{TIFFTAG_IMAGEWIDTH, 32},
                                          {TIFFTAG_IMAGELENGTH, 32},
                                          {TIFFTAG_BITSPERSAMPLE, 16},
                                          {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK},
                                          {TIFFTAG_COMPRESSION, compression},
                                          {tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16}}) {
      TIFFSetField(tiff, tag, value);
    }
    if (tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 32);
    for (int part = 0; part < 2; ++part)
      (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, part, &values[(2 * page + part) * 512], 1024);
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
}

TEST(Images, ComeBackFromEveryFormatWithTheirGrid) {
  const Folder folder;
  for (const char* name : {"a.mha", "b.mhd", "c.nrrd", "d.nhdr", "e.nii", "f.nii.gz", "g.tif", "H.MHA", "I.TIFF",
                           "J.NII", "with space.mhd"}) {
    SCOPED_TRACE(name);
    write_image(folder / name, oblique);
    const Image image = read_image(folder / name);
    EXPECT_EQ(image.samples, oblique.samples);
    expect_same_grid(image.grid, oblique.grid);
  }
}

TEST(Images, NiftiHoldsTheGridAsRas) {
  const Folder folder;
  write_image(folder / "a.nii", {{.size = {1, 1, 1}, .spacing = {2, 3, 4}, .origin = {5, 6, 7}}, {1}});
  std::array<float, 12> sform{};
  std::memcpy(sform.data(), folder.read("a.nii").data() + 280, sizeof(sform));
  EXPECT_THAT(sform, ElementsAre(-2, 0, 0, -5, 0, -3, 0, -6, 0, 0, 4, 7));
}

TEST(Images, LongOnesGoIntoNifti2AndGzipBlocks) {
  const Folder folder;
  const Image line{{.size = {400000, 2, 1}}, noise(800000)};
  write_image(folder / "a.nii.gz", line);
  EXPECT_EQ(read_image(folder / "a.nii.gz").samples, line.samples);
}

TEST(Images, AreWrittenInPartsOnTmpfs) {
  const Folder folder("/dev/shm");
  const Image image{{.size = {301, 200, 31}}, noise(int64_t{301} * 200 * 31)};
  const ImageWriter writer(folder / "a.mha", image.grid);
  for (const Range rows : {Range{120, 200}, Range{0, 3}, Range{3, 120}}) {
    writer.reserve();
    for (int64_t plane = 0; plane < 31; ++plane) {
      writer.write({Range{0, 301}, rows, Range{0, 31}}, plane * rows.size() * 301,
                   std::span(image.samples).subspan((plane * 200 + rows.begin) * 301, rows.size() * 301));
    }
  }
  writer.finish();
  EXPECT_EQ(read_image(folder / "a.mha").samples, image.samples);
}

TEST(Images, AreReadAsItkWritesThem) {
  const Folder folder;
  for (const bool compressed : {false, true}) {
    const std::vector<std::pair<std::string, itk::ImageIOBase::Pointer>> formats{
        {"a.mha", itk::MetaImageIO::New()},  {"b.mhd", itk::MetaImageIO::New()}, {"c.nrrd", itk::NrrdImageIO::New()},
        {"d.nhdr", itk::NrrdImageIO::New()}, {"e.png", itk::PNGImageIO::New()},  {"f.dcm", itk::GDCMImageIO::New()}};
    for (const auto& [name, io] : formats) {
      write_with(*io, folder / name, compressed);
      expect_counts(folder / name, 1200);
    }
  }
  std::filesystem::rename(folder / "f.dcm", folder / "IM0001");
  expect_counts(folder / "IM0001", 1200);
}

TEST(Images, AreReadFromAnyLayoutOfTiff) {
  const Folder folder;
  for (const char* mode : {"wl", "wb", "w8"}) {
    for (const int compression : {COMPRESSION_NONE, COMPRESSION_LZW}) {
      for (const bool tiled : {false, true}) {
        write_tiff(folder / "a.tif", mode, compression, tiled);
        expect_counts(folder / "a.tif", 2048);
      }
    }
  }
}

TEST(Images, AreReadFromHeadersTypedByHand) {
  const Folder folder;
  folder.write("pixels.raw", "skip\x01\x02\x03\x04");
  for (const std::string skip : {"4", "-1"}) {
    const Path header = folder.write(
        "a.mhd",
        "NDims = 2\r\nDimSize = 2 1\r\n\r\nElementType = MET_USHORT\r\nElementByteOrderMSB = True\r\nHeaderSize = " +
            skip + "\r\nElementDataFile = pixels.raw");
    EXPECT_THAT(read_image(header).samples, ElementsAre(0x0102, 0x0304));
  }
  EXPECT_THAT(
      read_image(folder.write("b.nrrd", "NRRD0004\ntype: float\ndimension: 2\nsizes: 2 1\nencoding: ascii\n\n1.5 2\n"))
          .samples,
      ElementsAre(1.5, 2));
}

TEST(Images, ThatAreCutShortAreNamed) {
  const Folder folder;
  for (const char* name : {"a.mha", "c.nrrd", "e.nii", "f.nii.gz", "g.tif"}) write_image(folder / name, oblique);
  write_with(*itk::MetaImageIO::New(), folder / "packed.mha", true);
  write_with(*itk::PNGImageIO::New(), folder / "e.png", true);
  write_with(*itk::GDCMImageIO::New(), folder / "f.dcm", false);
  write_tiff(folder / "packed.tif", "w", COMPRESSION_LZW, false);
  for (const std::string& name : folder.names()) {
    if (name.ends_with(".pixels")) continue;
    const std::string whole = folder.read(name);
    for (const size_t length : {size_t{0}, size_t{20}, whole.size() / 2, whole.size() * 9 / 10}) {
      const Path cut = folder.write("cut/" + name, whole.substr(0, length));
      EXPECT_THAT(input_error_of([&] { read_image(cut); }), AllOf(HasSubstr(name), HasSubstr("again")))
          << name << " at " << length;
    }
  }
}

TEST(Images, ThatAreDamagedAnywhereNeverAbort) {
  const Folder folder;
  write_with(*itk::PNGImageIO::New(), folder / "e.png", true);
  write_with(*itk::GDCMImageIO::New(), folder / "f.dcm", false);
  std::string png = folder.read("e.png");
  png[png.find("IDAT") + 20] ^= 1;
  EXPECT_THAT(input_error_of([&] { read_image(folder.write("bad.png", png)); }), HasSubstr("bad.png is damaged"));
  for (size_t length = 130; length < 900; length += 35) {
    EXPECT_THAT(input_error_of([&] { read_image(folder.write("cut.dcm", folder.read("f.dcm").substr(0, length))); }),
                HasSubstr("cut.dcm is"));
  }
}

TEST(Images, OfAbsurdSizeAreRefused) {
  const Folder folder;
  const Path path = folder.write(
      "a.mha", "NDims = 3\nDimSize = 900000 900000 900000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n");
  EXPECT_THAT(input_error_of([&] { require_image(path); }), HasSubstr("too large"));
  EXPECT_THAT(input_error_of([&] { const ImageWriter writer("a.jpg", {}); }), HasSubstr("cannot tell the format"));
}

std::vector<std::string> names_in_order(const FileSeries& series, Findings& findings) {
  std::vector<std::string> names;
  for (const Path& file : list_files(series, findings)) names.push_back(file.filename());
  return names;
}

TEST(Series, AreOrderedAsRtkDoesAndTiesByName) {
  const Folder folder;
  for (const char* name : {"b10.tif", "b9.tif", "a11.tif", "._b9.tif", "folder.tif/c.tif"}) folder.write(name, "");
  Findings findings;
  EXPECT_THAT(names_in_order({folder.path(), "tif"}, findings), ElementsAre("a11.tif", "b9.tif", "b10.tif"));
  EXPECT_THAT(names_in_order({folder.path(), "([0-9]+)\\.tif", 1, true}, findings),
              ElementsAre("b9.tif", "b10.tif", "a11.tif"));
  EXPECT_TRUE(findings.warnings.empty());
  EXPECT_THAT(names_in_order({folder.path(), "b.*tif"}, findings), ElementsAre("b10.tif", "b9.tif"));
  EXPECT_THAT(findings.warnings, Contains(HasSubstr("--nsort")));
  EXPECT_THAT(input_error_of([&] { list_files({folder.path(), "*.tif"}, findings); }),
              HasSubstr("no regular expression"));
  EXPECT_THAT(input_error_of([&] { list_files({folder.path(), "tif", 1}, findings); }), HasSubstr("captures nothing"));
  EXPECT_THAT(input_error_of([&] { list_files({folder.path(), "TIF"}, findings); }), HasSubstr("no file"));
}

TEST(Series, SkipOtherFilesAndRefuseAnOddImage) {
  const Folder folder;
  for (const char* name : {"p1.png", "p2.png"}) write_with(*itk::PNGImageIO::New(), folder / name, true);
  folder.write("p.log", "notes");
  Findings findings;
  EXPECT_EQ(open_series({folder.path(), "^p"}, findings).grid().size, (Size3{40, 30, 2}));
  write_image(folder / "p3.mha", oblique);
  EXPECT_THAT(input_error_of([&] { open_series({folder.path(), "^p"}, findings); }),
              HasSubstr("p3.mha has 7 x 5 float32"));
}

}  // namespace
}  // namespace twinvox::test
