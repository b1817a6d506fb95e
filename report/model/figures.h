// The numbers in a report.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tally::report {

// An amount of one event.
struct Figure {
  uint64_t value = 0;
  uint64_t samples = 0;  // 0 in an exact profile
  double squares = 0;    // the sum of the samples' squared weights, which sets the sampling error

  void add_sample(uint64_t weight) {
    value += weight;
    ++samples;
    squares += static_cast<double>(weight) * static_cast<double>(weight);
  }
  Figure& operator+=(const Figure& other) {
    value += other.value;
    samples += other.samples;
    squares += other.squares;
    return *this;
  }
};

// 0 if the whole is.
double percent(uint64_t part, uint64_t whole);
// The half-width of the 95% confidence interval of a sampled share, in percentage points.
double sampling_error(const Figure& part, const Figure& whole);

// Counts that belong to no event.
struct Extras {
  uint64_t calls = 0;
  uint64_t executions = 0;  // of instructions
  uint64_t branches = 0;    // executions of branches
  uint64_t taken = 0;
  uint64_t latency = 0;  // cycles, summed over the `timed` memory samples
  uint64_t timed = 0;

  Extras& operator+=(const Extras& other);
};

// Rows of one Figure for each event.
class FigureTable {
 public:
  FigureTable() = default;
  explicit FigureTable(size_t events, size_t rows = 0) : events_(events), cells_(events * rows) {}

  std::span<Figure> operator[](size_t row) { return {cells_.data() + row * events_, events_}; }
  std::span<const Figure> operator[](size_t row) const { return {cells_.data() + row * events_, events_}; }

  void resize(size_t rows) { cells_.resize(rows * events_); }
  void add(size_t row, std::span<const Figure> figures) {
    for (size_t event = 0; event < events_; ++event) cells_[row * events_ + event] += figures[event];
  }

 private:
  size_t events_ = 0;
  std::vector<Figure> cells_;
};

// Whether every event's value is 0.
bool is_nothing(std::span<const Figure> figures);
// Orders by the first event, then by the second, and so on. Negative if `a` is the heavier.
int compare_weight(std::span<const Figure> a, std::span<const Figure> b);
// Whether any event has at least `minimum` percent of its whole.
bool reaches_percent(std::span<const Figure> part, std::span<const Figure> whole, double minimum);

}  // namespace tally::report
