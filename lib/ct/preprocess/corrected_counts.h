#pragma once

#include "backend/flat_field.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Stored views, divided by a flat field if there is one, and without zingers.
class CorrectedCounts final : public Source {
 public:
  /// Both must outlive this.
  CorrectedCounts(const Source& stored, const FlatField* flat_field) : stored_(stored), flat_field_(flat_field) {}

  const Grid& grid() const override { return stored_.grid(); }
  std::string name() const override { return stored_.name(); }
  std::string name_at(int64_t view) const override { return stored_.name_at(view); }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override;

  /// A zinger exceeds the median around it by this much; 0 leaves them.
  void set_zinger_excess(float excess) { zinger_excess_ = excess; }
  float zinger_excess() const { return zinger_excess_; }
  /// The stored rows that go into some rows of these.
  Range rows_behind(Range rows) const {
    return zinger_excess_ > 0 ? intersection({rows.begin - 1, rows.end + 1}, {0, grid().size[1]}) : rows;
  }

 private:
  void read_divided(int64_t view, Range rows, std::span<float> pixels) const;

  const Source& stored_;
  const FlatField* flat_field_;
  float zinger_excess_ = 0;
};

/// How many rows of this width stay in a core's cache from one step to the next.
inline int64_t cached_rows(int64_t columns) { return divide_up(65536, columns); }

}  // namespace twinvox::ct
