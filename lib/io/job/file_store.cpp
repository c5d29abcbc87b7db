#include "io/job/file_store.h"

#include "core/error.h"
#include "core/text.h"
#include "io/file/checksum.h"
#include "io/file/paged_file.h"

namespace twinvox {
namespace {

constexpr std::string_view record_signature = "twinvox record, version 1\n";

/// Precedes an array's name and its content.
struct ArrayHeader {
  int64_t name_bytes, element_bytes, count;
};

/// Hands `use` an array of any size in parts.
void each_part(const Record::Array& array, const ByteSink& use) {
  std::vector<std::byte> part;
  for (const Range bytes : split({0, array.bytes}, mebibyte)) {
    part.resize(bytes.size());
    array.read(bytes.begin, part);
    use(part);
  }
}

}  // namespace

RecordReader::RecordReader(const Path& path, std::string_view signature, bool is_sealed)
    : file_(std::make_shared<File>(File::open_to_read(path))), next_(0), end_(file_->size()) {
  bool is_whole = file_->read_start(std::ssize(signature)) == signature;
  if (is_whole && is_sealed) {
    uint32_t checksum = 0;
    const int64_t checked = end_ - int64_t{sizeof checksum};
    each_part(array(1, checked), [&](std::span<const std::byte> part) { checksum = checksum_of(part, checksum); });
    is_whole = value<uint32_t>() == checksum;
    end_ = checked;
  }
  if (!is_whole) throw InputError("{} is damaged, or of another version", path.string());
  next_ = std::ssize(signature);
}

Record::Array RecordReader::array(int64_t element_bytes, int64_t count) {
  if (element_bytes < 1 || count < 0 || count > bytes_left() / element_bytes)
    throw InputError("a checkpoint is truncated");
  const int64_t start = std::exchange(next_, next_ + element_bytes * count);
  return {element_bytes, element_bytes * count,
          [file = file_, start](int64_t offset, std::span<std::byte> part) { file->read(start + offset, part); }};
}

void FileStore::save(const std::string& name, const Record& record) {
  write_atomically(file_of(name), [&](const File& file) {
    int64_t end = 0;
    uint32_t checksum = 0;
    const auto append = [&](std::span<const std::byte> bytes) {
      file.write(std::exchange(end, end + std::ssize(bytes)), bytes);
      checksum = checksum_of(bytes, checksum);
    };
    append(std::as_bytes(std::span(record_signature)));
    for (const auto& [key, array] : record.arrays) {
      const ArrayHeader header{std::ssize(key), array.element_bytes, array.bytes / array.element_bytes};
      append(std::as_bytes(std::span(&header, 1)));
      append(std::as_bytes(std::span(key)));
      each_part(array, append);
    }
    file.write(end, std::as_bytes(std::span(&checksum, 1)));
  });
  remove_earlier_state(workspace_.scratch(name));
}

std::optional<Record> FileStore::load(const std::string& name) const {
  try {
    if (!exists(file_of(name))) return read_earlier_record(workspace_.scratch(name));
    Record record;
    for (RecordReader reader(file_of(name), record_signature); reader.bytes_left() > 0;) {
      const auto header = reader.value<ArrayHeader>();
      const Record::Array letters = reader.array(1, header.name_bytes);
      std::string key(letters.bytes, ' ');
      letters.read(0, std::as_writable_bytes(std::span(key)));
      record.arrays[key] = reader.array(header.element_bytes, header.count);
    }
    return record;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void FileStore::erase(const std::string& name) { std::filesystem::remove(file_of(name)); }

bool FileStore::has_room_for(int64_t bytes) const {
  const std::optional<int64_t> free = free_bytes(workspace_.folder());
  return !free || *free >= bytes + output_bytes_;
}

std::shared_ptr<float> FileStore::floats_on_disk(int64_t count, int64_t resident_bytes) const {
  const Path path = workspace_.scratch("vectors");
  std::filesystem::remove(path);  // A worker that was killed may have left its own.
  const File file = File::open_to_write(path);
  std::filesystem::remove(path);  // Its space returns when the process ends, however that happens.
  if (file.is_in_memory()) return nullptr;
  const int64_t bytes = count * int64_t{sizeof(float)};
  file.reserve(bytes);
  const auto pages = std::make_shared<PagedFile>(file, bytes, resident_bytes);
  return {pages, static_cast<float*>(pages->data())};
}

}  // namespace twinvox
