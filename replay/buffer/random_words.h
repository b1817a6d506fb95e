#pragma once

#include <algorithm>
#include <deque>
#include <random>
#include <span>

namespace tally::replay {

// The one sequence of random numbers of a deterministic run. The handler is lent the next few.
class RandomWords {
 public:
  uint64_t operator()() {
    if (ahead_.empty()) return engine_();
    const uint64_t word = ahead_.front();
    ahead_.pop_front();
    return word;
  }

  // Without using them up.
  void peek(std::span<uint64_t> words) {
    while (ahead_.size() < words.size()) ahead_.push_back(engine_());
    std::copy_n(ahead_.begin(), words.size(), words.begin());
  }

 private:
  std::mt19937_64 engine_;
  std::deque<uint64_t> ahead_;
};

}  // namespace tally::replay
