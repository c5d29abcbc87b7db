#include "io/modules/compound_module.h"

#include <gsf/gsf.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace twinvox {
namespace {

template <typename Object>
auto owned(Object* object) {
  return std::unique_ptr<Object, void (*)(gpointer)>(object, g_object_unref);
}

/// Given no buffer, libgsf answers a read within one sector with a pointer into the file, and touches no page of it.
CompoundStream locate(GsfInput* input, std::span<const std::byte> file, int64_t sector) {
  CompoundStream stream{.size = gsf_input_size(input)};
  if (stream.size > std::ssize(file)) return {};
  for (int64_t at = 0; at < stream.size; at += sector) {
    const int64_t count = std::min(sector, stream.size - at);
    const guint8* bytes = gsf_input_read(input, count, nullptr);
    if (bytes == nullptr) return {};
    const uintptr_t offset = reinterpret_cast<uintptr_t>(bytes) - reinterpret_cast<uintptr_t>(file.data());
    if (offset >= file.size()) {
      stream.content.append(reinterpret_cast<const char*>(bytes), count);
    } else if (const auto in_file = static_cast<int64_t>(offset);
               at == 0 || stream.extents.empty() ||
               in_file - stream.extents.back().in_file != at - stream.extents.back().in_stream) {
      stream.extents.push_back({at, in_file});
    }
  }
  return stream.content.empty() || stream.extents.empty() ? stream : CompoundStream();
}

/// The child is null if it is broken.
template <typename Visit>
void for_each_child(GsfInfile* folder, const Visit& visit) {
  for (int at = 0, count = gsf_infile_num_children(folder); at < count; ++at) {
    const char* given = gsf_infile_name_by_index(folder, at);
    std::string name = given == nullptr ? "" : given;
    std::ranges::transform(name, name.begin(), g_ascii_tolower);
    visit(name, owned(gsf_infile_child_by_index(folder, at)).get());
  }
}

CompoundStreams find_streams(std::span<const std::byte> file) {
  const auto memory =
      owned(gsf_input_memory_new(reinterpret_cast<const guint8*>(file.data()), std::ssize(file), FALSE));
  GError* error = nullptr;
  const auto root = owned(gsf_infile_msole_new(memory.get(), &error));
  if (root == nullptr) {
    const std::string cause = error == nullptr ? "" : error->message;
    g_clear_error(&error);
    throw std::runtime_error(cause);
  }
  constexpr size_t sector_shift_at = 30;
  const int64_t sector = int64_t{1} << std::clamp(static_cast<int>(file[sector_shift_at]), 6, 30);
  CompoundStreams streams;
  for_each_child(root.get(), [&](const std::string& storage, GsfInput* folder) {
    if (folder == nullptr) return;
    for_each_child(GSF_INFILE(folder), [&](const std::string& name, GsfInput* stream) {
      streams[storage + "/" + name] = stream == nullptr ? CompoundStream() : locate(stream, file, sector);
    });
  });
  return streams;
}

}  // namespace
}  // namespace twinvox

const twinvox::CompoundModule* twinvox_compound() {
  g_log_set_default_handler([](const gchar*, GLogLevelFlags, const gchar*, gpointer) {}, nullptr);
  static constexpr twinvox::CompoundModule module{twinvox::find_streams};
  return &module;
}
