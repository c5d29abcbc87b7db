#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The calls that need libhdf5. They follow no links and check nothing; io/hdf5/ does that. Each one throws a
// std::runtime_error with the library's own words if it fails.

namespace twinvox {

using Shape = std::vector<std::int64_t>;

/// An object, by its file and its path in there.
struct Hdf5Place {
  std::string file, name;

  bool operator==(const Hdf5Place&) const = default;
};

/// Along one axis, `count` blocks of elements. A count or a block without an end is −1.
struct Hdf5Blocks {
  std::int64_t start = 0, stride = 1, count = 1, block = 1;
};

/// One part of a virtual data set. A selection without axes takes everything.
struct Hdf5Mapping {
  Hdf5Place source;
  std::vector<Hdf5Blocks> from, to;
};

struct Hdf5Filter {
  int id = 0;
  std::string name;
  bool is_available = false;
};

struct Hdf5Dataset {
  /// The first three are as C++ has them, though perhaps big-endian.
  enum class Kind { unsigned_integer, signed_integer, real, other_number, text, other };
  enum class Layout { compact, contiguous, chunked, mapped, raw_files };

  Shape shape;
  Kind kind = Kind::other;
  int bytes = 0;
  bool is_big_endian = false;
  Layout layout = Layout::compact;
  std::int64_t offset = -1;  ///< Of contiguous values, if they were written.
  Shape chunk;
  std::int64_t written_chunks = 0;
  std::vector<Hdf5Filter> filters;
  std::vector<Hdf5Mapping> mappings;
};

/// A chunk as it lies in the file.
struct Hdf5Chunk {
  std::vector<std::byte> bytes;
  std::uint32_t skipped_filters = 0;  ///< A bit for each.
};

/// Keeps the last few files open. It serves one thread at a time.
class Hdf5Reader {
 public:
  enum class As { stored, float32, float64 };

  virtual ~Hdf5Reader() = default;

  /// Nothing if the group has no such member. Otherwise its target: no file unless the link is external, and no name
  /// either if it is hard.
  virtual std::optional<Hdf5Place> link(const Hdf5Place& place) = 0;
  /// None unless it is a group.
  virtual std::vector<std::string> members(const Hdf5Place& place) = 0;
  virtual std::optional<Hdf5Dataset> dataset(const Hdf5Place& place) = 0;
  /// The first string of an attribute or, without a name, of the data set. Empty if it holds none.
  virtual std::string text(const Hdf5Place& place, const std::string& attribute) = 0;
  virtual void read(const Hdf5Place& place, const Shape& start, const Shape& count, As as, void* values) = 0;

  virtual bool has_chunk(const Hdf5Place& place, const Shape& corner) = 0;
  virtual Hdf5Chunk read_chunk(const Hdf5Place& place, const Shape& corner, std::int64_t most_bytes) = 0;
  /// Where a chunk lies in the file, or −1 if that is not known. The library may go through all chunks to find it.
  virtual std::int64_t chunk_offset(const Hdf5Place& place, const Shape& corner) = 0;
};

/// A file of one contiguous, little-endian data set.
struct Hdf5Outline {
  std::string name;
  Shape shape;
  Hdf5Dataset::Kind kind = Hdf5Dataset::Kind::real;
  int bytes = 4;
  std::map<std::string, std::vector<double>> numbers;  ///< Its attributes.
  std::map<std::string, std::string> texts;
};

struct Hdf5Module {
  std::unique_ptr<Hdf5Reader> (*make_reader)();
  /// Writes all of such a file but its values, which stay a hole, and returns where they start.
  std::int64_t (*write_outline)(const std::string& file, const Hdf5Outline& outline);
  /// None if there is no such attribute, or a long one.
  std::vector<double> (*read_numbers)(const Hdf5Place& place, const std::string& attribute);
};

}  // namespace twinvox

extern "C" __attribute__((visibility("default"))) const twinvox::Hdf5Module* twinvox_hdf5();
