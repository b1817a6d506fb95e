// Which conditional jumps of a unit are rarely taken. Such a jump has its counter on the taken edge, out of line, so
// that the usual path has none. One run measures this for the next; a wrong guess costs time, and changes no count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace tally::pmu::translate {

// A jump is named by the offset in the unit at which it ends.
class JumpProfile {
 public:
  // What earlier runs found. It must not change once code has been translated by it.
  void expect(std::vector<uint32_t> rarely_taken) {
    expected_ = std::move(rarely_taken);
    std::ranges::sort(expected_);
  }
  bool is_rarely_taken(uint32_t jump) const { return std::ranges::binary_search(expected_, jump); }

  void start_measuring() { measures_ = true; }
  // `times` may be negative, as in a FlowSink.
  void note_executed(uint32_t jump, uint64_t times) { add(jump, times, -cost_when_taken); }
  void note_fell_through(uint32_t jump, uint64_t times) { add(jump, times, cost_when_taken + 1); }
  // For later runs: what this one found of the jumps that it ran often, and what was expected of the others.
  std::vector<uint32_t> rarely_taken() const;

 private:
  // A counter on the taken edge costs about this many of those in line, since it needs a jump and a cache line more.
  static constexpr int64_t cost_when_taken = 4;
  static constexpr int64_t fewest_to_matter = 16;

  void add(uint32_t jump, uint64_t times, int64_t weight) {
    const auto count = static_cast<int64_t>(times);
    if (measures_ && std::abs(count) >= fewest_to_matter) savings_[jump] += count * weight;
  }

  std::vector<uint32_t> expected_;
  bool measures_ = false;
  std::unordered_map<uint32_t, int64_t> savings_;  // from moving each jump's counter to its taken edge
};

}  // namespace tally::pmu::translate
