#include "report/model/figures.h"

#include <algorithm>
#include <cmath>

namespace tally::report {

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

// The variance of a ratio of weighted sums. Two imagined samples are added on either side, so that a share of 0% or
// 100% from a few samples does not pass for certain. With equal weights this is Agresti and Coull's interval.
double sampling_error(const Figure& part, const Figure& whole) {
  if (whole.value == 0) return 0;
  const double weight = whole.squares / static_cast<double>(whole.value);
  const double total = static_cast<double>(whole.value) + 4 * weight;
  const double share = (static_cast<double>(part.value) + 2 * weight) / total;
  const double inside = part.squares + 2 * weight * weight;
  const double outside = std::max(0.0, whole.squares - part.squares) + 2 * weight * weight;
  constexpr double z_95 = 1.96;
  return 100 * z_95 * std::sqrt((1 - share) * (1 - share) * inside + share * share * outside) / total;
}

Extras& Extras::operator+=(const Extras& other) {
  calls += other.calls;
  executions += other.executions;
  branches += other.branches;
  taken += other.taken;
  latency += other.latency;
  timed += other.timed;
  return *this;
}

bool is_nothing(std::span<const Figure> figures) {
  return std::ranges::all_of(figures, [](const Figure& figure) { return figure.value == 0; });
}

int compare_weight(std::span<const Figure> a, std::span<const Figure> b) {
  for (size_t event = 0; event < a.size(); ++event) {
    if (a[event].value != b[event].value) return a[event].value > b[event].value ? -1 : 1;
  }
  return 0;
}

bool reaches_percent(std::span<const Figure> part, std::span<const Figure> whole, double minimum) {
  for (size_t event = 0; event < part.size(); ++event) {
    if (percent(part[event].value, whole[event].value) >= minimum) return true;
  }
  return minimum <= 0;
}

}  // namespace tally::report
