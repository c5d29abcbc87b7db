#pragma once

#include "api/arrays.h"
#include "io/file/file.h"
#include "options/arguments.h"

namespace twinvox::v1 {

/// One call of the library, from its arguments to its report. It is to arrays what a Job is to files.
class Call {
 public:
  Call(std::string name, const Hidden::ValuesOf<RunOptions>& options, RunLog& log)
      : name_(std::move(name)), options_(options), log_(log) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Findings findings;
  /// These run before any sample is read.
  std::vector<std::function<void()>> on_start;
  std::function<void()> on_finish;  ///< After the operation's finish(), while it still exists.
  bool computes_on_host = false;    ///< Whether the operation has no use for a GPU.
  bool only_queues =
      false;  ///< Whether nothing but the stream of card() will touch the arrays, so that the host need not wait.

  /// Makes something that lives as long as the call.
  template <typename Part, typename... Values>
  Part& keep(Values&&... values) {
    return *static_cast<Part*>(parts_.emplace_back(std::make_shared<Part>(std::forward<Values>(values)...)).get());
  }

  /// Sets the members of the rows. The options' images are then found by image().
  cli::Arguments parse(std::vector<cli::Option> rows, const Hidden::ValuesOf<Options>& options, bool applies = true);
  /// What an option of a file's role holds; null if it is empty. Text in its place is an InputError.
  const ImageSource* image(const Path& option);
  /// Messages call it `name`, unless it has one of its own.
  const ImageSource& source(const Image& image, const std::string& name, bool as_labels = false);
  /// A call has one at most.
  OutputSink& sink(const Output& output, bool takes_labels = false);
  /// Null unless an array lies on one.
  const std::shared_ptr<SharedCard>& card() const { return card_; }

  /// Tells checkpoints of something that the result depends on, besides the images and the options.
  void depends_on(std::string_view text) { identity_ += fmt::format("{}\n", text); }
  void depends_on(std::span<const double> numbers) { depends_on(std::as_bytes(numbers)); }
  void depends_on(std::span<const std::byte> bytes);
  void depends_on(const twinvox::Grid& grid);

  /// Computes where the options say.
  void run(Operation& operation, int threads);

 private:
  SharedCard* card_of(std::optional<int> device, std::span<const float> samples, const std::string& name);
  RunSettings settings_for(int threads) const;
  std::string identity() const;

  std::string name_;
  const Hidden::ValuesOf<RunOptions>& options_;
  RunLog& log_;
  std::shared_ptr<SharedCard> card_;
  std::vector<std::shared_ptr<void>> parts_;
  std::map<std::string, Image> images_;
  std::vector<const ImageSource*> sources_;
  OutputSink* sink_ = nullptr;
  std::string identity_;
};

/// Does the work on a thread of its own, which leaves the caller's current CUDA device alone, with a team of so many.
/// Meanwhile the caller's thread shows the progress. Throws the public errors.
Report supervise(const RunOptions& options, int threads, const std::function<void(RunLog&)>& work);

/// Has `make` build an operation on the caller's arrays, and runs it in that way.
Report call(const std::string& name, const RunOptions& options, const std::function<Operation&(Call&)>& make);

/// Lets `look` open what a call would, but only to learn of its headers.
void examine(const std::function<void(Call&)>& look);

}  // namespace twinvox::v1
