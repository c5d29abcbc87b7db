#pragma once

#include <optional>

#include "core/page_buffer.h"

namespace twinvox::cpu {

/// Scratch memory that outlasts a call, since fresh pages for a volume cost as much as projecting a view.
class KeptPages {
 public:
  /// Page-aligned, and holding whatever was left in them.
  float* floats(std::int64_t count) {
    if (!pages_ || pages_->bytes() < 4 * count) pages_.emplace(count);
    return pages_->data();
  }

 private:
  std::optional<PageBuffer> pages_;
};

}  // namespace twinvox::cpu
