#include <gmock/gmock.h>
#include <zlib.h>

#include "core/thread_team.h"
#include "io/file/parallel_inflate.h"
#include "numerics/statistics.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// Stretches of 16-bit noise, of zeros, of a pattern that repeats, and of bytes that do not compress.
std::string mixed_bytes(size_t count, int kinds, std::uint64_t seed) {
  Random random(seed);
  std::string bytes;
  while (bytes.size() < count) {
    const auto kind = static_cast<int>(random.uniform() * kinds);
    const auto length = static_cast<size_t>(random.uniform() * 3e5);
    if (kind == 1) bytes.append(10 * length, 0);
    for (size_t at = 0; at < length && kind != 1; ++at) {
      const auto any = static_cast<size_t>(256 * random.uniform());
      bytes += static_cast<char>(kind == 0 ? any * (at % 2) : kind == 2 ? at % 251 : any);
    }
  }
  return bytes;
}

class ParallelInflate : public testing::Test {
 protected:
  void append_member(std::string_view bytes, int level) const {
    gzFile file = gzopen(path.c_str(), ("ab" + std::to_string(level)).c_str());
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
  }
  std::string decoded(int64_t skip, int64_t part_bytes) {
    const ThreadTeam::Membership member(&team);
    std::string bytes;
    parallel_inflater(path, skip, part_bytes)([&](std::span<const std::byte> piece) {
      bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
      pieces.push_back(std::ssize(piece));
    });
    return bytes;
  }

  const Folder folder;
  const Path path = folder / "a.gz";
  ThreadTeam team{4};
  std::vector<int64_t> pieces;
};

TEST_F(ParallelInflate, GivesEveryByteOfAnyStream) {
  check_property(8, [&] {
    std::filesystem::remove(path);
    const std::string bytes = mixed_bytes(any_integer(1, 4'000'000), any_integer(1, 4), any_integer(1, 999));
    const size_t first = any_integer(0, 2) > 0 ? bytes.size() : bytes.size() / 3 * 2,
                 skip = any_integer(0, 1) * bytes.size() / 9;
    append_member(std::string_view(bytes).substr(0, first), any_integer(0, 3));
    if (first < bytes.size()) append_member(std::string_view(bytes).substr(first), 1);
    const bool is_same = decoded(skip, any_integer(1, 500'000)) == bytes.substr(skip);
    RC_ASSERT(is_same);
  });
}

TEST_F(ParallelInflate, TakesOverItsGuessesInNoiseAndFindsDamage) {
  const std::string bytes = mixed_bytes(7'000'000, 1, 1);
  append_member(bytes, 1);
  EXPECT_TRUE(decoded(0, 1 << 20) == bytes);
  // One step of the true decoder gives less, so these came from the first part and from guesses.
  EXPECT_GE(std::ranges::count_if(pieces, [](int64_t size) { return size > 300'000; }), 3);

  const std::string packed = folder.read("a.gz");
  for (const size_t place : {packed.size() / 2, packed.size() - 6}) {
    folder.write("a.gz", packed.substr(0, place) + static_cast<char>(packed[place] ^ 8) + packed.substr(place + 1));
    EXPECT_THAT(input_error_of([&] { decoded(0, 1 << 20); }), testing::HasSubstr("damaged"));
    folder.write("a.gz", packed.substr(0, place));
    EXPECT_THAT(input_error_of([&] { decoded(0, 1 << 20); }), testing::HasSubstr("truncated"));
  }
}

}  // namespace
}  // namespace twinvox::test
