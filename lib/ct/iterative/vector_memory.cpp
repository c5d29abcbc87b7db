#include "ct/iterative/vector_memory.h"

#include "core/page_buffer.h"
#include "core/text.h"

namespace twinvox::ct {

VectorMemory::VectorMemory(int64_t floats, int64_t projector_bytes, const Context& context, const char* what)
    : left_(context.limits), is_on_disk_(4 * floats + projector_bytes > left_.memory.host) {
  const int64_t bytes = 4 * floats, available = left_.memory.host;
  // On the disk, the projector gets a quarter. It then works on copies of slabs unless the file's pages can hold all of
  // a volume, which it would otherwise read from the disk again and again.
  const int64_t held = is_on_disk_ ? available - available / 4 : bytes;
  if (!is_on_disk_) {
    const auto pages = std::make_shared<PageBuffer>(floats);
    floats_ = {pages, pages->data()};
  } else {
    const std::string need = fmt::format("{} need {}, and {} is available", what, format_bytes(bytes + projector_bytes),
                                         format_bytes(available));
    // A slip in --size should end in a message, and not in a week of paging.
    constexpr int64_t most_over_memory = 256;
    if (bytes / most_over_memory > available)
      throw InputError("too little host memory, even with the disk's help: {}. Raise --memory, or check the sizes",
                       need);
    floats_ = context.store.floats_on_disk(floats, held);
    if (!floats_) {
      throw InputError(
          "too little host memory: {}. Raise --memory, check the sizes, or put the output on a disk, which "
          "can then hold them",
          need);
    }
    context.monitor.note(fmt::format("Memory: {}, so they lie on the disk, which is slower", need));
  }
  left_.memory.host -= held;
  next_ = floats_.get();
}

}  // namespace twinvox::ct
