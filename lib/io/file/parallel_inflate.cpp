#include "io/file/parallel_inflate.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include <cstring>
#include <deque>

#include "core/page_buffer.h"
#include "core/parallel.h"
#include "io/file/gzip.h"

namespace twinvox {
namespace {

constexpr int64_t window_bytes = 32 << 10;
/// Decoders take the file in steps that end at multiples of this, where their states are compared.
constexpr int64_t step_bytes = 64 << 10;
constexpr int64_t most_parts = 16, part_room = 12 << 20;

/// Whether these bits could begin a block that has its own codes and is not the last: the lengths of its first code
/// must fill their tree. About one place in 2000 passes by chance.
bool may_start_block(const std::uint8_t* bytes, int bit) {
  const auto bits_at = [&](int first) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + first / 8, sizeof word);
    return word >> first % 8;
  };
  const std::uint64_t head = bits_at(bit);
  if ((head & 7) != 4 || (head >> 3 & 31) > 29 || (head >> 8 & 31) > 29) return false;
  int filled = 0;
  for (std::uint64_t left = (head >> 13 & 15) + 4, lengths = bits_at(bit + 17); left > 0; --left, lengths >>= 3)
    filled += (lengths & 7) == 0 ? 0 : 128 >> (lengths & 7);
  return filled == 128;
}

/// ISA-L's decoder at a place in a file. A copy continues from the same place.
struct Inflation {
  inflate_state state;
  int64_t next = 0;  ///< The first byte that it has not taken.

  bool has_ended() const { return state.block_state == ISAL_BLOCK_FINISH; }

  /// Decodes to the end of a step, or of the stream, unless the room runs out. Returns how much; -1 for damaged data.
  int64_t step(const File& file, std::span<std::byte> room) {
    std::array<std::uint8_t, step_bytes> packed;
    const int64_t count = std::min(step_bytes - next % step_bytes, file.size() - next);
    file.read(next, std::as_writable_bytes(std::span(packed).first(count)));
    state.next_in = packed.data();
    state.avail_in = count;
    state.next_out = reinterpret_cast<std::uint8_t*>(room.data());
    state.avail_out = room.size();
    const bool is_sound = isal_inflate(&state) == ISAL_DECOMP_OK;
    state.next_in = nullptr;
    next += count - state.avail_in;
    return is_sound ? std::ssize(room) - state.avail_out : -1;
  }
};

/// What one thread decodes of a part of the file.
class DecodedPart {
 public:
  std::span<const std::byte> bytes() const { return room().first(size_); }
  const Inflation& decoder() const { return *decoder_; }

  void follow(const File& file, const Inflation& known, int64_t end) {
    *decoder_ = known;
    if (!decode(file, end)) *decoder_ = known, size_ = 0;
  }

  void guess(const File& file, Range part) {
    constexpr int64_t searched_bytes = 256 << 10, overhang = 16;
    std::vector<std::uint8_t> start(std::min(searched_bytes, part.size()));
    file.read(part.begin, std::as_writable_bytes(std::span(start)));
    static std::array<std::uint8_t, window_bytes> zeros{};
    for (int64_t bit = 0; bit / 8 + overhang < std::ssize(start); ++bit) {
      if (!may_start_block(&start[bit / 8], static_cast<int>(bit % 8))) continue;
      isal_inflate_init(&decoder_->state);
      isal_inflate_set_dict(&decoder_->state, zeros.data(), zeros.size());
      decoder_->state.read_in = start[bit / 8] >> bit % 8;
      decoder_->state.read_in_length = static_cast<int>(8 - bit % 8);
      decoder_->next = part.begin + bit / 8 + 1;
      // What only looked like a block soon turns out to be damaged.
      if (decode(file, part.end) && (marks_.size() > 2 || size_ == part_room)) return;
    }
    marks_.clear();
  }

  /// Where its bytes continue those of the true decoder, which end in `window`, if it had the same state here.
  std::optional<int64_t> joins(const Inflation& known, std::span<const std::byte> window) const {
    const auto mark = std::ranges::find(marks_, known.next, &Mark::next);
    const bool is_same = mark != marks_.end() && mark->size >= window_bytes &&
                         mark->held_bits == known.state.read_in_length &&
                         std::ranges::equal(bytes().subspan(mark->size - window_bytes, window_bytes), window);
    return is_same ? std::optional(mark->size) : std::nullopt;
  }

 private:
  struct Mark {
    int64_t next, size;
    int held_bits;
  };

  std::span<std::byte> room() const { return {reinterpret_cast<std::byte*>(pages_.data()), part_room}; }

  bool decode(const File& file, int64_t end) {
    marks_.clear();
    for (size_ = 0; decoder_->next < end && !decoder_->has_ended() && size_ < part_room;) {
      const int64_t count = decoder_->step(file, room().subspan(size_));
      if (count < 0) return false;
      size_ += count;
      if (size_ < part_room) marks_.push_back({decoder_->next, size_, decoder_->state.read_in_length});
    }
    return true;
  }

  std::unique_ptr<Inflation> decoder_ = std::make_unique<Inflation>();
  PageBuffer pages_{part_room / 4};
  int64_t size_ = 0;
  std::vector<Mark> marks_;
};

/// The first member of a gzip file.
class GzipMember {
 public:
  GzipMember(const Path& path, const File& file, int64_t& skip, const ByteSink& sink)
      : path_(path), file_(file), skip_(skip), sink_(sink) {}

  /// False for a header that is no usual one.
  bool start() {
    std::vector<std::uint8_t> first(std::min(step_bytes, file_.size()));
    file_.read(0, std::as_writable_bytes(std::span(first)));
    isal_inflate_init(&known_->state);
    known_->state.next_in = first.data();
    known_->state.avail_in = first.size();
    isal_gzip_header header{};
    if (isal_read_gzip_header(&known_->state, &header) != ISAL_DECOMP_OK) return false;
    known_->next = std::ssize(first) - known_->state.avail_in;
    isal_inflate_init(&known_->state);
    return true;
  }

  /// Returns where the member ends.
  int64_t decode(int64_t part_bytes) {
    std::deque<DecodedPart> parts(std::min<int64_t>(thread_count(), most_parts));
    // In some streams the errors never die out, and guessing would only waste the other threads.
    for (bool has_joined = true; has_joined && !known_->has_ended() && known_->next < file_.size();) {
      const int64_t first = known_->next / step_bytes * step_bytes;
      const std::vector<Range> ranges =
          split({first, std::min(file_.size(), first + std::ssize(parts) * part_bytes)}, part_bytes);
      parallel_for(std::ssize(ranges), [&](int64_t k) {
        k == 0 ? parts[0].follow(file_, *known_, ranges[0].end) : parts[k].guess(file_, ranges[k]);
      });
      take_over(parts[0], 0);
      has_joined = run_through(ranges[0].end, nullptr);
      for (size_t k = 1; k < ranges.size(); ++k) has_joined |= run_through(ranges[k].end, &parts[k]);
    }
    run_through(file_.size(), nullptr);
    while (!known_->has_ended() && advance()) {
    }
    std::array<std::uint32_t, 2> trailer{};
    const int64_t end = known_->next - known_->state.read_in_length / 8 + int64_t{sizeof trailer};
    if (!known_->has_ended() || end > file_.size()) throw broken_stream(path_, false);
    file_.read(end - int64_t{sizeof trailer}, std::as_writable_bytes(std::span(trailer)));
    if (trailer != std::array{checksum_, length_}) throw broken_stream(path_, true);
    return end;
  }

 private:
  /// Whether it took over the guess.
  bool run_through(int64_t end, const DecodedPart* guess) {
    bool has_joined = false;
    while (known_->next < end && !known_->has_ended()) {
      const bool may_have_more = advance();
      if (guess == nullptr || may_have_more || has_joined) continue;
      if (const auto from = guess->joins(*known_, window_)) take_over(*guess, *from), has_joined = true;
    }
    return has_joined;
  }

  /// Whether the room ran out.
  bool advance() {
    const int64_t count = known_->step(file_, room_);
    if (count < 0) throw broken_stream(path_, true);
    pass_on(std::span(room_).first(count));
    return count == std::ssize(room_);
  }

  void take_over(const DecodedPart& part, int64_t from) {
    pass_on(part.bytes().subspan(from));
    *known_ = part.decoder();
  }

  void pass_on(std::span<const std::byte> bytes) {
    checksum_ = crc32_gzip_refl(checksum_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    length_ += bytes.size();
    const std::span<const std::byte> last = bytes.last(std::min<size_t>(bytes.size(), window_bytes));
    std::ranges::copy(last, std::shift_left(window_.begin(), window_.end(), std::ssize(last)));
    const int64_t skipped = std::min(skip_, std::ssize(bytes));
    skip_ -= skipped;
    sink_(bytes.subspan(skipped));
  }

  const Path& path_;
  const File& file_;
  int64_t& skip_;
  const ByteSink& sink_;
  std::unique_ptr<Inflation> known_ = std::make_unique<Inflation>();
  std::vector<std::byte> room_ = std::vector<std::byte>(1 << 20), window_ = std::vector<std::byte>(window_bytes);
  std::uint32_t checksum_ = 0, length_ = 0;
};

}  // namespace

std::function<void(const ByteSink&)> parallel_inflater(const Path& path, int64_t skip, int64_t part_bytes) {
  return [=](const ByteSink& sink) {
    const File file = File::open_to_read(path);
    int64_t left_to_skip = skip, rest = 0;
    if (GzipMember member(path, file, left_to_skip, sink);
        thread_count() > 1 && file.size() > 2 * part_bytes && member.start()) {
      rest = member.decode(round_up(part_bytes, step_bytes));
      if (!starts_gzip_member(file, rest)) return;
    }
    inflater(path, rest, left_to_skip)(sink);
  };
}

}  // namespace twinvox
