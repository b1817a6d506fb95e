#include "pmu/translate/tools/call_stack.h"

#include <algorithm>

namespace tally::pmu::translate {

CallStack CallStack::snapshot() const {
  CallStack copy;
  copy.base = base;
  copy.tracker = tracker;
  copy.room_.assign(frames().begin(), frames().end());
  copy.size_ = size_;
  return copy;
}

size_t CallStack::top_run() const {
  size_t first = size_ - 1;
  while (first > 0 && room_[first - 1].sp == room_[first].sp) --first;
  return first;
}

std::optional<size_t> CallStack::caller_at(uint64_t sp, uint32_t function) const {
  uint64_t callee_sp = above_all;
  for (size_t i = top_run(); i-- > 0;) {
    const CallFrame& frame = room_[i];
    if (frame.sp != room_[i + 1].sp) callee_sp = room_[i + 1].sp;
    if (frame.function == function && callee_sp < sp && sp <= (frame.sp == above_all ? base : frame.sp)) return i;
  }
  return std::nullopt;
}

void CallStack::relocate(const AddressRange& from, Address new_end) {
  const auto move = [&](uint64_t& sp) {
    if (from.contains({sp})) sp += new_end - from.end;
  };
  move(base);
  for (CallFrame& frame : frames()) move(frame.sp);
}

void SuspendedStacks::add(CallStack stack) {
  const size_t top = stack.top_run();
  if (top == 0) return;
  waited_in_.insert(stack[top - 1].function);
  Entry& entry = entries_[stack.back().sp];
  for (const CallFrame& frame : entry.stack.frames()) abandoned_.insert(frame.function);
  entry = {std::move(stack), ++added_};
}

CallStack SuspendedStacks::take(Entries::iterator entry, size_t top) {
  CallStack stack = std::move(entry->second.stack);
  entries_.erase(entry);
  stack.resize(top + 1);
  return stack;
}

std::optional<CallStack> SuspendedStacks::take_returning_to(uint64_t sp, uint32_t function) {
  const auto entry = entries_.find(sp - CallStack::return_address_size);
  if (entry == entries_.end()) return std::nullopt;
  CallStack& stack = entry->second.stack;
  const size_t caller = stack.top_run() - 1;
  return stack[caller].function == function ? std::optional(take(entry, caller)) : std::nullopt;
}

std::optional<CallStack> SuspendedStacks::take_containing(uint64_t sp, uint32_t function) {
  // Coroutines that once had the same memory may have left entries in between. The latest is the living one.
  constexpr int most_candidates = 8;
  auto best = entries_.end();
  size_t best_frame = 0;
  auto entry = entries_.lower_bound(sp);
  for (int i = 0; i < most_candidates && entry != entries_.begin(); ++i) {
    --entry;
    if (best != entries_.end() && entry->second.serial < best->second.serial) continue;
    if (const std::optional<size_t> frame = entry->second.stack.caller_at(sp, function)) {
      best = entry;
      best_frame = *frame;
    }
  }
  return best != entries_.end() ? std::optional(take(best, best_frame)) : std::nullopt;
}

std::vector<CallStack> SuspendedStacks::take_within(const AddressRange& range) {
  std::vector<CallStack> stacks;
  for (auto entry = entries_.lower_bound(range.begin.value);
       entry != entries_.end() && entry->first < range.end.value;) {
    stacks.push_back(std::move(entry->second.stack));
    entry = entries_.erase(entry);
  }
  return stacks;
}

std::set<uint32_t> SuspendedStacks::unfinished_functions() const {
  std::set<uint32_t> functions = abandoned_;
  for (const auto& [sp, entry] : entries_) {
    for (const CallFrame& frame : entry.stack.frames()) functions.insert(frame.function);
  }
  return functions;
}

}  // namespace tally::pmu::translate
