#pragma once

#include "report/pictures.h"

namespace twinvox::report {

struct Line {
  std::string name;
  std::vector<double> values;
};

/// Where the values of a chart lie along an axis: evenly, from `first`.
struct Axis {
  std::string label;
  double first = 0, step = 1;
};

/// Up to four lines.
Html line_chart(const std::vector<Line>& lines, const Axis& across, const std::string& unit);

/// The panel's first row is at the bottom. `marks` are offsets into it, to be ringed.
Html heat_map(const Panel& panel, const Axis& across, const Axis& up, const Window& window, Palette palette,
              const std::string& unit = "", const std::vector<int64_t>& marks = {});

struct Dot {
  std::string name;
  double value = 0;
  bool stands_out = false;
};

/// One dot for each value along a line, with names on those that stand out.
Html dot_chart(const std::vector<Dot>& dots);

}  // namespace twinvox::report
