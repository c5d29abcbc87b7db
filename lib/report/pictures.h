#pragma once

#include "report/html.h"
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

/// All but the outermost half percent of the values.
Window window_of(const std::vector<View>& row);

/// The three slices of slices_through(), named by their axes.
std::vector<View> views_of(std::array<Panel, 3> panels);

/// A data: address of a PNG.
std::string picture_address(const Panel& panel, const Window& window, Palette palette);
Html colour_bar(const Window& window, Palette palette, const std::string& unit);

}  // namespace twinvox::report
