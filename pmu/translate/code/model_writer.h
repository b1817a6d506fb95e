// Decides what the model of caches and branch prediction must see of each instruction of a batch, and writes the checks
// for that. Their stubs go after the batch. With no model in the unit's options, it writes nothing.
#pragma once

#include "pmu/translate/code/node_writer.h"

namespace tally::pmu::translate {

class ModelWriter {
 public:
  explicit ModelWriter(NodeWriter& writer);

  // The next five are for the instructions of this body.
  void begin_body(NodeId body, std::span<const Decoded> instructions);
  bool applies_to(uint32_t source) const { return !plans_.empty() && !plan_at(source).work.is_empty(); }
  void emit_before(const Instruction& instruction);
  void emit_after(const Instruction& instruction);
  bool last_names_stamp_register() const { return !plans_.empty() && plans_.back().work.names_stamp_register; }
  // Like emit_conditional_jump().
  uint32_t emit_jump(const Instruction& jump, int64_t target, bool patchable);

  // A prefix has copies of its body's checks, which need stubs that come back to it.
  void adopt_prefix(NodeId prefix);
  void emit_stubs();

 private:
  struct Plan {
    uint32_t source = 0;
    ModelWork work;
    bool ignores_flags = false;
    bool flags_are_dead = false;
    bool keeps_flags = false;  // the next checks come before anything uses them
  };

  const Plan& plan_at(uint32_t source) const { return *std::ranges::find(plans_, source, &Plan::source); }
  ModelWork work_for(const Instruction& instruction, ModelPlanner& planner) const;
  bool are_flags_dead_at(int64_t source) const;
  void add_sites(const Plan& plan);

  NodeWriter& writer_;
  Unit& unit_;
  const ModelOptions& options_;
  std::vector<ModelCheck> checks_;  // those that are not yet sites
  ModelTemplates templates_;
  uint32_t first_without_stub_;
  NodeId body_ = no_node;
  std::vector<Plan> plans_;
};

}  // namespace tally::pmu::translate
