#include "pmu/translate/code/model_writer.h"

#include <utility>

namespace tally::pmu::translate {

ModelWriter::ModelWriter(NodeWriter& writer)
    : writer_(writer),
      unit_(writer.unit()),
      options_(unit_.codegen().model),
      templates_(unit_.arena().code(), options_.geometry, checks_),
      first_without_stub_(unit_.model_sites().size()) {}

// The templates of system calls, and of what the supervisor runs, have no room for checks.
ModelWork ModelWriter::work_for(const Instruction& instruction, ModelPlanner& planner) const {
  const CodegenOptions& codegen = unit_.codegen();
  if (instruction.op == Op::system_call) return {.registers = {RegisterUse::all, RegisterUse::all}};
  if (instruction.op != Op::plain && !is_branch(instruction.op)) return {};
  const bool has_operands = instruction.op == Op::plain || may_have_lead(instruction.op);
  const MemoryAccesses accesses = has_operands ? codegen.find_accesses(instruction) : MemoryAccesses();
  const auto applies = [&](const InlineInstrument* instrument) { return instrument->applies_to(instruction); };
  // A program that single-steps itself must be able to stop between the rounds.
  const bool is_unseen = codegen.keeps_every_jump && is_repeated_string(instruction.code);
  const bool is_instrumented = has_operands && std::ranges::any_of(codegen.instruments, applies);
  return planner.plan(instruction, accesses, !is_unseen, is_instrumented);
}

bool ModelWriter::are_flags_dead_at(int64_t source) const {
  return unit_.holds(source) && writer_.scratch_at(static_cast<uint32_t>(source)).flags == DeadFlags::all;
}

void ModelWriter::begin_body(NodeId body, std::span<const Decoded> instructions) {
  if (!options_.any()) return;
  body_ = body;
  plans_.clear();
  ModelPlanner planner(options_);
  templates_.begin_block();
  uint32_t source = unit_.graph()[body].source;
  for (const Decoded& decoded : instructions) {
    const Instruction instruction{decoded, unit_.source().seen(source, decoded.length), unit_.address_of(source)};
    plans_.push_back({source, work_for(instruction, planner), ignores_flags(instruction)});
    source += decoded.length;
  }
  bool are_dead = are_flags_dead_at(unit_.graph()[body].last_source());
  bool checks_come_first = false;
  for (size_t i = plans_.size(); i-- > 0;) {
    const std::optional<DeadFlags> dead = dead_before(instructions[i]);
    if (dead && instructions[i].op == Op::plain) are_dead = dead == DeadFlags::all;
    Plan& plan = plans_[i];
    plan.flags_are_dead = are_dead;
    plan.keeps_flags = checks_come_first && plan.ignores_flags;
    checks_come_first = plan.keeps_flags || plan.work.has_checks();
  }
}

void ModelWriter::add_sites(const Plan& plan) {
  const auto index = static_cast<uint32_t>(&plan - plans_.data());
  for (const ModelCheck& check : checks_) unit_.model_sites().add({check, body_, plan.source, index});
  checks_.clear();
}

void ModelWriter::emit_before(const Instruction& instruction) {
  const uint32_t source = unit_.offset_of(instruction.address);
  if (!applies_to(source)) return;
  const Plan& plan = plan_at(source);
  templates_.emit_before(instruction, plan.work, plan.flags_are_dead, plan.keeps_flags);
  add_sites(plan);
}

void ModelWriter::emit_after(const Instruction& instruction) {
  if (plans_.empty()) return;
  const Plan& plan = plan_at(unit_.offset_of(instruction.address));
  templates_.emit_after(plan.work);
  add_sites(plan);
}

uint32_t ModelWriter::emit_jump(const Instruction& jump, int64_t target, bool patchable) {
  if (!options_.branches) return emit_conditional_jump(unit_.arena().code(), jump, patchable);
  const bool flags_are_dead = are_flags_dead_at(target) && are_flags_dead_at(unit_.offset_of(jump.next()));
  const uint32_t field = templates_.emit_predicted_jump(jump, patchable, flags_are_dead);
  add_sites(plans_.back());
  return field;
}

void ModelWriter::adopt_prefix(NodeId prefix) {
  ModelSites& sites = unit_.model_sites();
  const Node copy = unit_.graph()[prefix];
  const uint32_t original = unit_.graph()[copy.subject()].cache;
  const uint32_t end = sites.first_from(original + copy.plain_cache_size());
  for (uint32_t number = sites.first_from(original); number < end; ++number) {
    ModelSite site = sites[number];
    site.node = prefix;
    site.check.field += copy.cache - original;
    sites.add(site);
  }
  emit_stubs();
}

void ModelWriter::emit_stubs() {
  const bool clocks_mispredictions =
      std::ranges::count(unit_.codegen().clocks, events::Portable::model_branch_misses, &ClockOptions::event) != 0;
  for (const ModelSites& sites = unit_.model_sites(); first_without_stub_ < sites.size(); ++first_without_stub_) {
    writer_.add(Node::model_stub(first_without_stub_));
    templates_.emit_stub(sites[first_without_stub_].check, sites.counters_of(first_without_stub_),
                         clocks_mispredictions);
  }
}

}  // namespace tally::pmu::translate
