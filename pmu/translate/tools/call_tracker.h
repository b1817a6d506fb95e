// Follows one thread's calls from its log, and charges each stretch of its run to a path in a tree of functions.
//
// The stack pointer says which frames are left, so longjmp and exceptions need no help. A function that is jumped to
// nests under the one that jumped, at the same stack pointer; a PLT stub is replaced by its target instead. A return or
// jump that lands in a suspended stack resumes that stack, whichever thread of the process suspended it.
#pragma once

#include <memory>

#include "pmu/translate/architecture.h"
#include "pmu/translate/tools/call_stack.h"

namespace tally::pmu::translate {

// What the trackers of a run have noticed about how functions that are regions ended.
struct RegionEndings {
  std::set<uint32_t> never_left;
  std::set<uint32_t> left_unseen;  // were running when a return went to an unknown caller
  bool lost_a_stack = false;       // a thread resumed a stack that is not known
};

class CallTracker {
 public:
  // What the trackers of a run have in common.
  struct Context {
    const Functions& functions;
    std::vector<size_t> clocks;  // the numbers of those to charge
    bool regions_only = false;
    RegionEndings endings;
    uint64_t trackers = 0;  // how many have been made
  };

  CallTracker(Context& context, std::shared_ptr<SuspendedStacks> suspended);

  // Starts in a function, or for a forked child where its parent is, with these readings of the clocks.
  void start(uint32_t function, std::span<const uint64_t> now);
  void continue_from(const CallTracker& parent, std::span<const uint64_t> now);
  void read(const ArrivalLog& log);
  // Charges what has been run since the last record.
  void advance(std::span<const uint64_t> now);
  // `restorer` is the function that the handler returns to.
  void enter_handler(uint32_t restorer, uint32_t handler, uint64_t sp);
  // `resumed` is where the thread goes on, which the handler may have changed.
  void leave_handler(Arrival resumed);
  // At the entry of a function that switches stacks. Makes the stack known at once, since another thread may resume it
  // before this one's log is read again.
  void announce_switch();
  void relocate(const AddressRange& from, Address new_end) { stack_.relocate(from, new_end); }
  // When the thread has ended.
  void finish();

  CallTree& tree() { return tree_; }
  CallTree::Path current_path() { return stack_.back().path; }

 private:
  template <bool one_clock>
  void read_records(const ArrivalLog& log);
  CallFrame* follow(CallFrame* top, Arrival arrival, uint64_t return_address);
  void arrive(Arrival arrival, uint64_t return_address);
  // Whether the arrival is on another stack, which is then the thread's.
  bool change_stack(Arrival arrival);
  void unwind_to(Arrival arrival);
  void jump_within_frame(Arrival arrival);
  void push(CallFrame frame, bool is_call);
  void suspend();
  void resume(CallStack stack);
  void start_stack(Arrival arrival, bool callers_unknown);
  void add_open_regions(std::set<uint32_t>& regions, size_t first_frame = 0) const;

  Context& context_;
  uint64_t number_;
  std::shared_ptr<SuspendedStacks> suspended_;
  std::vector<uint64_t> last_;  // the clocks at the last record
  CallTree tree_;
  CallStack stack_;
};

}  // namespace tally::pmu::translate
