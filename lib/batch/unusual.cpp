#include "batch/unusual.h"

#include <algorithm>
#include <cmath>

namespace twinvox::batch {
namespace {

constexpr size_t fewest_to_judge = 5;

double quantile_of(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double at = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[std::lround(std::floor(at))], values[std::lround(std::ceil(at))], at - std::floor(at));
}

void judge(Spread& spread) {
  std::vector<double> values;
  values.reserve(spread.values.size());
  for (const auto& entry : spread.values) values.push_back(entry.second);
  spread.median = quantile_of(values, 0.5);
  if (values.size() < fewest_to_judge) return;
  for (double& value : values) value = std::abs(value - spread.median);
  // Of normal values, half lie within 0.67 deviations and three quarters within 1.15. The second serves for counts,
  // of which half may be equal. Where even three quarters are, as in a protocol, any other value stands out.
  const double half = quantile_of(values, 0.5), most = quantile_of(values, 0.75);
  const double deviation = half > 0 ? half / 0.6745 : most / 1.1503;
  const double limit = std::max(3.5 * deviation, (deviation > 0 ? 0.1 : 1e-6) * std::abs(spread.median));
  for (const auto& [row, value] : spread.values) {
    if (std::abs(value - spread.median) > limit) spread.unusual.insert(row);
  }
}

}  // namespace

std::vector<Spread> spreads_of(const std::vector<Row>& rows) {
  std::map<std::pair<std::string, std::string>, std::map<size_t, double>> groups;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows[row].command.ends_with(" slab")) continue;  // Parts of one object have no reason to be alike.
    for (const auto& [figure, value] : rows[row].outcome.figures) groups[{rows[row].command, figure}][row] = value;
  }
  std::vector<Spread> spreads;
  for (auto& [key, values] : groups) judge(spreads.emplace_back(Spread{key.first, key.second, std::move(values)}));
  return spreads;
}

std::vector<std::vector<std::string>> unusual_figures(const std::vector<Spread>& spreads, size_t rows) {
  std::vector<std::vector<std::string>> figures(rows);
  for (const Spread& spread : spreads) {
    for (const size_t row : spread.unusual) figures[row].push_back(spread.figure);
  }
  return figures;
}

}  // namespace twinvox::batch
