#include "pmu/translate/call_tracker.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

constexpr uint64_t above_all_stacks = UINT64_MAX;
constexpr uint64_t word = 8;
// A jump that lowers the stack pointer by more than this has gone to another stack.
constexpr uint64_t largest_jump_frame = 4096;

}  // namespace

CallTree::Path CallTree::child(Path parent, uint32_t function) {
  const Path last = nodes_[parent].last_child;
  if (last != root && nodes_[last].function == function) return last;
  Path& found = children_[IntegerMap::pair(parent, function)];
  if (found == root) {
    found = size();
    nodes_.push_back({parent, function});
    costs_.resize(costs_.size() + clocks_);
  }
  return nodes_[parent].last_child = found;
}

CallTracker::CallTracker(const FunctionTable& functions, std::span<const size_t> clocks, bool regions_only)
    : functions_(functions), clocks_(clocks.begin(), clocks.end()), regions_only_(regions_only), tree_(clocks.size()) {}

void CallTracker::start(uint32_t function, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  push({.sp = above_all_stacks, .function = function}, false, CallTree::root);
}

void CallTracker::continue_from(CallTracker& parent, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  for (const Frame& frame : parent.frames_) push(frame, false, frames_.empty() ? CallTree::root : frames_.back().path);
}

void CallTracker::push(Frame frame, bool is_call, CallTree::Path parent) {
  const bool shown = !regions_only_ || !functions_[frame.function].regions.empty();
  frame.path = shown ? tree_.child(parent, frame.function) : parent;
  frames_.push_back(frame);
  if (is_call && shown) ++tree_[frame.path].calls;
  if (is_call && !regions_only_) count_edge(frame.return_address, frame.function);
}

void CallTracker::count_edge(uint64_t return_address, uint32_t callee) {
  // An address has 47 bits, so keys can collide. The next key is tried then.
  constexpr uint64_t spread = 0x9e3779b97f4a7c15;
  for (uint64_t key = return_address ^ callee * spread;; ++key) {
    uint32_t number = edge_numbers_.find(key);
    if (number == 0) {
      edges_.push_back({return_address, callee});
      number = edge_numbers_[key] = static_cast<uint32_t>(edges_.size());
    }
    Edge& edge = edges_[number - 1];
    if (edge.return_address != return_address || edge.callee != callee) continue;
    ++edge.count;
    return;
  }
}

void CallTracker::advance(std::span<const uint64_t> now) {
  const std::span<uint64_t> costs = tree_.costs(frames_.back().path);
  for (size_t i = 0; i < costs.size(); ++i) costs[i] += now[i] - std::exchange(last_[i], now[i]);
}

void CallTracker::read(const ArrivalLog& log) {
  for (size_t at = 0; at < log.records.size(); at += log.record_size) {
    const uint8_t* const record = &log.records[at];
    const std::span<uint64_t> costs = tree_.costs(frames_.back().path);
    for (size_t i = 0; i < costs.size(); ++i) {
      const uint64_t now = log.clock(record, clocks_[i]);
      costs[i] += now - std::exchange(last_[i], now);
    }
    arrive(load<Arrival>(record));
  }
}

size_t CallTracker::top_run() const {
  size_t first = frames_.size() - 1;
  while (first > 0 && frames_[first - 1].sp == frames_[first].sp) --first;
  return first;
}

void CallTracker::arrive(const Arrival& arrival) {
  const uint32_t function = arrival.function();
  if (arrival.way() == Way::call) {
    return push({arrival.sp, arrival.return_address, function, {}, functions_[function].is_stub}, true);
  }
  const Frame& top = frames_.back();
  if (arrival.sp == top.sp + word && top.sp != above_all_stacks) {
    const size_t first = top_run();
    if (frames_[first - 1].function == function) return frames_.resize(first);
  }
  const bool stays = arrival.way() == Way::jump && arrival.sp <= top.sp && top.function == function;
  if (!stays || (!set_aside_.empty() && set_aside_.contains(arrival.sp))) arrive_elsewhere(arrival);
}

void CallTracker::arrive_elsewhere(const Arrival& arrival) {
  const uint32_t function = arrival.function();
  const uint64_t sp = arrival.sp;
  if (auto resumed = set_aside_.extract(sp); resumed && resumed.mapped().back().function == function) {
    return switch_stack(std::move(resumed.mapped()));
  }
  const uint64_t top_sp = frames_.back().sp;
  const bool in_first_frame = top_sp == above_all_stacks;
  const bool returned = arrival.way() == Way::function_return;
  const bool far_below = !in_first_frame && sp + largest_jump_frame < top_sp;
  if (arrival.at_start() && sp != top_sp + word && (returned || sp > top_sp || far_below)) {
    switch_stack({});
    return push({.sp = above_all_stacks, .function = function}, true, CallTree::root);
  }
  // The stack has been moved, as Go's are when they grow.
  if (const size_t first = top_run(); returned && first > 0 && frames_[first - 1].function == function && sp < top_sp) {
    return frames_.resize(first);
  }
  // A jump out of a handler whose own stack lies above the thread's.
  for (size_t i = frames_.size() - 1; far_below && i > 0 && frames_.back().function != function; --i) {
    if (frames_[i].marks_signal && frames_[i - 1].sp < frames_[i].sp && sp < frames_[i].sp) frames_.resize(i);
  }
  while (frames_.back().sp < sp) frames_.pop_back();
  jump_within_frame(arrival);
}

void CallTracker::jump_within_frame(const Arrival& arrival) {
  const uint32_t function = arrival.function();
  // Functions that jump to each other in a ring do not nest for ever.
  for (size_t i = top_run(); i < frames_.size(); ++i) {
    if (frames_[i].function != function) continue;
    const bool again = arrival.at_start() && i + 1 != frames_.size();
    frames_.resize(i + 1);
    if (again && (!regions_only_ || !functions_[function].regions.empty())) ++tree_[frames_.back().path].calls;
    if (again && !regions_only_) count_edge(0, function);
    return;
  }
  const Frame top = frames_.back();
  Frame frame{.sp = top.sp, .function = function, .transient = functions_[function].is_stub};
  if (top.transient && frames_.size() > 1) {
    frames_.pop_back();
    frame.return_address = top.return_address;
    // Lazy binding pushes its arguments on the way to the resolver, and pops them before it goes on.
    frame.transient = frame.transient || arrival.sp != top.sp;
  }
  if (arrival.way() == Way::function_return && !arrival.at_start()) return push(frame, false, CallTree::lost);
  push(frame, arrival.at_start());
}

void CallTracker::switch_stack(std::vector<Frame> frames) {
  // It would resume as if the function that switched had returned.
  if (const size_t first = top_run(); first > 0) {
    const uint64_t resumes_at = frames_[first].sp + word;
    frames_.resize(first);
    set_aside_[resumes_at] = std::move(frames_);
  }
  frames_ = std::move(frames);
}

void CallTracker::enter_handler(uint32_t restorer, uint32_t handler, uint64_t sp) {
  push({.sp = sp + word, .function = restorer, .marks_signal = true}, false);
  push({.sp = sp, .function = handler}, true);
}

void CallTracker::leave_handler() {
  for (size_t i = frames_.size() - 1; i > 0; --i) {
    if (frames_[i].marks_signal) return frames_.resize(i);
  }
}

}  // namespace tally::pmu::translate
