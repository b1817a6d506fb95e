#include "pmu/translate/explorer.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

// A jump that goes further is a tail call, or leads to code that the compiler set aside as cold.
constexpr int64_t nearby = 16 << 10;
// Code that is made at run time is often overwritten before much of it has run.
constexpr size_t most_changeable_instructions = 200;

// Kept between batches for their capacity.
thread_local Batch batch;
thread_local std::vector<uint32_t> unexplored;

bool ends_run(Op op) {
  switch (op) {
    case Op::jump:
    case Op::indirect_jump:
    case Op::function_return:
    case Op::transaction:
    case Op::uses_gs:
    case Op::far_transfer:
    case Op::undecodable: return true;
    default: return false;
  }
}

void sort_batch() {
  std::ranges::sort(batch.runs, {}, &Batch::Run::source);
  // Of equal addresses, one that is counted sorts first and so survives.
  std::ranges::sort(batch.leaders, {},
                    [](const Batch::Leader& l) { return uint64_t{l.source} * 2 + (l.counted ? 0 : 1); });
  const auto repeats = std::ranges::unique(batch.leaders, {}, &Batch::Leader::source);
  batch.leaders.erase(repeats.begin(), repeats.end());
}

}  // namespace

const Batch& Explorer::explore(const Request& request) {
  batch.instructions.clear();
  batch.runs.clear();
  batch.leaders.assign({{request.source, false}});
  unexplored.assign({request.source});
  // Breadth first, so that what is nearest in the flow of control fits in the budget.
  for (size_t i = 0; i < unexplored.size(); ++i) explore_run(unexplored[i]);
  sort_batch();
  return batch;
}

void Explorer::explore_run(uint32_t source) {
  const size_t budget = unit_.changeable() ? most_changeable_instructions : most_instructions;
  Batch::Run run{source, static_cast<uint32_t>(batch.instructions.size()), 0};
  while (batch.instructions.size() < budget && unit_.holds(source) && !unit_.is_marked(source)) {
    Decoded instruction = unit_.style().decode(unit_.source_.at(source));
    const uint32_t end = source + instruction.length;
    if (instruction.op != Op::plain || instruction.rip_relative) instruction = classify(instruction, end);
    unit_.mark(source);
    batch.instructions.push_back(instruction);
    ++run.count;
    const Op op = instruction.op;
    if (op == Op::jump || op == Op::conditional_jump || op == Op::counted_jump || op == Op::transaction) {
      note_jump(source, int64_t{end} + instruction.displacement);
    }
    if (ends_run(op)) break;
    const bool leaves_function = bounds_.separate(source, end);
    source = end;
    if (leaves_function) batch.leaders.push_back({source, true});
  }
  if (run.count == 0) return;
  batch.runs.push_back(run);
  // The run may have stopped in the middle of another.
  if (!ends_run(batch.instructions.back().op)) batch.leaders.push_back({source, false});
}

Decoded Explorer::classify(Decoded instruction, uint32_t end) const {
  if (instruction.op == Op::varying && !unit_.style().traps_varying) instruction.op = Op::plain;
  if (instruction.op == Op::plain && instruction.rip_relative) {
    const Address operand = unit_.address_of(end) + instruction.displacement;
    const AddressRange arena = unit_.arena().range();
    const bool in_reach = fits_in_32(static_cast<int64_t>(operand - arena.begin)) &&
                          fits_in_32(static_cast<int64_t>(operand - arena.end));
    if (!in_reach) instruction.op = Op::far_access;
  }
  return instruction;
}

void Explorer::note_jump(uint32_t from, int64_t target) {
  if (!unit_.holds(target)) return;
  const auto source = static_cast<uint32_t>(target);
  batch.leaders.push_back({source, source <= from || bounds_.separate(from, target)});
  if (std::abs(target - from) < nearby && !unit_.is_marked(source)) unexplored.push_back(source);
}

}  // namespace tally::pmu::translate
