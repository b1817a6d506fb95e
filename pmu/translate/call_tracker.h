// Follows one thread's calls from its log, and charges each stretch of its run to a path in a tree of functions.
//
// The stack pointer says which frames are left, so longjmp and exceptions need no help. A function that is jumped to
// nests under the one that jumped, at the same stack pointer; a PLT stub is replaced by its target instead. A return or
// jump that lands where a stack was set aside resumes that stack, as coroutines do.
#pragma once

#include <unordered_map>

#include "core/integer_map.h"
#include "pmu/translate/function_table.h"

namespace tally::pmu::translate {

class CallTree {
 public:
  using Path = uint32_t;
  // `lost` is for code whose callers are not known.
  static constexpr Path root = 0, lost = 1, first_path = 2;
  struct Node {
    Path parent = root;
    uint32_t function = 0;
    Path last_child = root;  // the one that was looked up last
    uint64_t calls = 0;
  };

  explicit CallTree(size_t clocks) : clocks_(clocks), costs_(first_path * clocks) {}

  Path size() const { return static_cast<Path>(nodes_.size()); }
  Node& operator[](Path path) { return nodes_[path]; }
  // Its own, without its children's; one for each clock.
  std::span<uint64_t> costs(Path path) { return {&costs_[path * clocks_], clocks_}; }
  // Children come after their parents.
  Path child(Path parent, uint32_t function);

 private:
  size_t clocks_;
  std::vector<Node> nodes_{first_path};
  std::vector<uint64_t> costs_;
  IntegerMap children_;
};

class CallTracker {
 public:
  // Counts by return address and callee. The address is 0 where no call instruction led to the function.
  struct Edge {
    uint64_t return_address;
    uint32_t callee;
    uint64_t count = 0;
    trace::FrameId site{};
  };

  // `clocks` are the numbers of those to charge. With `regions_only`, paths hold no other functions than regions'.
  CallTracker(const FunctionTable& functions, std::span<const size_t> clocks, bool regions_only);

  // Starts in a function, or for a forked child where its parent is, with these readings of the clocks.
  void start(uint32_t function, std::span<const uint64_t> now);
  void continue_from(CallTracker& parent, std::span<const uint64_t> now);
  void read(const ArrivalLog& log);
  // Charges what has been run since the last record.
  void advance(std::span<const uint64_t> now);
  // `restorer` is the function that the handler returns to.
  void enter_handler(uint32_t restorer, uint32_t handler, uint64_t sp);
  void leave_handler();

  CallTree& tree() { return tree_; }
  std::vector<Edge>& edges() { return edges_; }

 private:
  struct Frame {
    uint64_t sp;  // at the function's entry, where its return address is
    uint64_t return_address = 0;
    uint32_t function;
    CallTree::Path path = CallTree::root;
    bool transient = false;  // on the way from a PLT stub to its target
    bool marks_signal = false;
  };

  void push(Frame frame, bool is_call, CallTree::Path parent);
  void push(const Frame& frame, bool is_call) { push(frame, is_call, frames_.back().path); }
  void count_edge(uint64_t return_address, uint32_t callee);
  void arrive(const Arrival& arrival);
  void arrive_elsewhere(const Arrival& arrival);
  void jump_within_frame(const Arrival& arrival);
  void switch_stack(std::vector<Frame> frames);
  // The index of the outermost of the frames on top that share one stack pointer.
  size_t top_run() const;

  const FunctionTable& functions_;
  std::vector<size_t> clocks_;
  std::vector<uint64_t> last_;
  bool regions_only_;
  CallTree tree_;
  std::vector<Frame> frames_;                                   // the first is never left
  std::unordered_map<uint64_t, std::vector<Frame>> set_aside_;  // by the stack pointer at which each would resume
  std::vector<Edge> edges_;
  IntegerMap edge_numbers_;
};

}  // namespace tally::pmu::translate
