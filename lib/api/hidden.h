#pragma once

#include <twinvox/run.h>

#include <utility>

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
};

}  // namespace twinvox::v1
