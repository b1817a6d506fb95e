#include "pmu/translate/tools/call_tracker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pmu/translate/code/codegen_options.h"

namespace tally::pmu::translate {
namespace {

constexpr uint64_t word = CallStack::return_address_size;
constexpr size_t prefetch_distance = 512;
// A jump that moves the stack pointer by more than this may have gone to another stack.
constexpr uint64_t largest_jump_frame = 4096;

bool is_far_below(uint64_t sp, const CallFrame& frame) {
  return frame.sp != CallStack::above_all && sp + largest_jump_frame < frame.sp;
}

}  // namespace

CallTracker::CallTracker(Context& context, std::shared_ptr<SuspendedStacks> suspended)
    : context_(context),
      number_(++context.trackers),
      suspended_(std::move(suspended)),
      tree_(context.functions, context.clocks.size(), context.regions_only) {}

void CallTracker::start(uint32_t function, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  stack_.tracker = number_;
  push({.sp = CallStack::above_all, .function = function}, false);
}

void CallTracker::continue_from(const CallTracker& parent, std::span<const uint64_t> now) {
  last_.assign(now.begin(), now.end());
  resume(parent.stack_.snapshot());
}

void CallTracker::finish() {
  tree_.flush_calls();
  add_open_regions(context_.endings.never_left);
}

void CallTracker::add_open_regions(std::set<uint32_t>& regions, size_t first_frame) const {
  for (const CallFrame& frame : stack_.frames().subspan(first_frame)) {
    for (const uint32_t region : context_.functions[frame.function].regions) regions.insert(region);
  }
}

void CallTracker::push(CallFrame frame, bool is_call) {
  CallTree::Path parent = stack_.size() == 0 ? CallTree::root : stack_.back().path;
  if (frame.callers_unknown) parent = CallTree::lost;
  frame.path = is_call ? tree_.count_call(parent, frame.function, frame.return_address).path
                       : tree_.path_below(parent, frame.function, frame.return_address);
  frame.role = context_.functions[frame.function].role;
  stack_.push_back(frame);
}

void CallTracker::advance(std::span<const uint64_t> now) {
  const std::span<uint64_t> costs = tree_.costs(stack_.back().path);
  for (size_t i = 0; i < costs.size(); ++i) costs[i] += now[i] - std::exchange(last_[i], now[i]);
}

void CallTracker::read(const ArrivalLog& log) {
  tree_.fit_recent_calls();
  if (log.clock_origins.size() == 1 && context_.clocks.size() == 1) return read_records<true>(log);
  read_records<false>(log);
}

// Follows a call, a return, a tail call or a jump within a function. Returns the new top frame, or null if it is none
// of those. There is room above `top`.
[[gnu::always_inline]] inline CallFrame* CallTracker::follow(CallFrame* top, Arrival arrival, uint64_t return_address) {
  const uint32_t function = arrival.function();
  if (arrival.branch() != BranchKind::call) {
    if (arrival.sp == top->sp + word) {
      CallFrame* caller = top - 1;
      while (caller->sp == top->sp) --caller;
      return caller->function == function ? caller : nullptr;
    }
    if (arrival.branch() != BranchKind::jump) return nullptr;
    if (function == top->function) return arrival.sp <= top->sp ? top : nullptr;
    if (arrival.sp != top->sp || !arrival.at_start()) return nullptr;
    for (const CallFrame* jumper = top - 1; jumper->sp == top->sp; --jumper) {
      if (jumper->function == function) return nullptr;
    }
    return_address = top->transient ? top->return_address : 0;
    if (top->transient) --top;
  } else if (top->role == StackRole::calls_scheduler) {
    return nullptr;
  }
  const CallTree::RecentCall& call = tree_.count_call(top->path, function, return_address);
  *++top = {arrival.sp, return_address, function, call.path, call.is_stub, call.role};
  return top;
}

// This loop sets the speed of an exact profile, so it keeps its state in registers.
template <bool one_clock>
void CallTracker::read_records(const ArrivalLog& log) {
  const size_t logged_clocks = one_clock ? 1 : log.clock_origins.size();
  const size_t charged_clocks = one_clock ? 1 : context_.clocks.size();
  const auto number = [&](size_t i) { return one_clock ? 0 : context_.clocks[i]; };
  std::array<uint64_t, one_clock ? 1 : CodegenOptions::most_clocks> slots{};
  for (size_t i = 0; i < charged_clocks; ++i) slots[i] = log.clock_origins[number(i)] - last_[i];

  CallFrame* top = &stack_.back();
  const uint8_t* const end = log.records.data() + log.records.size();
  for (const uint8_t* record = log.records.data(); record < end;) {
    __builtin_prefetch(record + prefetch_distance);
    uint64_t* const costs = tree_.costs(CallTree::root).data() + top->path * CallTree::figures_per_path(charged_clocks);
    for (size_t i = 0; i < charged_clocks; ++i) {
      const uint64_t spent =
          (slots[i] - load<uint64_t>(record + ArrivalLog::clock_at(number(i)))) & ArrivalLog::cut_mask;
      costs[i] += spent;
      slots[i] -= spent;
    }
    const Arrival arrival = ArrivalLog::arrival(record);
    const auto return_address = load<uint64_t>(record + ArrivalLog::return_address_at(logged_clocks));
    // Calls have longer records. Testing for one lets the CPU predict where the next record is, which computing the
    // size would not.
    record += ArrivalLog::record_size(logged_clocks, BranchKind::jump);
    CallFrame* next = nullptr;
    if (arrival.branch() == BranchKind::call) {
      record += sizeof return_address;
      if (stack_.has_room_above(top)) next = follow(top, arrival, return_address);
    } else if (stack_.has_room_above(top)) {
      next = follow(top, arrival, 0);
    }
    if (next == nullptr) {
      stack_.end_at(top);
      arrive(arrival, return_address);
      next = &stack_.back();
    }
    top = next;
  }
  stack_.end_at(top);
  for (size_t i = 0; i < charged_clocks; ++i) last_[i] = log.clock_origins[number(i)] - slots[i];
}

void CallTracker::arrive(Arrival arrival, uint64_t return_address) {
  stack_.make_room();
  if (const CallFrame* top = follow(&stack_.back(), arrival, return_address)) return stack_.end_at(top);
  if (!change_stack(arrival)) unwind_to(arrival);
}

bool CallTracker::change_stack(Arrival arrival) {
  const CallFrame top = stack_.back();
  const uint32_t function = arrival.function();
  const uint64_t sp = arrival.sp;
  if (arrival.branch() == BranchKind::call) {
    // Go's scheduler works for no goroutine in particular, and starts afresh each time.
    suspend();
    start_stack(arrival, false);
    stack_.resumable = false;
    return true;
  }
  // Some switching routines jump to a label of their own. The return that follows shows which stack that was.
  if (top.role == StackRole::switches && function == top.function) return true;

  const bool has_switched =
      top.role == StackRole::switches || (top.role == StackRole::resumes_goroutine && sp != top.sp);
  const bool is_far = is_far_below(sp, top) || (sp > top.sp && sp - top.sp > largest_jump_frame);
  const bool returned = arrival.branch() == BranchKind::function_return;
  std::optional<CallStack> resumed = suspended_->take_returning_to(sp, function);
  if (!resumed && !arrival.at_start() && (has_switched || is_far || returned)) {
    if (const std::optional<size_t> caller = stack_.caller_at(sp, function)) {
      // A coroutine that was started by a call has its frames on top of its creator's, and is now yielding to it.
      if (has_switched) suspend();
      stack_.resize(*caller + 1);
      return true;
    }
    resumed = suspended_->take_containing(sp, function);
  }
  if (resumed) {
    suspend();
    resume(std::move(*resumed));
    return true;
  }

  const bool first_function_returned = returned && top.sp == CallStack::above_all && sp == stack_.base + word;
  // Near the old stack pointer, it is more likely a virtual machine that has rewritten its frames.
  const bool starts_elsewhere = arrival.at_start() && (is_far || (returned && top.sp == CallStack::above_all));
  if (!has_switched && !first_function_returned && !starts_elsewhere) return false;
  // Boost starts a coroutine by a jump to a label that has no symbol.
  const bool is_new =
      arrival.at_start() || first_function_returned || (!returned && !suspended_->has_waited_in(function));
  if (!first_function_returned) suspend();
  start_stack(arrival, !is_new);
  return true;
}

void CallTracker::unwind_to(Arrival arrival) {
  const uint32_t function = arrival.function();
  const uint64_t sp = arrival.sp;
  // A return to the expected caller, on a stack that has been moved to a lower address.
  if (const size_t first = stack_.top_run(); arrival.branch() == BranchKind::function_return && first > 0 &&
                                             stack_[first - 1].function == function && sp < stack_.back().sp) {
    return stack_.resize(first);
  }
  // A jump out of a handler whose own stack lies above the thread's.
  const bool far_below = is_far_below(sp, stack_.back());
  for (size_t i = stack_.size() - 1; far_below && i > 0 && stack_.back().function != function; --i) {
    if (stack_[i].marks_signal && stack_[i - 1].sp < stack_[i].sp && sp < stack_[i].sp) stack_.resize(i);
  }
  const size_t depth = stack_.size();
  while (stack_.back().sp < sp) stack_.pop_back();
  const auto run = stack_.frames().subspan(stack_.top_run());
  // A virtual machine moves a running frame into code that it has just compiled by changing a return address.
  const bool replaces_code =
      context_.functions[function].is_generated && !far_below && stack_.back().sp != CallStack::above_all;
  if (arrival.branch() != BranchKind::function_return || arrival.at_start() || replaces_code ||
      std::ranges::count(run, function, &CallFrame::function) != 0) {
    return jump_within_frame(arrival);
  }
  // The caller is unknown, as when a virtual machine rewrites its frames. On the same stack, the regions whose frames
  // are still above the stack pointer go on, though a call path would lack the callers in between.
  const size_t kept = stack_.size();
  const bool regions_go_on = context_.regions_only && !far_below;
  stack_.end_at(&stack_[depth - 1]);
  add_open_regions(context_.endings.left_unseen, regions_go_on ? kept : 0);
  stack_.resize(kept);
  // Past the first frame, it may belong to a stack that is thought to be suspended.
  if (stack_.back().sp == CallStack::above_all) context_.endings.lost_a_stack = true;
  push({.sp = stack_.back().sp, .function = function, .callers_unknown = !regions_go_on}, false);
  for (const uint32_t region : context_.functions[function].regions) context_.endings.left_unseen.insert(region);
}

void CallTracker::jump_within_frame(Arrival arrival) {
  const uint32_t function = arrival.function();
  // Functions that jump to each other in a ring would otherwise nest for ever.
  for (size_t i = stack_.top_run(); i < stack_.size(); ++i) {
    if (stack_[i].function != function) continue;
    const bool again = arrival.at_start() && i + 1 != stack_.size();
    stack_.resize(i + 1);
    if (again) tree_.count_call(i == 0 ? CallTree::root : stack_[i - 1].path, function, 0);
    return;
  }
  const CallFrame top = stack_.back();
  CallFrame frame{.sp = top.sp, .function = function, .transient = context_.functions[function].is_stub};
  if (top.transient && stack_.size() > 1) {
    stack_.pop_back();
    frame.return_address = top.return_address;
    // Lazy binding pushes its arguments on the way to the resolver, and pops them before it goes on.
    frame.transient = frame.transient || arrival.sp != top.sp;
  }
  push(frame, arrival.at_start());
}

void CallTracker::announce_switch() {
  const StackRole role = stack_.back().role;
  if (role == StackRole::switches || role == StackRole::calls_scheduler) suspend();
}

// Keeps a copy of the stack for the thread that will resume it.
void CallTracker::suspend() {
  if (stack_.back().suspended) return;
  const size_t top = stack_.top_run();
  if (stack_.resumable && top > 0 && stack_[top - 1].role != StackRole::ends_goroutine) {
    suspended_->add(stack_.snapshot());
  } else {
    add_open_regions(context_.endings.never_left);
  }
  stack_.back().suspended = true;
}

void CallTracker::resume(CallStack stack) {
  stack_ = std::move(stack);
  stack_.back().suspended = false;
  if (std::exchange(stack_.tracker, number_) == number_) return;
  // The paths are those of another thread's tree.
  CallTree::Path path = CallTree::root;
  for (CallFrame& frame : stack_.frames()) {
    path = frame.path =
        tree_.path_below(frame.callers_unknown ? CallTree::lost : path, frame.function, frame.return_address);
  }
}

void CallTracker::start_stack(Arrival arrival, bool callers_unknown) {
  stack_.resize(0);
  stack_.base = callers_unknown ? CallStack::above_all : arrival.sp;
  stack_.resumable = true;
  push({.sp = CallStack::above_all, .function = arrival.function(), .callers_unknown = callers_unknown},
       arrival.at_start());
  if (!callers_unknown) return;
  context_.endings.lost_a_stack = true;
  add_open_regions(context_.endings.left_unseen);
}

void CallTracker::enter_handler(uint32_t restorer, uint32_t handler, uint64_t sp) {
  push({.sp = sp + word, .function = restorer, .marks_signal = true}, false);
  push({.sp = sp, .function = handler}, true);
}

void CallTracker::leave_handler(Arrival resumed) {
  size_t mark = stack_.size() - 1;
  while (mark > 0 && !stack_[mark].marks_signal) --mark;
  if (mark > 0) stack_.resize(mark);
  if (stack_.back().function == resumed.function()) return;
  // Go preempts a goroutine, or starts a panic, by making it look as if it had called a function.
  if (resumed.at_start() && resumed.sp < stack_.back().sp) {
    return push({.sp = resumed.sp, .function = resumed.function()}, true);
  }
  arrive(resumed, 0);
}

}  // namespace tally::pmu::translate
