#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/range.h"

namespace twinvox {

/// What one unit of an operation hands to the next: named arrays of numbers, or of plain structs of them. Checkpoints
/// keep records, so an array's name and layout never change; a later release may add arrays.
class Record {
 public:
  struct Array {
    int64_t element_bytes = 1, bytes = 0;
    /// Copies a part, so that a large array need not be held twice.
    std::function<void(int64_t offset, std::span<std::byte>)> read;

    static Array holding(std::vector<std::byte> content, int64_t element_bytes);
  };

  /// Takes a vector, a span or one value, and refers to it until the record is saved.
  template <typename Value>
  void put(const std::string& name, const Value& value) {
    const auto elements = elements_of(value);
    refer(name, std::as_bytes(elements), sizeof(elements[0]));
  }

  /// Leaves `value` alone if there is no such array. One of another type or length is an InputError.
  template <typename Value>
  void get(const std::string& name, Value& value) const {
    const auto found = arrays.find(name);
    if (found == arrays.end()) return;
    if constexpr (requires { value.resize(0); }) value.resize(found->second.bytes / sizeof(value[0]));
    const auto elements = elements_of(value);
    copy(name, std::as_writable_bytes(elements), sizeof(elements[0]));
  }

  std::map<std::string, Array> arrays;

 private:
  template <typename Value>
  static auto elements_of(Value& value) {
    if constexpr (requires { value.data(); }) {
      return std::span(value.data(), value.size());
    } else {
      return std::span(&value, 1);
    }
  }
  void refer(const std::string& name, std::span<const std::byte> bytes, int64_t element_bytes);
  void copy(const std::string& name, std::span<std::byte> bytes, int64_t element_bytes) const;
};

/// Keeps an operation's records for as long as its run, or its checkpoint, lasts.
class Store {
 public:
  virtual ~Store() = default;

  /// Replaces any record of that name, whole or not at all.
  virtual void save(const std::string& name, const Record& record) = 0;
  /// Nothing if it is missing or damaged.
  virtual std::optional<Record> load(const std::string& name) const = 0;
  /// For a record that this run has saved, or found when it resumed. Throws if it is gone.
  Record require(const std::string& record) const;
  virtual void erase(const std::string& name) = 0;
  /// What messages call it.
  virtual std::string name() const { return "the store"; }
  virtual bool has_room_for(int64_t /*bytes*/) const { return true; }
  /// Zeroed floats that lie on the store's disk, but for about `resident_bytes` at a time. Null if it has no disk.
  virtual std::shared_ptr<float> floats_on_disk(int64_t /*count*/, int64_t /*resident_bytes*/) const { return nullptr; }

  /// For a record of one array.
  template <typename Value>
  void save_value(const std::string& name, const Value& value) {
    Record record;
    record.put(name, value);
    save(name, record);
  }
  /// It must be there.
  template <typename Value>
  Value load_value(const std::string& name) const {
    Value value{};
    require(name).get(name, value);
    return value;
  }
};

class MemoryStore final : public Store {
 public:
  void save(const std::string& name, const Record& record) override;
  std::optional<Record> load(const std::string& name) const override;
  void erase(const std::string& name) override { records_.erase(name); }

 private:
  std::map<std::string, Record> records_;
};

}  // namespace twinvox
