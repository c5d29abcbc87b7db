#pragma once

#include "tests/support/supervised.h"

namespace twinvox::test {

/// A small scan, and manifests of jobs on it.
class Batches : public Supervised {
 protected:
  using Words = std::vector<std::string>;

  static nlohmann::json job(const std::string& name, const Words& args) { return {{"name", name}, {"args", args}}; }

  /// By default, what make_scan() reconstructs.
  static nlohmann::json fdk_job(const std::string& name, const std::string& output, const Words& more = {},
                                const std::string& projections = "p.mha") {
    Words args{"fdk",       "-p", ".",  "-r",  "^" + projections + "$", "-g", "g.xml", "--size", "30,32,28",
               "--spacing", "7",  "-o", output};
    args.insert(args.end(), more.begin(), more.end());
    return job(name, args);
  }

  static nlohmann::json projections_job(const std::string& name, const std::string& output,
                                        const char* geometry = "g.xml") {
    return job(name, {"phantom", "projections", "-g", geometry, "--size", "40,48", "--spacing", "8", "-o", output});
  }

  void list(const std::vector<nlohmann::json>& jobs) const {
    folder.write("jobs.json", nlohmann::json{{"version", 1}, {"jobs", jobs}}.dump());
  }

  nlohmann::json rows() const { return json_in("jobs.batch/summary.json")["jobs"]; }

  Words column(const char* field) const {
    Words cells;
    for (const auto& row : rows()) cells.push_back(row[field]);
    return cells;
  }

  bool has(const std::string& name) const { return std::filesystem::exists(folder / name); }

  /// It would run a command in a shell or a spreadsheet, and be markup in a page.
  const std::string hostile = "=1+1,\"'; $(touch ran) `touch ran` <script>%j\n#SBATCH --bad ../é";
};

}  // namespace twinvox::test
