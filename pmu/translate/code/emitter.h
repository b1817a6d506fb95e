// Cuts the instructions of a batch into blocks, and writes each with its gates. The Linker then connects them.
#pragma once

#include "pmu/translate/code/model_writer.h"
#include "pmu/translate/code/node_writer.h"

namespace tally::pmu::translate {

class Emitter {
 public:
  Emitter(NodeWriter& writer, const Request& request);

  void emit(const Batch& batch);

 private:
  struct Block {
    uint32_t source;
    std::span<const Decoded> instructions;
    uint32_t plain_size;
    bool is_leader = false;
    bool counted = false;  // some jump to it cannot be a free edge

    const Decoded& last() const { return instructions.back(); }
    uint32_t end() const { return source + plain_size + (last().op == Op::plain ? 0 : last().length); }
  };

  void emit_run(const Batch& batch, const Batch::Run& run);
  Block cut_block(uint32_t source, std::span<const Decoded> rest, uint32_t next_leader) const;
  Node body_of(const Block& block) const;
  size_t superblock_size(std::span<const Block> blocks) const;
  void emit_superblock(std::span<const Block> blocks);
  void emit_block(const Block& block);
  void emit_ways_in(const Block& block);
  void emit_requested_way_in();
  Scratch scratch_at(const Block& block) const;
  void emit_body(const Block& block, const Node& body);
  void emit_plain(uint32_t source, uint32_t size, std::span<const Decoded> instructions);
  bool must_expand(const Decoded& instruction, uint32_t source) const;
  void emit_expansion(const Instruction& instruction);
  void emit_lead(const Instruction& last);
  void emit_last(NodeId body, const Instruction& instruction);
  void emit_marker(NodeId body, const Instruction& marker);
  void emit_conditional(NodeId body, const Instruction& jump, int64_t target);
  void emit_call(NodeId body, const Instruction& call, int64_t target);
  void emit_instruments(decltype(&InlineInstrument::emit_before) part, const Instruction& instruction);
  Instruction instruction_at(uint32_t source, const Decoded& decoded) const;

  NodeWriter& writer_;
  Unit& unit_;
  Graph& graph_;
  Assembler& out_;
  const CodegenOptions& codegen_;
  ModelWriter model_{writer_};
  Request request_;
  std::vector<Block> blocks_;  // of one run
  bool frees_calls_;           // whether a direct call may be a free edge
};

}  // namespace tally::pmu::translate
