#include "pmu/translate/tools/call_tracker.h"

#include <algorithm>
#include <array>

namespace tally::pmu::translate {
namespace {

constexpr uint64_t above_all_stacks = UINT64_MAX;
constexpr uint64_t word = 8;
constexpr size_t most_recent_calls = 1 << 16;
constexpr size_t prefetch_distance = 512;
constexpr uint64_t spread = 0x9e3779b97f4a7c15;
// A jump that lowers the stack pointer by more than this has gone to another stack.
constexpr uint64_t largest_jump_frame = 4096;

}  // namespace

CallTree::Path CallTree::child(Path parent, uint32_t function) {
  Path& found = children_[IntegerMap::pair(parent, function)];
  if (found == root) {
    found = size();
    nodes_.push_back({parent, function});
    costs_.resize(costs_.size() + clocks_);
  }
  return found;
}

CallTracker::CallTracker(const FunctionTable& functions, std::span<const size_t> clocks, bool regions_only)
    : functions_(functions), clocks_(clocks.begin(), clocks.end()), regions_only_(regions_only), tree_(clocks.size()) {}

void CallTracker::start(uint32_t function, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  push({.sp = above_all_stacks, .function = function}, false, CallTree::root);
}

void CallTracker::continue_from(CallTracker& parent, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  for (size_t i = 0; i < parent.frames_.size(); ++i)
    push(parent.frames_[i], false, i == 0 ? CallTree::root : frames_.back().path);
}

CallTree::Path CallTracker::path_below(CallTree::Path parent, uint32_t function) {
  return !regions_only_ || !functions_[function].regions.empty() ? tree_.child(parent, function) : parent;
}

uint32_t CallTracker::edge_number(uint64_t return_address, uint32_t callee) {
  // An address has 47 bits, so keys can collide. The next key is tried then.
  for (uint64_t key = return_address ^ callee * spread;; ++key) {
    uint32_t number = edge_numbers_.find(key);
    if (number == 0) {
      edges_.push_back({return_address, callee});
      number = edge_numbers_[key] = static_cast<uint32_t>(edges_.size());
    }
    if (edges_[number - 1].return_address == return_address && edges_[number - 1].callee == callee) return number - 1;
  }
}

void CallTracker::hand_in(RecentCall& call) {
  if (call.count == 0) return;
  if (call.path != call.parent) tree_[call.path].calls += call.count;
  if (!regions_only_) edges_[call.edge].count += call.count;
  call.count = 0;
}

void CallTracker::finish() {
  for (RecentCall& call : recent_) hand_in(call);
}

[[gnu::noinline]] void CallTracker::replace(RecentCall& call, CallTree::Path parent, uint32_t function,
                                            uint64_t return_address) {
  hand_in(call);
  call = {.return_address = return_address,
          .parent = parent,
          .function = function,
          .path = path_below(parent, function),
          .edge = regions_only_ ? 0 : edge_number(return_address, function),
          .is_stub = functions_[function].is_stub};
}

[[gnu::always_inline]] inline CallTracker::RecentCall& CallTracker::count_call(CallTree::Path parent, uint32_t function,
                                                                               uint64_t return_address) {
  const uint64_t mixed = (return_address ^ uint64_t{function} << 20) * spread >> 40;
  RecentCall& call = recent_[(mixed + parent) & (recent_.size() - 1)];
  if (call.return_address != return_address || call.parent != parent || call.function != function ||
      call.count == UINT32_MAX) {
    replace(call, parent, function, return_address);
  }
  ++call.count;
  return call;
}

void CallTracker::push(Frame frame, bool is_call, CallTree::Path parent) {
  frame.path =
      is_call ? count_call(parent, frame.function, frame.return_address).path : path_below(parent, frame.function);
  frames_.push_back(frame);
}

void CallTracker::advance(std::span<const uint64_t> now) {
  const std::span<uint64_t> costs = tree_.costs(frames_.back().path);
  for (size_t i = 0; i < costs.size(); ++i) costs[i] += now[i] - std::exchange(last_[i], now[i]);
}

void CallTracker::read(const ArrivalLog& log) {
  if (recent_.size() < std::min<size_t>(tree_.size() * 4, most_recent_calls)) {
    finish();
    recent_.assign(recent_.size() * 4, {});
  }
  if (log.clock_origins.size() == 1 && clocks_.size() == 1) return read_records<true>(log);
  read_records<false>(log);
}

// Follows a call, a return, a tail call or a jump within a function. Returns the new top frame, or null if it is none
// of those. There is room above `top`.
[[gnu::always_inline]] inline CallTracker::Frame* CallTracker::follow(Frame* top, Arrival arrival,
                                                                      uint64_t return_address) {
  const uint32_t function = arrival.function();
  if (arrival.branch() != BranchKind::call) {
    if (arrival.sp == top->sp + word) {
      Frame* caller = top - 1;
      while (caller->sp == top->sp) --caller;
      return caller->function == function ? caller : nullptr;
    }
    if (arrival.branch() != BranchKind::jump || !set_aside_.empty()) return nullptr;
    if (function == top->function) return arrival.sp <= top->sp ? top : nullptr;
    if (arrival.sp != top->sp || !arrival.at_start()) return nullptr;
    for (const Frame* jumper = top - 1; jumper->sp == top->sp; --jumper) {
      if (jumper->function == function) return nullptr;
    }
    return_address = top->transient ? top->return_address : 0;
    if (top->transient) --top;
  }
  const RecentCall& call = count_call(top->path, function, return_address);
  *++top = {arrival.sp, return_address, function, call.path, call.is_stub};
  return top;
}

// This loop sets the speed of an exact profile, so it keeps its state in registers.
template <bool one_clock>
void CallTracker::read_records(const ArrivalLog& log) {
  const size_t logged_clocks = one_clock ? 1 : log.clock_origins.size();
  const size_t charged_clocks = one_clock ? 1 : clocks_.size();
  const auto number = [&](size_t i) { return one_clock ? 0 : clocks_[i]; };
  std::array<uint64_t, one_clock ? 1 : CodegenOptions::most_clocks> slots{};
  for (size_t i = 0; i < charged_clocks; ++i) slots[i] = log.clock_origins[number(i)] - last_[i];

  Frame* top = &frames_.back();
  const uint8_t* const end = log.records.data() + log.records.size();
  for (const uint8_t* record = log.records.data(); record < end;) {
    __builtin_prefetch(record + prefetch_distance);
    uint64_t* const costs = tree_.costs(CallTree::root).data() + top->path * charged_clocks;
    for (size_t i = 0; i < charged_clocks; ++i) {
      const uint64_t spent =
          (slots[i] - load<uint64_t>(record + ArrivalLog::clock_at(number(i)))) & ArrivalLog::cut_mask;
      costs[i] += spent;
      slots[i] -= spent;
    }
    const Arrival arrival = ArrivalLog::arrival(record);
    const auto return_address = load<uint64_t>(record + ArrivalLog::return_address_at(logged_clocks));
    // With a branch, the next record's place is predicted and need not wait for this one's kind.
    record += ArrivalLog::record_size(logged_clocks, BranchKind::jump);
    Frame* next = nullptr;
    if (arrival.branch() == BranchKind::call) {
      record += sizeof return_address;
      if (frames_.has_room_above(top)) next = follow(top, arrival, return_address);
    } else if (frames_.has_room_above(top)) {
      next = follow(top, arrival, 0);
    }
    if (next == nullptr) {
      frames_.end_at(top);
      arrive(arrival, return_address);
      next = &frames_.back();
    }
    top = next;
  }
  frames_.end_at(top);
  for (size_t i = 0; i < charged_clocks; ++i) last_[i] = log.clock_origins[number(i)] - slots[i];
}

size_t CallTracker::top_run() const {
  size_t first = frames_.size() - 1;
  while (first > 0 && frames_[first - 1].sp == frames_[first].sp) --first;
  return first;
}

void CallTracker::arrive(Arrival arrival, uint64_t return_address) {
  frames_.make_room();
  if (const Frame* top = follow(&frames_.back(), arrival, return_address)) return frames_.end_at(top);
  const Frame& top = frames_.back();
  const bool stays = arrival.branch() == BranchKind::jump && arrival.sp <= top.sp && top.function == arrival.function();
  if (!stays || set_aside_.contains(arrival.sp)) arrive_elsewhere(arrival);
}

void CallTracker::arrive_elsewhere(Arrival arrival) {
  const uint32_t function = arrival.function();
  const uint64_t sp = arrival.sp;
  if (auto resumed = set_aside_.extract(sp); resumed && resumed.mapped().back().function == function) {
    return switch_stack(std::move(resumed.mapped()));
  }
  const uint64_t top_sp = frames_.back().sp;
  const bool in_first_frame = top_sp == above_all_stacks;
  const bool returned = arrival.branch() == BranchKind::function_return;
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

void CallTracker::jump_within_frame(Arrival arrival) {
  const uint32_t function = arrival.function();
  // Functions that jump to each other in a ring do not nest for ever.
  for (size_t i = top_run(); i < frames_.size(); ++i) {
    if (frames_[i].function != function) continue;
    const bool again = arrival.at_start() && i + 1 != frames_.size();
    frames_.resize(i + 1);
    if (again) count_call(i == 0 ? CallTree::root : frames_[i - 1].path, function, 0);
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
  if (arrival.branch() == BranchKind::function_return && !arrival.at_start()) return push(frame, false, CallTree::lost);
  push(frame, arrival.at_start());
}

void CallTracker::switch_stack(Frames frames) {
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
