#pragma once

#include "report/page.h"
#include "report/preview.h"

namespace twinvox::report {

enum class Palette {
  grey,
  heat,       ///< From dark blue to yellow.
  diverging,  ///< Blue, white and red: give it a window that is centred.
};

/// A slice to show.
struct View {
  std::string label;
  Panel panel;
  double width = 1, height = 1;  ///< In any unit that the views of one row share.
};

/// Side by side at one scale, above a colour bar.
Html views(const std::vector<View>& row, const Window& window, Palette palette = Palette::grey,
           const std::string& unit = "");

/// The same from the red, green and blue of each view.
Html colour_views(const std::array<std::vector<View>, 3>& channels, const Window& window);

/// All but the outermost half percent of the values.
Window window_of(const std::vector<View>& row);

/// The three slices of slices_through(), named by their axes.
std::vector<View> views_of(std::array<Panel, 3> panels);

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
