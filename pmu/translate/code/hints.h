// Requests for translation, and the list of them that one run leaves for the next.
#pragma once

#include <utility>
#include <vector>

#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

// What a thread was missing.
struct Request {
  // `link` is a way in for the branches that wait at a stub. A target check includes an entry, and all include the
  // block.
  enum Need : uint8_t { block, link, entry, target_check };

  uint32_t source = 0;
  BranchKind branch = BranchKind::jump;
  Need need = block;
  // The thread can ask again at little cost, so code that it may well skip is left for then.
  bool sparing = false;

  bool operator==(const Request& other) const {
    return source == other.source && branch == other.branch && need == other.need;
  }
};

// Hints are what earlier runs requested of a unit, in order. They are translated ahead of need.
class Hints {
 public:
  void expect(std::vector<Request> requests) { expected_ = std::move(requests); }
  std::span<const Request> coming() const { return std::span(expected_).subspan(next_); }
  Request take() { return expected_[next_++]; }

  // A request has led to translation.
  void note(const Request& request, bool was_hint) {
    history_.push_back(request);
    surprised_ = surprised_ || !was_hint;
  }
  // For later runs. Empty if there has been no surprise since the last time.
  std::vector<Request> take_improved() {
    if (!std::exchange(surprised_, false)) return {};
    std::vector<Request> requests = history_;
    requests.insert(requests.end(), coming().begin(), coming().end());
    return requests;
  }

 private:
  std::vector<Request> expected_;
  size_t next_ = 0;
  std::vector<Request> history_;
  bool surprised_ = false;
};

}  // namespace tally::pmu::translate
