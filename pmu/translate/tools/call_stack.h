// Tally's picture of the program's stacks: the one that a thread is on, and those that wait to be resumed.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/types.h"
#include "pmu/translate/tools/call_tree.h"

namespace tally::pmu::translate {

struct CallFrame {
  uint64_t sp = 0;  // at the function's entry, where its return address is
  uint64_t return_address = 0;
  uint32_t function = 0;
  CallTree::Path path = CallTree::root;
  bool transient = false;  // on the way from a PLT stub to its target
  StackRole role = StackRole::none;
  bool marks_signal = false;
  bool callers_unknown = false;
  bool suspended = false;  // the stack up to here has been added to the suspended ones
};

// Its top can be moved by pointer, which a vector does not allow.
class CallStack {
 public:
  // The stack pointer of the first frame, so that nothing can pop it.
  static constexpr uint64_t above_all = UINT64_MAX;
  static constexpr uint64_t return_address_size = 8;

  uint64_t base = above_all;  // the first frame's true stack pointer, if that is known
  bool resumable = true;
  uint64_t tracker = 0;  // the number of the CallTracker in whose tree the frames' paths are

  size_t size() const { return size_; }
  std::span<CallFrame> frames() { return {room_.data(), size_}; }
  std::span<const CallFrame> frames() const { return {room_.data(), size_}; }
  CallFrame& operator[](size_t index) { return room_[index]; }
  CallFrame& back() { return room_[size_ - 1]; }
  void resize(size_t smaller) { size_ = smaller; }
  void pop_back() { --size_; }
  void push_back(const CallFrame& frame) {
    make_room();
    room_[size_++] = frame;
  }
  void make_room() {
    if (size_ == room_.size()) room_.resize(2 * size_ + 1);
  }
  bool has_room_above(const CallFrame* top) const { return top != &room_.back(); }
  void end_at(const CallFrame* top) { size_ = top + 1 - room_.data(); }
  // A copy whose cost does not depend on how deep the stack once was.
  CallStack snapshot() const;

  // The index of the outermost of the frames on top that share one stack pointer, as tail calls do.
  size_t top_run() const;
  // The frame that control is back in if it arrives in `function` with this stack pointer. Never one of the top run.
  std::optional<size_t> caller_at(uint64_t sp, uint32_t function) const;
  // The program has copied the memory in `from` to the place that ends at `new_end`.
  void relocate(const AddressRange& from, Address new_end);

 private:
  std::vector<CallFrame> room_;
  size_t size_ = 0;
};

// The stacks of a process's coroutines while no thread runs them. Any thread may resume one.
class SuspendedStacks {
 public:
  void add(CallStack stack);
  // Each removes a stack, and returns it with `function` on top. The first is for a return from the function that
  // suspended it; the second is for a jump to any of its frames, as by longjmp or Go's recover.
  std::optional<CallStack> take_returning_to(uint64_t sp, uint32_t function);
  std::optional<CallStack> take_containing(uint64_t sp, uint32_t function);
  std::vector<CallStack> take_within(const AddressRange& range);

  // Whether a stack has ever been suspended by a call from this function.
  bool has_waited_in(uint32_t function) const { return waited_in_.contains(function); }
  // The functions on the stacks that are still here, or whose memory was reused without their being resumed.
  std::set<uint32_t> unfinished_functions() const;

 private:
  struct Entry {
    CallStack stack;
    uint64_t serial = 0;
  };
  using Entries = std::map<uint64_t, Entry>;  // by the stack pointer of the top frame

  CallStack take(Entries::iterator entry, size_t top);

  Entries entries_;
  uint64_t added_ = 0;
  std::set<uint32_t> waited_in_;
  std::set<uint32_t> abandoned_;
};

}  // namespace tally::pmu::translate
