#pragma once

#include <algorithm>

#include "batch/records.h"
#include "io/file/slice_files.h"
#include "io/job/workspace.h"
#include "run/interrupts.h"
#include "run/workspace/checkpoint.h"

namespace twinvox::batch {

/// The files of a job, resolved. An output may be a folder.
struct JobFiles {
  std::vector<Path> inputs, outputs;
};

/// Knows whether a job is finished and unchanged.
class ReceiptStore {
 public:
  /// Notes the state of the inputs now, so that a change during the run counts as one.
  ReceiptStore(const Folder& folder, const std::vector<std::string>& args,
               const std::map<std::string, std::string>& settings, JobFiles files)
      : outputs_(std::move(files.outputs)) {
    if (!outputs_.empty()) path_ = folder.receipt(outputs_.front());
    std::string request, inputs;
    for (const std::string& word : args) request += word + '\0';
    for (const auto& [name, value] : settings) request += fmt::format("{}={}{}", name, value, '\0');
    for (const Path& output : outputs_) request += output.string() + '\0';
    for (const Path& input : files.inputs) inputs += input.string() + '\0' + stamp_of(input) + '\0';
    request_ = digest_of(request);
    inputs_ = digest_of(inputs);
  }

  /// The stored outcome as skipped, or else a pending one whose message says what has changed.
  Outcome earlier() const {
    std::optional<Receipt> receipt = stored_in<Receipt>(path_);
    if (!receipt) return {};
    if (receipt->request != request_) return {.message = "its options have changed"};
    if (receipt->inputs != inputs_) return {.message = "an input has changed"};
    if (!std::ranges::all_of(outputs_, [](const Path& output) { return !files_of_output(output).empty(); }) ||
        !std::ranges::includes(present_outputs(), receipt->outputs)) {
      return {.message = "an output is missing or has changed"};
    }
    receipt->outcome.status = Status::skipped;
    return receipt->outcome;
  }

  /// Records the outputs that are in place.
  void record(const Outcome& outcome) const { store(outcome, present_outputs()); }

  /// Records outputs that are about to be moved, so that there is no moment at which they are whole but unknown.
  void record_staged(const Outcome& outcome, const Workspace& workspace, const std::vector<Path>& outputs) const {
    std::map<std::string, std::string> stamps;
    for (const Path& output : outputs) {
      // After a power cut a file can have its size and time, and not its content.
      const Path staged = workspace.staged(output), target = resolved(output);
      sync_output(staged);
      for (const Path& file : files_of_output(staged))
        stamps[digest_of((file == staged ? target : target.parent_path() / file.filename()).string())] =
            size_and_time(file);
    }
    store(outcome, std::move(stamps));
  }

 private:
  /// Unlike stamp_of(), this outlasts a rename.
  static std::string size_and_time(const Path& file) {
    return fmt::format(
        "{} {}", std::filesystem::file_size(file),
        std::chrono::file_clock::to_sys(std::filesystem::last_write_time(file)).time_since_epoch().count());
  }

  std::map<std::string, std::string> present_outputs() const {
    std::map<std::string, std::string> stamps;
    const auto note = [&](const Path& file) {
      if (is_regular_file(file)) stamps[digest_of(file.string())] = size_and_time(file);
    };
    for (const Path& output : outputs_) {
      std::ranges::for_each(files_of_output(output), note);
      if (is_directory(output)) std::ranges::for_each(std::filesystem::directory_iterator(output), note);
    }
    return stamps;
  }

  void store(const Outcome& outcome, std::map<std::string, std::string> outputs) const {
    if (path_.empty()) return;
    const auto held = hold_interrupts();
    write_atomically(
        path_,
        encoded(Receipt{.request = request_, .inputs = inputs_, .outputs = std::move(outputs), .outcome = outcome}));
  }

  std::vector<Path> outputs_;
  Path path_;
  std::string request_, inputs_;
};

}  // namespace twinvox::batch
