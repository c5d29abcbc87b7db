#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/batch/batches.h"

namespace twinvox::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Batch : public Batches {
 protected:
  /// Differs once the file has been written again.
  std::string identity_of(const std::string& name) const {
    struct stat status{};
    EXPECT_EQ(stat((folder / name).c_str(), &status), 0) << name;
    return fmt::format("{} {}.{}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }

  /// Jobs and their workers share the folder that the batch was started in.
  int processes_here() const {
    int count = 0;
    std::error_code gone;
    for (const auto& entry : std::filesystem::directory_iterator("/proc"))
      count += std::filesystem::read_symlink(entry.path() / "cwd", gone) == folder.path() ? 1 : 0;
    return count;
  }

  const std::string batch = "twinvox batch jobs.json ", on_cpu = batch + "--backend cpu ";
};

TEST_F(Batch, EndsTwoHundredJobsAfterAKillAndComputesNoneTwice) {
  std::filesystem::create_directory(folder / "out");
  folder.write("short.mha", folder.read("p.mha").substr(0, 9000));
  const auto output = [](int index) { return fmt::format("out/{}.mha", index); };
  const auto is_bad = [](int index) { return index % 20 == 7; };
  std::vector<nlohmann::json> jobs(200);
  for (int index = 0; index < 200; ++index) {
    const char* bad = index % 40 == 7 ? "absent.mha" : "short.mha";
    jobs[index] = fdk_job(fmt::format("job-{}", index), output(index), {}, is_bad(index) ? bad : "p.mha");
  }
  list(jobs);

  Process first(folder.path(), on_cpu + "--jobs 3");
  wait_until([&] { return has(output(80)); });
  kill(first.id(), SIGKILL);
  EXPECT_EQ(first.wait().code, -SIGKILL);
  wait_until([&] { return processes_here() == 0; });
  std::map<int, std::string> finished;
  for (int index = 0; index < 200; ++index) {
    if (has(output(index))) finished[index] = identity_of(output(index));
  }
  ASSERT_LT(finished.size(), 190);

  EXPECT_EQ(run(on_cpu).code, 2);
  const Words statuses = column("status");
  for (int index = 0; index < 200; ++index) {
    EXPECT_EQ(statuses[index], is_bad(index) ? "failed" : finished.contains(index) ? "skipped" : "done") << index;
    if (is_bad(index)) continue;
    EXPECT_TRUE(folder.read(output(index)) == folder.read("expected.mha")) << index;
  }
  for (const auto& [index, identity] : finished) EXPECT_EQ(identity_of(output(index)), identity) << index;
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "out"), {}), 190);
  EXPECT_THAT(folder.read("jobs.batch/logs/job-27.log"), HasSubstr("short.mha"));
}

TEST_F(Batch, LeavesNoProcessBehindAndResumesAJob) {
  list({fdk_job("a", "v.mha", {"--resume", "--divisions=4", "--subsetsize=18"})});
  for (const int signal : {SIGKILL, SIGTERM}) {
    Process stuck(folder.path(), with("hang@0:12") + batch);
    wait_until([&] { return has("v.mha.checkpoint/checkpoint.json"); });
    EXPECT_THAT(run(batch).err, HasSubstr("another batch is running"));
    EXPECT_EQ(processes_here(), 3);
    kill(stuck.id(), signal);
    EXPECT_EQ(stuck.wait().code, -signal);
    wait_until([&] { return processes_here() == 0; });
    EXPECT_FALSE(has("v.mha"));
    EXPECT_THAT(succeed(on_cpu).out, HasSubstr("resumed with"));
    EXPECT_LE(difference("v.mha", "expected.mha"), 1e-5);
    std::filesystem::remove(folder / "v.mha");
  }
}

TEST_F(Batch, RunsAgainOnlyWhatHasChanged) {
  folder.write("q.mha", folder.read("p.mha"));
  folder.write("c.conf", "hann = 0.5");
  std::vector jobs{fdk_job("same", "0.mha"),    fdk_job("input", "1.mha", {}, "q.mha"),
                   fdk_job("option", "2.mha"),  fdk_job("config", "3.mha", {"--config", "c.conf"}),
                   fdk_job("damaged", "4.mha"), fdk_job("removed", "5.mha", {"--report", "5.json"})};
  list(jobs);
  succeed(on_cpu);
  jobs[0]["name"] = "renamed";
  folder.write("q.mha", folder.read("p.mha"));
  jobs[2] = fdk_job("option", "2.mha", {"--hann", "1"});
  folder.write("c.conf", "hann = 0.6");
  folder.write("4.mha", "");
  std::filesystem::remove(folder / "5.json");
  list(jobs);
  succeed(on_cpu + "--threads 1");
  EXPECT_THAT(column("status"), ElementsAre("skipped", "done", "done", "done", "done", "done"));
  EXPECT_EQ(rows()[0]["figures"]["views"], 36);
  EXPECT_THAT(folder.read("jobs.batch/logs/input.log"), HasSubstr("an input has changed"));
}

TEST_F(Batch, JobsWaitForTheOutputsOfEarlierOnes) {
  const auto chain = [&](const char* offset) {
    list({job("geometry", {"geometry", "-n", "36", "--sdd", "1500", "--proj_iso_x", offset, "-o", "h.xml"}),
          projections_job("scan", "q.mha", "h.xml"), fdk_job("volume", "v.mha", {}, "q.mha"),
          job("check", {"twinvox", "compare", "expected.mha", "v.mha"})});
  };
  chain("90");
  EXPECT_THAT(succeed(on_cpu + "--dry-run").out,
              AllOf(HasSubstr("waits for 'geometry'"), HasSubstr("waits for 'volume'")));
  succeed(on_cpu + "--jobs 4");
  succeed(on_cpu);
  EXPECT_THAT(column("status"), ElementsAre("skipped", "skipped", "skipped", "done"));
  chain("20");
  EXPECT_EQ(run(on_cpu + "--jobs 4").code, 1);
  EXPECT_THAT(column("status"), ElementsAre("done", "done", "done", "failed"));
  chain("nonsense");
  EXPECT_EQ(run(on_cpu).code, 2);
  EXPECT_THAT(column("status"), ElementsAre("failed", "blocked", "blocked", "blocked"));
}

TEST_F(Batch, RefusesJobsThatShareAnOutputOrOverwriteAnInput) {
  folder.write("q.mha", folder.read("p.mha"));
  std::filesystem::create_directory_symlink(".", folder / "here");
  list({fdk_job("a", "v.mha"), fdk_job("b", "here/v.mha", {"--hann=1"}), fdk_job("c", "c.mha", {}, "q.mha"),
        projections_job("d", "q.mha"), fdk_job("e", "e.mha", {"--report", "jobs.json"}), fdk_job("f", "f.mha")});
  EXPECT_EQ(run(on_cpu).code, 2);
  EXPECT_THAT(column("message"),
              ElementsAre(HasSubstr("'b' writes"), HasSubstr("'a' writes"), HasSubstr("later job 'd'"),
                          HasSubstr("later job 'd'"), HasSubstr("belongs to the batch"), ""));
  EXPECT_FALSE(has("v.mha"));
  EXPECT_TRUE(has("f.mha"));
}

TEST_F(Batch, APageReplacesOnlyAPageAndGetsItsFolder) {
  folder.write("c.conf", "hann = 0.5");
  list({fdk_job("a", "v.mha", {"--config", "c.conf", "--hunn"})});
  for (const std::string input : {"g.xml", "c.conf", "jobs.json"})
    EXPECT_THAT(run(on_cpu + "--html " + input).err, HasSubstr("would overwrite " + input));
  list({fdk_job("a", "v.mha")});
  EXPECT_THAT(run(on_cpu + "--html new/p.html").err, HasSubstr("no folder"));
  succeed(on_cpu + "--html new/p.html --make-folders --dry-run");
  EXPECT_FALSE(has("new"));
  succeed(on_cpu + "--html new/p.html --make-folders");
  succeed(on_cpu + "--html new/p.html");
  EXPECT_THAT(folder.read("new/p.html"), HasSubstr("1 of them in earlier runs"));
  succeed(on_cpu + "--logs kept/ --html kept/p.html");
  EXPECT_TRUE(has("kept/p.html"));
}

TEST_F(Batch, AListedJoinWaitsForItsSlabsAndFollowsThem) {
  list({fdk_job("1", "v.mha", {"--slab=1/2"}), fdk_job("2", "v.mha", {"--slab=2/2"}),
        fdk_job("join", "v.mha", {"--join=2"})});
  EXPECT_THAT(succeed(on_cpu + "--dry-run").out, HasSubstr("waits for '2'"));
  succeed(on_cpu + "--jobs 3");
  EXPECT_LE(difference("v.mha", "expected.mha"), 1e-6);
  std::filesystem::remove(folder / "v.mha.slab-2-of-2.mha");
  succeed(on_cpu + "--jobs 3");
  EXPECT_THAT(column("status"), ElementsAre("skipped", "done", "done"));
}

TEST_F(Batch, DryRunFindsEveryBadJobAndWritesNothing) {
  list({fdk_job("good", "v.mha"), fdk_job("input", "1.mha", {}, "absent.mha"), fdk_job("option", "2.mha", {"--hunn"}),
        fdk_job("folder", "new/3.mha"), job("nested", {"batch", "jobs.json"}), job("empty", {})});
  const Words before = folder.names();
  const Outcome outcome = run(on_cpu + "--dry-run");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("absent.mha"), HasSubstr("--hunn"), HasSubstr("no folder"),
                                 HasSubstr("5 failed, 1 ready")));
  EXPECT_THAT(run(on_cpu + "--dry-run --make-folders").out, HasSubstr("4 failed, 2 ready"));
  EXPECT_EQ(folder.names(), before);
  EXPECT_EQ(run(on_cpu + "--make-folders").code, 2);
  EXPECT_TRUE(has("new/3.mha"));
}

TEST_F(Batch, SpreadsJobsOverGpusAndGivesUpOneThatKeepsFailing) {
  std::vector<nlohmann::json> jobs(5);
  for (int index = 0; index < 5; ++index) jobs[index] = fdk_job(std::to_string(index), fmt::format("{}.mha", index));
  jobs.push_back(fdk_job("own", "own.mha", {"--backend", "cpu"}));
  list(jobs);
  succeed("TWINVOX_TEST_DEVICES=2 " + with("") + batch);
  EXPECT_THAT(column("backend"), ElementsAre("cuda", "cuda", "cuda", "cuda", "cuda", "cpu"));
  EXPECT_THAT(column("device"), testing::IsSupersetOf({"cuda:0 pretend", "cuda:1 pretend"}));

  std::filesystem::remove_all(folder / "jobs.batch");
  EXPECT_THAT(succeed(with("abort@0:1") + batch + "--jobs 1").err, HasSubstr("failed 3 jobs in a row"));
  EXPECT_THAT(column("backend"), Each("cpu"));
  EXPECT_EQ(rows()[2]["fallbacks"][0], "crash: cpu");
  EXPECT_EQ(rows()[3]["fallbacks"][0], "other: cpu");
  EXPECT_LE(difference("2.mha", "expected.mha"), 1e-5);
}

TEST_F(Batch, VerifiesASampleOnBothBackends) {
  list({fdk_job("a", "a.mha"), fdk_job("b", "b.mha"), fdk_job("c", "c.mha"), fdk_job("bad", "d.mha", {}, "absent")});
  EXPECT_EQ(run(with("wrong@0:0") + batch + "--verify 1").code, 2);
  EXPECT_THAT(column("verified"), ElementsAre("disagree", "disagree", "disagree", ""));
  EXPECT_FALSE(has("a.mha"));

  list({fdk_job("a", "a.mha"), fdk_job("b", "b.mha"), fdk_job("c", "c.mha")});
  EXPECT_EQ(run("TWINVOX_PLUGIN_PATH=none " + batch + "--verify 0.3").code, 3);
  EXPECT_THAT(column("verified"), testing::UnorderedElementsAre("no_gpu", "", ""));
  EXPECT_THAT(column("status"), Each("done"));
  const std::string identity = identity_of("a.mha");
  succeed(with("") + batch + "--verify 1");
  EXPECT_THAT(column("verified"), Each("agree"));
  EXPECT_EQ(identity_of("a.mha"), identity);
}

TEST_F(Batch, RunsAJobAloneThatItsShareOfMemoryDoesNotHold) {
  // The job can tell only once it runs that one plane takes 72 MB.
  const auto plane = [](const char* name) {
    return job(name, {"phantom", "volume", "--size", "3000,3000,1", "-o", fmt::format("{}.mha", name)});
  };
  list({plane("a"), plane("b")});
  EXPECT_THAT(succeed(on_cpu + "--jobs 2 --threads 2 --memory 160M").err, HasSubstr("will run again alone"));
}

TEST_F(Batch, SplitsAReconstructionIntoSlabsThatEqualTheWhole) {
  succeed(fdk + " --divisions 4 --backend cpu -o four.mha");
  list({fdk_job("v", "v.mha", {"--html", "v.html"})});
  succeed(with("") + batch + "--split 4");
  EXPECT_THAT(column("backend"), ElementsAre("cuda", "cuda", "cuda", "cuda", "cpu"));
  EXPECT_TRUE(folder.read("v.mha") == folder.read("four.mha"));
  EXPECT_THAT(folder.names(), Each(Not(HasSubstr("slab"))));
  EXPECT_TRUE(has("v.html"));
  succeed(on_cpu + "--split 3");
  EXPECT_THAT(column("status"), ElementsAre("skipped"));
}

TEST_F(Batch, JoinsSlabsAcrossAnyAxisAndRefusesOthers) {
  for (const std::string rotated :
       {" --direction 0,1,0,1,0,0,0,0,1", " --direction 1,0,0,0,0,1,0,-1,0 --origin -99,99,-99 --binning 1,2"}) {
    const std::string command = fdk + rotated + " -o v.nii.gz ";
    succeed(fdk + rotated + " --backend cpu -o whole.mha");
    for (const char* slab : {"1/3", "3/3"}) succeed(with("") + command + "--backend cuda --divisions 8 --slab " + slab);
    EXPECT_THAT(run(command + "--join 3").err, HasSubstr("--slab 2/3"));
    succeed(command + "--backend cpu --slab 2/3");
    succeed(command + "--join 3");
    EXPECT_LE(difference("v.nii.gz", "whole.mha"), 1e-6);
    std::filesystem::remove(folder / "v.nii.gz.slab-2-of-3.mha");
  }
  EXPECT_THAT(run(fdk + " -o v.nii.gz --join 3").err, HasSubstr("no slab of this volume"));
  for (const char* slab : {"0/3", "4/3", "1", "1/33", "1.5/2"})
    EXPECT_EQ(run(fdk + " -o v.mha --slab " + slab).code, 2) << slab;
}

TEST_F(Batch, RunsATableOfDiffusionJobsAndReportsTheirFigures) {
  succeed("twinvox phantom dwi -o s1 --size 17,20,16 --voxel 10 --shells 1000 --directions 13");
  folder.write("jobs.csv", "Study 7\r\n\r\nSubject;Age\r\ns1;30\r\ns2;41\r\n");
  const Outcome outcome = run(
      "twinvox batch jobs.csv --backend cpu -- eddy --niter=1 --imain={subject}/dwi --mask={subject}/mask "
      "--out={subject}/o "
      "--acqp={subject}/acqp.txt --index={subject}/index.txt --bvecs={subject}/dwi.bvec --bvals={subject}/dwi.bval");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(column("status"), ElementsAre("done", "failed"));
  EXPECT_EQ(rows()[0]["figures"]["mean_movement_mm"], json_in("s1/o.eddy.json")["mean_movement_mm"]);
}

TEST_F(Batch, KeepsNamesTextInTablesPagesAndFileNames) {
  list({fdk_job(hostile, "<b>#.mha", {"--html", "<b>#.html"}), fdk_job("@bad", "b.mha", {"--<script>"})});
  EXPECT_EQ(run(on_cpu + "--html page.html").code, 2);
  EXPECT_EQ(rows()[0]["name"], hostile);
  EXPECT_EQ(Path(rows()[0]["log"]).parent_path(), folder / "jobs.batch/logs");
  EXPECT_THAT(folder.read("jobs.batch/summary.csv"), AllOf(HasSubstr("\n\"'=1+1,\"\"';"), HasSubstr("\n'@bad,")));
  EXPECT_THAT(folder.read("page.html"),
              AllOf(Not(HasSubstr("<script")), HasSubstr("&#60;script&#62;"), HasSubstr("href='./%3Cb%3E%23.html'")));
  EXPECT_THAT(folder.read("<b>#.html"), AllOf(Not(HasSubstr("<b>#")), HasSubstr("&#60;b&#62;#.mha")));
}

}  // namespace
}  // namespace twinvox::test
