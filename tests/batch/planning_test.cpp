#include <gmock/gmock.h>

#include "batch/batch.h"
#include "batch/resources.h"
#include "batch/summary.h"
#include "core/text.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class JobLists : public testing::Test {
 protected:
  std::vector<NamedJob> table(const std::string& text) const {
    return read_job_table(folder.write("t.csv", text), {"fdk", "-r", "[0-9]{4}", "-p={Scan folder}/{id}"});
  }
  std::vector<NamedJob> manifest(const std::string& text) const { return read_manifest(folder.write("m.json", text)); }

  Folder folder;
};

TEST_F(JobLists, ATableIsReadHoweverItWasSaved) {
  for (const char* text :
       {"id,scan folder\n01,a b\n02,c\n", "\xEF\xBB\xBFID;Scan_Folder\r\n01;a b\r\n02;c",
        "id\tscan-folder\r01\ta b\r02\tc\r",
        "sep=;\nOur study, 2026;\n;\nid;scan folder;;\n\n01;a b;;\n;;;\n02;c\n\x1a",
        ",\"id\", \"scan folder\",note\n,\"01\", a b ,\"x,\n\"\"y\"\"\"\n# left out\n,02,c\xC2\xA0,\n"}) {
    const std::vector<NamedJob> jobs = table(text);
    ASSERT_EQ(jobs.size(), 2) << text;
    EXPECT_THAT(jobs[0].args, ElementsAre("fdk", "-r", "[0-9]{4}", "-p=a b/01"));
    EXPECT_EQ(jobs[1].name + jobs[1].args.back() + jobs[0].problem + jobs[1].problem, "02-p=c/02");
  }
}

TEST_F(JobLists, UnnamedColumnsAreLeftOutAndNoRowIsLost) {
  const auto cells = [&](const char* text) {
    std::vector<std::string> found;
    for (const NamedJob& job : read_job_table(folder.write("t.csv", text), {"{scan}"}))
      found.push_back(job.args.front() + job.problem);
    return found;
  };
  for (const char* text : {"scan\na\nScan\n", "\tscan\n0\ta\n1\tScan\n", "scan\t\na\tblurred\nScan\t\n",
                           "id,scan,\n1,a,blurred\nid,scan,\n2,Scan,\n"})
    EXPECT_THAT(cells(text), ElementsAre("a", "Scan")) << text;
  EXPECT_THAT(cells("id,scan,\n1,a,b,\n"), ElementsAre(HasSubstr("more cells")));
}

TEST_F(JobLists, OnlyTheCellsOfTheCommandMustBeUtf8) {
  const std::vector<NamedJob> jobs = table("name,id,scan folder\nM\xFCl,1,é\nM\xF6l,2,\xE9\n");
  EXPECT_EQ(jobs[0].args.back() + jobs[0].problem, "-p=é/1");
  EXPECT_EQ(jobs[1].name, jobs[0].name + ", line 3");
  EXPECT_THAT(jobs[1].problem, HasSubstr("line 3: the cell under 'scan_folder' is not UTF-8"));
}

TEST_F(JobLists, AnyCellStaysOneWord) {
  check_property(100, [&] {
    std::string cell = "x", quoted = "x";
    for (int length = any_integer(0, 8); length > 0; --length) {
      cell += "\",;\t\n {}$'|"[any_integer(0, 10)];
      quoted.append(cell.back() == '"' ? 2 : 1, cell.back());
    }
    const std::string separator(1, ",;\t"[any_integer(0, 2)]);
    RC_ASSERT(table("id" + separator + "scan folder\n1" + separator + '"' + quoted + "x\"").at(0).args.back() ==
              "-p=" + cell + "x/1");
  });
}

TEST_F(JobLists, ADoubtfulRowFailsAloneAndNamesItsLine) {
  const std::vector<NamedJob> jobs = table("id;scan folder\n1;\n2;1,5\n3;a;b\n3;1,2,3\n");
  EXPECT_THAT(jobs[0].problem, HasSubstr("line 2: the cell under 'scan_folder' is empty"));
  EXPECT_THAT(jobs[1].problem, HasSubstr("line 3: '1,5' could be one number or two"));
  EXPECT_THAT(jobs[2].problem, HasSubstr("line 4: the row has more cells"));
  EXPECT_EQ(jobs[3].name + jobs[3].problem, "3, line 5");
  EXPECT_THAT(input_error_of([&] { table("id,folder\n1,a"); }), HasSubstr("no column 'scan_folder';"));
  EXPECT_THAT(input_error_of([&] { table("id,scan folder,ID\n1,a,2"); }), HasSubstr("two columns"));
  EXPECT_THAT(input_error_of([&] { table("id,scan folder\n1,\"a\n2,b"); }), HasSubstr("line 2: a quote"));
}

TEST_F(JobLists, ABadManifestIsRefusedByItsCause) {
  const std::vector<NamedJob> jobs =
      manifest(R"({"version": 1, "jobs": [{"name": "a", "args": ["x", 0.5]}, {"name": "b", "args": "x y"},
                                          {"name": "c", "args": [], "cwd": "/"}]})");
  EXPECT_THAT(jobs[0].args, ElementsAre("x", "0.5"));
  EXPECT_THAT(jobs[1].problem, HasSubstr("job 2: \"args\" must list"));
  EXPECT_THAT(jobs[2].problem, HasSubstr("\"cwd\" is no field"));
  for (const auto& refusal :
       std::map<std::string, std::string>{{R"({"version": 2, "jobs": []})", "has version 2"},
                                          {R"({"jobs": []})", "no \"version\""},
                                          {R"({"version": 1, "jobs": [{}]})", "job 1 has no \"name\""},
                                          {"{\n\"version\": 1,}", "line 2"},
                                          {"id,folder", "A table needs a command"},
                                          {std::string(100000, '['), "nested too deeply"}}) {
    EXPECT_THAT(input_error_of([&] { manifest(refusal.first); }), HasSubstr(refusal.second));
  }
}

TEST(BatchResources, KeepACardWhoseJobsWereOnlyTooLarge) {
  const DeviceInventory inventory{.gpus = {{{.total_bytes = gibibyte, .compute_mode = "default"}}}};
  batch::Resources resources({}, inventory);
  for (int job = 0; job < 5; ++job) {
    const batch::Grant grant = resources.take({.wants_gpu = true}, 1, false).value();
    EXPECT_EQ(grant.card, 0);
    resources.give_back(grant, batch::failed({ExitCode::backend_unusable, "too little memory. Raise --gpu-memory"}));
  }
}

TEST(BatchSummary, NoCellIsAFormula) {
  EXPECT_EQ(batch::csv_text("sub-01"), "sub-01");
  for (const std::string text : {"=A1", "+A1", "-A1", "@A1", " =A1"}) EXPECT_EQ(batch::csv_text(text), "'" + text);
  EXPECT_EQ(batch::csv_text("\t=A1"), "\"'\t =A1\"");
  EXPECT_EQ(batch::csv_text("a\n=A1"), "\"a\n =A1\"");
  EXPECT_EQ(batch::csv_text("a;=A1,\"b\""), "\"a; =A1,\"\"b\"\"\"");
}

TEST(BatchSummary, PointsOutOnlyWhatIsFarFromTheOthers) {
  const auto unusual = [](const std::vector<double>& values) {
    std::vector<batch::Row> rows{{"of another kind", "fdk", {.figures = {{"f", 1e6}}}}};
    for (const double value : values) rows.push_back({"", "eddy", {.figures = {{"f", value}}}});
    return batch::spreads_of(rows).front().unusual;
  };
  EXPECT_THAT(unusual({0.5, 0.6, 0.4, 3, 0.55, 0.7}), ElementsAre(4));
  EXPECT_THAT(unusual({360, 360, 359, 360, 360, 360}), ElementsAre(3));
  EXPECT_THAT(unusual({0, 0, 0, 0, 0, 0, 1, 2, 1, 40}), ElementsAre(10));
  EXPECT_THAT(unusual({1.000, 1.001, 1.002, 1.001, 1.000, 1.02}), ElementsAre());
  EXPECT_THAT(unusual({1, 1, 100}), ElementsAre());
}

TEST(BatchResources, NeverDealOutMoreThanThereIsAndNeverStall) {
  check_property(200, [] {
    const int threads = any_integer(1, 32), cards = any_integer(0, 3);
    DeviceInventory inventory;
    for (int index = 0; index < cards; ++index)
      inventory.gpus.push_back({{.index = index, .total_bytes = 16 * gibibyte, .compute_mode = "default"}});
    batch::Resources resources({.threads = threads, .memory = gibibyte}, inventory);
    std::vector<batch::Grant> running;
    for (int waiting = 30; waiting > 0;) {
      const batch::Examination job{.wants_gpu = cards > 0, .likely_bytes = mebibyte << any_integer(0, 15)};
      if (const auto grant = resources.take(job, waiting, false)) {
        RC_ASSERT(grant->card.has_value() == (cards > 0));
        RC_ASSERT(grant->memory >= std::min(job.likely_bytes, resources.memory()));
        running.push_back(*grant);
        --waiting;
      } else {
        RC_ASSERT(!running.empty());
        resources.give_back(running.front(), {});
        running.erase(running.begin());
      }
      int64_t used_threads = 0, memory = 0;
      std::array<int64_t, 3> card_bytes{};
      for (const batch::Grant& grant : running) {
        used_threads += grant.threads;
        memory += grant.memory;
        card_bytes[grant.card.value_or(0)] += grant.gpu_memory;
      }
      RC_ASSERT(memory <= gibibyte);
      RC_ASSERT(used_threads <= std::max(threads, cards));
      RC_ASSERT(std::ranges::max(card_bytes) <= 16 * gibibyte);
    }
  });
}

}  // namespace
}  // namespace twinvox::test
