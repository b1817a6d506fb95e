// Appends nodes and their code to a unit, for one batch. It keeps track of what is left open: the edge by which the
// last node runs off its end, the branches whose targets are not resolved yet, and the stops that go out of line.
#pragma once

#include "pmu/translate/code/explorer.h"

namespace tally::pmu::translate {

// A branch whose distance is filled in once the whole batch is laid out.
struct Link {
  uint32_t field;
  int64_t target;  // an offset in the unit, which may be out of its range
  BranchKind branch;
  NodeId from;  // the node whose flow takes this edge, if it may be a free one
};

class NodeWriter {
 public:
  NodeWriter(Unit& unit, Pid pid);

  Unit& unit() const { return unit_; }
  FunctionBounds& bounds() { return bounds_; }
  // The first node of this batch.
  NodeId first_new() const { return first_new_; }

  // Starts a node here. If the one before falls through, and flow passes through this one, that edge is free.
  NodeId add(Node node);
  // Says that `from`, whose code ends here, goes on at `target`. It costs no code if that is emitted next.
  void fall_through(NodeId from, int64_t target) { falling_ = from, falling_to_ = target; }
  NodeId falling() const { return falling_; }
  bool falls_to(int64_t target) const { return falling_to_ == target; }
  // Something else comes next, so the open edge becomes a jump.
  void close_fall_through();

  // Whether a branch there may have to be changed after threads have begun to run it.
  bool may_be_patched(int64_t target, BranchKind branch) const;
  void add_link(const Link& link) { links_.push_back(link); }
  const std::vector<Link>& links() const { return links_; }
  // Returns whether branches wait at a stub for that code. If so they are linked to it with this batch.
  bool claim_stub(uint32_t source, BranchKind branch);
  const std::vector<NodeId>& claimed_stubs() const { return claimed_stubs_; }

  // Each of these emits a node of its name. NodeKind says what they are for.
  void emit_fall_counter(uint32_t source);
  NodeId emit_landing(uint32_t source);
  // The same, out of line, for a block that exists already.
  NodeId emit_landing_for(NodeId block);
  NodeId emit_entry(uint32_t source, BranchKind branch);
  void emit_target_check(uint32_t source, BranchKind branch);
  NodeId emit_bridge(uint32_t source);
  NodeId emit_far_exit(int64_t target, BranchKind branch);
  NodeId emit_stub(uint32_t source, BranchKind branch);
  // With the block's own counter. `code` is the block's bytes.
  void emit_smc_guard(uint32_t source, Bytes code, Scratch scratch);
  void emit_probe(uint32_t source);
  void emit_clock(size_t clock, uint32_t source, int8_t weight, Scratch scratch);
  // Makes the node that is being written stop for the supervisor.
  void emit_stop(NodeId node);
  // Makes a conditional jump go to its target by way of a counter, which is put off until the batch's blocks are done.
  void add_taken_counter(const Link& jump);
  void emit_taken_counters();
  // Emits the stops that were put off, so that they are out of the way of the code that runs.
  void emit_cold_stops();

  // What the program is about to overwrite at `source`, in a module's code.
  Scratch scratch_at(uint32_t source) const;

 private:
  struct ColdStop {
    uint32_t field;  // of the branch that leads there
    NodeId node;     // none for a full log
  };

  struct GuardStop {
    NodeId guard;
    std::vector<uint32_t> fields;
  };

  void emit_counter(NodeId node, Scratch scratch);
  void emit_log(uint32_t source, BranchKind branch, bool is_spilled);

  Unit& unit_;
  Graph& graph_;
  Assembler& out_;
  const CodegenOptions& codegen_;
  FunctionBounds bounds_;
  NodeId first_new_;
  NodeId falling_ = no_node;
  int64_t falling_to_ = 0;
  std::vector<Link>& links_;
  std::vector<Link> taken_jumps_;
  std::vector<ColdStop> cold_stops_;
  std::vector<GuardStop> guard_stops_;
  std::vector<NodeId> claimed_stubs_;
};

}  // namespace tally::pmu::translate
