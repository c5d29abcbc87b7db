#pragma once

#include <fmt/format.h>
#include <twinvox/image.h>

#include <map>
#include <optional>
#include <utility>

#include "core/grid.h"
#include "operation/run_settings.h"

// What the public classes hide, and the checks of their arguments.

namespace twinvox::v1 {

/// Each public class holds one pointer to values that never change. A null one stands for the defaults.
struct Hidden {
  template <typename Holder>
  static const auto& values_of(const Holder& holder) {
    static const typename Holder::Values defaults{};
    return holder.values_ ? *holder.values_ : defaults;
  }

  /// A copy of `holder` with `change` applied to its values.
  template <typename Holder, typename Change>
  static Holder changed(Holder holder, Change change) {
    auto values = std::make_shared<typename Holder::Values>(values_of(holder));
    change(*values);
    holder.values_ = std::move(values);
    return holder;
  }

  template <typename Holder>
  static Holder made(typename Holder::Values values) {
    Holder holder;
    holder.values_ = std::make_shared<const typename Holder::Values>(std::move(values));
    return holder;
  }

  template <typename Holder>
  using ValuesOf = typename Holder::Values;
};

struct RunOptions::Values : RunSettings {
  std::optional<int> wanted_threads;
  std::function<void(double)> progress;
  std::string checkpoints;
  void* stream = nullptr;
  bool waits = true;
};

struct Report::Values {
  Backend backend = Backend::cpu;
  std::string device;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> warnings, fallback_warnings, notes;
  std::map<std::string, double> figures;
};

struct Image::Values {
  twinvox::Grid grid;
  int64_t volumes = 0;
  std::string name;
  const void* first = nullptr;  ///< Or else it has a reader.
  SampleType type = SampleType::float32;
  std::array<int64_t, 4> strides{};
  Reader read;
  std::optional<int> device;
  std::shared_ptr<const void> owned;

  int64_t samples() const { return volumes * grid.samples(); }
  /// Null unless the samples are consecutive floats, on the host or on a card.
  const float* floats() const;
};

struct Output::Values {
  std::span<float> samples;
  bool holds_labels = false;
  Writer write;
  std::optional<int> device;

  bool is_wanted() const { return samples.data() != nullptr || write; }
};

struct Options::Values {
  std::map<std::string, std::string> texts;  ///< That of an image is the option's own name.
  std::map<std::string, Image> images;
};

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw InputError(fmt::format(format, std::forward<Values>(values)...));
}

/// Refuses NaN too.
void check_between(const char* name, double value, double low, double high);
void check_length(const char* name, std::size_t length, std::int64_t needed);
void check_finite(const char* name, std::span<const float> values);
/// After a failure on the GPU the input is read again, so the output may not lie on it.
void check_apart(std::span<const std::byte> input, std::span<const std::byte> output);

twinvox::Grid checked_grid(const Grid& given, const std::string& name);
Grid public_grid(const twinvox::Grid& grid);

/// A sentence to add if the fault has left the card unusable to the whole process; otherwise empty.
std::string lasting_harm_of(const Fault& fault);

/// Returns what `action` does, and throws the public errors in place of the private ones.
template <typename Action>
auto with_public_errors(const Action& action) {
  try {
    return action();
  } catch (const twinvox::InputError& error) {
    throw InputError(error.what());
  } catch (const twinvox::BackendError& error) {
    throw BackendError(error.what() + lasting_harm_of(error.fault()));
  }
}

}  // namespace twinvox::v1
