// The calls that one thread has made, and whose results are awaited.
//
// A call is known by where it returns to, and by the stack pointer after that. A call at a higher stack pointer does
// not end it, since that may be on the stack of a coroutine or a signal handler.
#pragma once

#include <algorithm>

#include "core/trace/trace.h"
#include "pmu/values/site.h"

namespace tally::pmu::values {

// An occurrence that has yet to be counted.
struct Pending {
  const Site* site = nullptr;
  trace::Values values;
  std::vector<std::string> texts;  // what values.texts refer to
  trace::Sample sample;            // if it may be recorded
};

struct OpenCall {
  Address sp;
  Address returns_to;
  bool is_probed = false;  // a probe at that address is to show the return, and not the log
  uint64_t escapes = 0;    // how many throws and longjmps the thread had made before
  Address output;          // where the result will be stored, if not in a register
  Pending pending;
};

class OpenCalls {
 public:
  bool empty() const { return calls_.empty(); }
  size_t size() const { return calls_.size(); }

  void add(OpenCall&& call) { calls_.insert(first_below(call.sp), std::move(call)); }

  // Offers those with a stack pointer from `low` to `high`, innermost first, to `take`. It returns true to remove one.
  template <typename Take>
  void take_if(Address low, Address high, const Take& take) {
    for (auto at = first_below(low); at != calls_.begin() && std::prev(at)->sp <= high;) {
      if (take(*--at)) at = calls_.erase(at);
    }
  }

 private:
  std::vector<OpenCall>::iterator first_below(Address sp) {
    if (calls_.empty() || calls_.back().sp >= sp) return calls_.end();
    return std::ranges::partition_point(calls_, [&](const OpenCall& call) { return call.sp >= sp; });
  }

  std::vector<OpenCall> calls_;  // by falling stack pointer, then oldest first
};

}  // namespace tally::pmu::values
