// Follows one thread's calls from its log, and charges each stretch of its run to a path in a tree of functions.
//
// The stack pointer says which frames are left, so longjmp and exceptions need no help. A function that is jumped to
// nests under the one that jumped, at the same stack pointer; a PLT stub is replaced by its target instead. A return or
// jump that lands where a stack was set aside resumes that stack, as coroutines do.
#pragma once

#include <unordered_map>

#include "core/integer_map.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/tools/function_table.h"

namespace tally::pmu::translate {

class CallTree {
 public:
  using Path = uint32_t;
  // `lost` is for code whose callers are not known.
  static constexpr Path root = 0, lost = 1, first_path = 2;
  struct Node {
    Path parent = root;
    uint32_t function = 0;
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

  // Brings the numbers of calls in the tree and the edges up to date.
  void finish();

  CallTree& tree() { return tree_; }
  std::vector<Edge>& edges() { return edges_; }

 private:
  struct Frame {
    uint64_t sp = 0;  // at the function's entry, where its return address is
    uint64_t return_address = 0;
    uint32_t function = 0;
    CallTree::Path path = CallTree::root;
    bool transient = false;  // on the way from a PLT stub to its target
    bool marks_signal = false;
  };

  // A stack whose top can be moved by pointer, which a vector does not allow.
  class Frames {
   public:
    size_t size() const { return size_; }
    Frame& operator[](size_t index) { return room_[index]; }
    const Frame& operator[](size_t index) const { return room_[index]; }
    Frame& back() { return room_[size_ - 1]; }
    void resize(size_t smaller) { size_ = smaller; }
    void pop_back() { --size_; }
    void push_back(const Frame& frame) {
      make_room();
      room_[size_++] = frame;
    }
    void make_room() {
      if (size_ == room_.size()) room_.resize(2 * size_ + 1);
    }
    bool has_room_above(const Frame* top) const { return top != &room_.back(); }
    void end_at(const Frame* top) { size_ = top + 1 - room_.data(); }

   private:
    std::vector<Frame> room_;
    size_t size_ = 0;
  };

  // A call that was made lately, so that the next one like it needs a single look-up.
  struct RecentCall {
    uint64_t return_address = 0;
    CallTree::Path parent = CallTree::root;
    uint32_t function = UINT32_MAX;
    CallTree::Path path = CallTree::root;
    uint32_t edge = 0;
    uint32_t count = 0;
    bool is_stub = false;
  };

  template <bool one_clock>
  void read_records(const ArrivalLog& log);
  RecentCall& count_call(CallTree::Path parent, uint32_t function, uint64_t return_address);
  void replace(RecentCall& call, CallTree::Path parent, uint32_t function, uint64_t return_address);
  void hand_in(RecentCall& call);
  CallTree::Path path_below(CallTree::Path parent, uint32_t function);
  uint32_t edge_number(uint64_t return_address, uint32_t callee);
  void push(Frame frame, bool is_call, CallTree::Path parent);
  void push(const Frame& frame, bool is_call) { push(frame, is_call, frames_.back().path); }
  Frame* follow(Frame* top, Arrival arrival, uint64_t return_address);
  void arrive(Arrival arrival, uint64_t return_address);
  void arrive_elsewhere(Arrival arrival);
  void jump_within_frame(Arrival arrival);
  void switch_stack(Frames frames);
  // The index of the outermost of the frames on top that share one stack pointer.
  size_t top_run() const;

  const FunctionTable& functions_;
  std::vector<size_t> clocks_;
  std::vector<uint64_t> last_;
  bool regions_only_;
  CallTree tree_;
  Frames frames_;                                   // the first is never left
  std::unordered_map<uint64_t, Frames> set_aside_;  // by the stack pointer at which each would resume
  std::vector<Edge> edges_;
  IntegerMap edge_numbers_;
  std::vector<RecentCall> recent_ = std::vector<RecentCall>(256);  // a power of two
};

}  // namespace tally::pmu::translate
