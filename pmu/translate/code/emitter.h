// Writes a batch into its unit's arena. emitter.cc lays out blocks, and emitter_links.cc links them; emitter_gates.cc
// has the counters and whatever else stands between blocks; emitter_branches.cc has the instructions that cannot simply
// be copied.
#pragma once

#include "pmu/translate/code/explorer.h"
#include "pmu/translate/x86_64/liveness.h"

namespace tally::pmu::translate {

class Emitter {
 public:
  Emitter(Unit& unit, Pid pid);

  void emit(const Batch& batch, const Request& request);
  uint32_t emit_prefix(NodeId body, unsigned first, unsigned end);

  // An upper bound on what one instruction adds to an arena, if it is a block with every kind of gate.
  static size_t worst_size(const CodegenOptions& codegen) { return 512 + 160 * codegen.clocks.size(); }
  // `loop` lets a match fall through where jrcxz would have to branch, but it is slow on Intel's cores.
  static bool loop_is_fast();

 private:
  // A rel32 that is filled in once the whole batch is laid out.
  struct Link {
    uint32_t field;
    int64_t target;
    BranchKind branch;
    NodeId from;  // the node whose flow takes this edge, if it may be a free one
    bool deferred = false;
  };
  struct ColdTrap {
    uint32_t field;  // 0 if no branch leads there yet
    NodeId node;
    uint32_t resume_at = 0;  // for a full log, which has no node of its own
  };
  struct Block {
    uint32_t source;
    std::span<const Decoded> instructions;
    uint32_t plain_bytes;
    bool counted;
  };

  // emitter.cc
  void emit_run(const Batch& batch, const Batch::Run& run);
  Block cut_block(uint32_t source, std::span<const Decoded> rest, uint32_t next_leader) const;
  void emit_block(const Block& block);
  void open_block(const Block& block);
  void open_for_request();
  void emit_body(const Block& block, Node body);
  void copy_plain(Bytes code, std::span<const Decoded> instructions, Address origin);
  NodeId add_node(Node node);
  void fall_through(NodeId from, int64_t target);
  void close_fall_through();

  // emitter_links.cc
  void link_field(int64_t target, BranchKind branch, NodeId from);
  void align_for_patching(int64_t target, BranchKind branch, size_t opcode_size);
  void resolve_links();
  void resolve(Link link);
  NodeId counted_way_in(uint32_t source, BranchKind branch);
  NodeId best_way_in(NodeId block, BranchKind branch);
  void wait_at_stub(const Link& link);
  // Returns whether branches wait for that code, in which case they are linked to it with this batch.
  bool note_stub(uint32_t source, BranchKind branch);
  void release(NodeId id);
  void add_detached(const Request& request);
  void finish();

  // emitter_gates.cc
  Scratch scratch_at(uint32_t source);
  Scratch scratch_at(const Block& block);
  uint32_t emit_addition(uint32_t slot, int8_t amount, Scratch scratch);
  void emit_counter(NodeId node, Scratch scratch);
  void emit_fall_counter(uint32_t source);
  void emit_after_pairing(BranchKind branch);
  NodeId emit_landing(uint32_t source);
  NodeId emit_entry(uint32_t source, BranchKind branch);
  void emit_log(uint32_t source, BranchKind branch);
  void emit_log_and_restore(uint32_t source, BranchKind branch);
  void emit_path_step(uint32_t place);
  void emit_target_check(uint32_t source, BranchKind branch);
  NodeId emit_bridge(uint32_t source);
  void emit_smc_guard(const Block& block);
  void emit_byte_check(uint32_t source, uint32_t size, uint32_t on_change);
  void emit_clock(uint8_t clock, uint32_t source, int8_t weight, Scratch scratch);
  void emit_trap(NodeId node);
  void emit_cold_branch(NodeId node, uint32_t resume_at = 0);
  void emit_difference();
  void emit_unless_equal(uint32_t target);

  // emitter_branches.cc
  void emit_last(NodeId body, const Decoded& instruction, Bytes code);
  void emit_conditional(NodeId body, const Decoded& instruction, Bytes code, int64_t target);
  void emit_call(NodeId body, int64_t target);
  void emit_push(Address value);
  void emit_return_site(uint32_t source);
  void emit_target_load(const Decoded& instruction, Bytes code, Address next);
  void emit_lookup(BranchKind branch);
  void emit_return(int32_t extra_bytes);
  void emit_far_access(const Decoded& instruction, Bytes code, Address next);
  NodeId emit_far_exit(int64_t target, BranchKind branch);

  Unit& unit_;
  Graph& graph_;
  Assembler& out_;
  const CodegenOptions& codegen_;
  FunctionBounds bounds_;
  // Not so where calls are logged, or where a block more would cost a clock's gate more.
  bool frees_calls_;
  Request request_;
  // The node that runs off its end, if the last one does, and the source address that it expects next.
  NodeId falling_ = no_node;
  int64_t falling_to_ = 0;
  NodeId first_new_;
  std::vector<Link>& links_;
  std::vector<ColdTrap> cold_traps_;
  std::vector<NodeId> due_stubs_;
  std::vector<std::pair<uint32_t, NodeId>> old_branches_;  // fields of earlier batches, and where they are to lead
};

}  // namespace tally::pmu::translate
