#include <gmock/gmock.h>

#include "io/file/table.h"
#include "io/scanner/geometry_xml.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

ct::Geometry geometry_from(const std::string& text) { return read_geometry(Folder().write("g.xml", text)); }

std::string within_root(const std::string& body) {
  return "<RTKThreeDCircularGeometry version=\"3\">\n" + body + "</RTKThreeDCircularGeometry>";
}

const std::string distances =
    "<SourceToIsocenterDistance>1000</SourceToIsocenterDistance><SourceToDetectorDistance>1500</"
    "SourceToDetectorDistance>\n";

bool have_same_parameters(const ct::Geometry& one, const ct::Geometry& other) {
  return std::ranges::equal(one.views, other.views, {}, &ct::View::rtk, &ct::View::rtk);
}

TEST(GeometryFile, ComesBackAsItWasWritten) {
  check_property(50, [] {
    ct::Geometry geometry{.cylinder_radius = any_integer(0, 1) * 500.0};
    const auto any = [](int low, int high) { return any_integer(low, high) / 4.0; };
    for (int views = any_integer(1, 4); views > 0; --views) {
      geometry.views.emplace_back(ct::RtkView{any(0, 1439), any(0, 1), any(0, 1), any(2000, 2001), any(4000, 4001),
                                              any(0, 1), any(-1, 0), any(-400, 400), any(0, 1),
                                              any_integer(0, 1) == 0 ? ct::open_jaw : 30});
    }
    const ct::Geometry read = geometry_from(geometry_xml(geometry));
    RC_ASSERT(have_same_parameters(read, geometry));
    RC_ASSERT(read.cylinder_radius == geometry.cylinder_radius);
  });
}

TEST(GeometryFile, AgreesWithTheMatricesOfRealScanners) {
  TWINVOX_NEEDS_SHARED_DATA();
  EXPECT_EQ(read_geometry(shared_data() / "ct/geometry-rtk/geometry_varian.xml").views.size(), 895);
  EXPECT_EQ(read_geometry(shared_data() / "ct/geometry-rtk/geometry_elekta.xml").views.size(), 691);
}

// The reader refuses a matrix that disagrees with its view. This one was multiplied out from RTK's definition.
TEST(GeometryFile, AgreesWithAMatrixOfAllNineParameters) {
  const ct::Geometry geometry = geometry_from(within_root(distances + R"(<Projection>
    <GantryAngle>30</GantryAngle><OutOfPlaneAngle>10</OutOfPlaneAngle><InPlaneAngle>20</InPlaneAngle>
    <SourceOffsetX>3</SourceOffsetX><SourceOffsetY>4</SourceOffsetY>
    <ProjectionOffsetX>5</ProjectionOffsetX><ProjectionOffsetY>-6</ProjectionOffsetY>
    <Matrix>-1266.22471074 -504.888836895 625.912329561 6500
            326.839304479 -1389.86134937 -459.958148709 -4000
            0.492403876506 -0.173648177667 0.852868531952 -1000</Matrix></Projection>)"));
  EXPECT_EQ(geometry.views.at(0).rtk(), (ct::RtkView{30, 10, 20, 1000, 1500, 3, 4, 5, -6}));
}

TEST(GeometryFile, CarriesAValueIntoLaterViews) {
  const ct::Geometry geometry = geometry_from(within_root(
      distances + "<Projection><Angle>-90</Angle><ProjectionOffsetX>5</ProjectionOffsetX></Projection><Projection/>"));
  ASSERT_EQ(geometry.views.size(), 2);
  EXPECT_EQ(geometry.views[1].rtk(), (ct::RtkView{.gantry = 270, .sid = 1000, .sdd = 1500, .offset_x = 5}));
}

TEST(GeometryFile, NamesWhatWouldHaveNoEffect) {
  const std::string offset = "<ProjectionOffsetX>5</ProjectionOffsetX>";
  for (const auto& [body, cause] : std::vector<std::pair<std::string, std::string>>{
           {"<ProjectionOffestX>5</ProjectionOffestX><Projection/>", "did you mean <ProjectionOffsetX>"},
           {"<Projection/><Projecton><Angle>1</Angle></Projecton>", "did you mean <Projection>"},
           {"<Projection GantryAngle='5'/>", "GantryAngle has no effect as an attribute"},
           {"<Projection/>" + offset, "<ProjectionOffsetX> stands after the last"}}) {
    const std::string text = within_root(distances + body);
    EXPECT_THAT(input_error_of([&] { geometry_from(text); }), AllOf(HasSubstr("line 3"), HasSubstr(cause)));
  }
  const std::string view =
      "<Projection><Roll>1</Roll>" + offset + "<ProjectionOffsetX>6</ProjectionOffsetX></Projection>";
  Findings findings;
  read_geometry(Folder().write("g.xml", within_root(distances + view + view)), findings);
  EXPECT_THAT(findings.warnings, ElementsAre(HasSubstr("<Roll> is no part"), HasSubstr("given twice")));
  EXPECT_THAT(input_error_of([] { geometry_from("ObjectType = Image\n<"); }), HasSubstr("no XML file"));
}

TEST(Table, NamesAStrayWordAndRefusesTooManyEntries) {
  const Folder folder;
  EXPECT_THAT(input_error_of([&] { read_table(folder.write("t.txt", "-n 1 1 1\n")); }),
              HasSubstr("'-n' is not a number"));
  EXPECT_THAT(input_error_of([&] { read_table(folder.write("t.txt", "[1]")); }), HasSubstr("'[1]' is not a number"));
  EXPECT_EQ(read_table(folder.write("t.txt", "1 2\n3,4\n"), 4).rows.size(), 2);
  EXPECT_THAT(input_error_of([&] { read_table(folder / "t.txt", 3); }), HasSubstr("more than 3 entries"));
}

TEST(GeometryFile, IsTheSameHoweverItWasSaved) {
  const std::string plain = within_root(distances + "<Projection><GantryAngle>30</GantryAngle></Projection>");
  std::string utf16 = "\xFF\xFE";
  for (const char letter : plain) utf16 += {letter, '\0'};
  for (const std::string& text :
       {"\xEF\xBB\xBF" + plain, utf16, "\r\n" + plain + "\r\n\r\n",
        within_root(distances +
                    "<!-- edited --><Note>x</Note><PROJECTION><gantryangle>\r\n +3.0E1 </gantryangle></PROJECTION>")}) {
    EXPECT_TRUE(have_same_parameters(geometry_from(text), geometry_from(plain)));
  }
}

TEST(GeometryFile, ErrorsNameTheLineAndTheCause) {
  std::string nested;
  for (int depth = 0; depth < 100000; ++depth) nested += "<a>";
  for (int depth = 0; depth < 100000; ++depth) nested += "</a>";
  const std::vector<std::pair<std::string, std::string>> cases{
      {within_root(distances + "<Projection>"), "line 3: broken XML"},
      {"", "broken XML"},
      {"<Scan/>", "no RTK geometry"},
      {"<RTKThreeDCircularGeometry version=\"1\"/>", "version 1"},
      {within_root(distances), "no <Projection>"},
      {within_root("<GantryAngle>1,5</GantryAngle>"), "line 2: <GantryAngle> holds '1,5'"},
      {within_root("<GantryAngle>nan</GantryAngle>"), "finite number"},
      {within_root(distances + "<Projection><Matrix>1 0 0 0 0 1 0 0 0 0 1 0</Matrix></Projection>"), "disagrees"},
      {within_root("<Projection/>" + distances + "<Projection/>"), "mixed"},
      {within_root(nested), "nest more than"}};
  for (const auto& entry : cases)
    EXPECT_THAT(input_error_of([&] { geometry_from(entry.first); }),
                AllOf(HasSubstr("g.xml"), HasSubstr(entry.second)));
}

Table table_from(const std::string& text) { return read_table(Folder().write("t.txt", text)); }

TEST(Tables, AreTheSameHoweverTheyWereSaved) {
  for (const char* text : {"1 2.5\n-3 4\n", "1,2.5\r\n-3,4", ",1,,2.5\n,-3,,4", "1;2.5;\r-3;4;\r;;\r",
                           "\xEF\xBB\xBF 1\t2.5\n\n-3\t+4e0 # last\n", "Run 7\nx, y\n\"1\", \"2.5\"\n-3, 4\n"}) {
    EXPECT_THAT(table_from(text).rows, ElementsAre(ElementsAre(1, 2.5), ElementsAre(-3, 4))) << text;
  }
}

TEST(Tables, ThatCouldBeMisreadAreRefused) {
  EXPECT_THAT(input_error_of([] { table_from("1;2\n1,5;2,5\n"); }),
              HasSubstr("line 2: the numbers seem to have decimal commas"));
  for (const char* text : {"1,2,3\n1,,3\n", ",1,2\n3,4,5\n", "1\t2\t3\n1\t\t3\n"}) {
    EXPECT_THAT(input_error_of([&] { table_from(text); }), HasSubstr("line 2: a cell is empty")) << text;
  }
  for (const char* text : {"NA,5,6\n1,2,3\n", "about 4 5 6\n1 2 3\n", "NA 5 6\nx y z\n1 2 3\n"}) {
    EXPECT_THAT(input_error_of([&] { table_from(text); }), HasSubstr("could be a heading or a row")) << text;
  }
  EXPECT_THAT(input_error_of([] { table_from("1 2\r\n3 four\r\n"); }), HasSubstr("line 2: 'four'"));
  EXPECT_THAT(input_error_of([] {
                table_from(
                    {"\xFF\xFE"
                     "1\0",
                     4});
              }),
              HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace twinvox::test
