#include "operation/store.h"

#include <algorithm>
#include <memory>

#include "core/error.h"

namespace twinvox {

Record::Array Record::Array::holding(std::vector<std::byte> content, int64_t element_bytes) {
  const auto held = std::make_shared<const std::vector<std::byte>>(std::move(content));
  return {element_bytes, std::ssize(*held), [held](int64_t offset, std::span<std::byte> part) {
            std::copy_n(held->begin() + offset, part.size(), part.begin());
          }};
}

void Record::refer(const std::string& name, std::span<const std::byte> bytes, int64_t element_bytes) {
  arrays[name] = {element_bytes, std::ssize(bytes), [bytes](int64_t offset, std::span<std::byte> part) {
                    std::ranges::copy(bytes.subspan(offset, part.size()), part.begin());
                  }};
}

void Record::copy(const std::string& name, std::span<std::byte> bytes, int64_t element_bytes) const {
  const Array& array = arrays.at(name);
  if (array.element_bytes != element_bytes || array.bytes != std::ssize(bytes))
    throw InputError("the checkpoint's {} do not fit this job; delete its folder, and start again", name);
  array.read(0, bytes);
}

Record Store::require(const std::string& record) const {
  if (std::optional<Record> found = load(record)) return *found;
  throw std::runtime_error(fmt::format("'{}' in {} was removed or changed during the run", record, name()));
}

void MemoryStore::save(const std::string& name, const Record& record) {
  Record copy;
  for (const auto& [key, array] : record.arrays) {
    std::vector<std::byte> content(array.bytes);
    array.read(0, content);
    copy.arrays[key] = Record::Array::holding(std::move(content), array.element_bytes);
  }
  records_[name] = std::move(copy);
}

std::optional<Record> MemoryStore::load(const std::string& name) const {
  return records_.contains(name) ? std::optional(records_.at(name)) : std::nullopt;
}

}  // namespace twinvox
