#include "pmu/translate/code/explorer.h"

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

// A branch, and where its flow goes if its edge is free.
struct Exit {
  uint32_t source;
  uint32_t target;
};
constexpr uint32_t nowhere = UINT32_MAX;
thread_local std::vector<Exit> exits;

// Says where counters will be needed, so that they can stand in line. The emitter has the last word.
void break_cycles() {
  constexpr int longest_cycle = 32;
  std::ranges::sort(exits, {}, &Exit::source);
  for (Exit& back : exits) {
    if (back.target > back.source) continue;
    const Exit* next = &back;
    for (int step = 0; step < longest_cycle && next->target <= exits.back().source; ++step) {
      next = &*std::ranges::lower_bound(exits, next->target, {}, &Exit::source);
      if (next == &back) batch.leaders.push_back({std::exchange(back.target, nowhere), true});
    }
  }
}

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
  sparing_ = request.sparing && !unit_.changeable();
  batch.instructions.clear();
  batch.runs.clear();
  batch.leaders.assign({{request.source, false}});
  unexplored.assign({request.source});
  exits.clear();
  // Breadth first, so that what is nearest in the flow of control fits in the budget.
  // The list grows meanwhile.
  for (size_t next = 0; next < unexplored.size();) explore_run(unexplored[next++]);
  break_cycles();
  sort_batch();
  return batch;
}

void Explorer::explore_run(uint32_t source) {
  const size_t budget = unit_.changeable() ? most_changeable_instructions : most_instructions;
  Batch::Run run{source, static_cast<uint32_t>(batch.instructions.size()), 0};
  while (batch.instructions.size() < budget && unit_.holds(source) && !unit_.is_marked(source)) {
    Decoded instruction = unit_.codegen().decode(unit_.source_.at(source));
    // It may only be unreadable for now, so it waits until a thread arrives.
    if (instruction.op == Op::undecodable && !batch.instructions.empty()) break;
    const uint32_t end = source + instruction.length;
    if (instruction.op != Op::plain || instruction.rip_relative) instruction = classify(instruction, end);
    unit_.mark(source);
    batch.instructions.push_back(instruction);
    ++run.count;
    const Op op = instruction.op;
    if (op == Op::jump || op == Op::conditional_jump || op == Op::counted_jump || op == Op::transaction) {
      note_jump(source, int64_t{end} + instruction.displacement, op == Op::jump);
    } else if (op != Op::plain && op <= Op::function_return) {
      exits.push_back({source, nowhere});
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
  if (instruction.op == Op::varying && !unit_.codegen().traps_varying) instruction.op = Op::plain;
  if (instruction.op == Op::plain && instruction.rip_relative) {
    const Address operand = unit_.address_of(end) + instruction.displacement;
    const AddressRange arena = unit_.arena().range();
    const bool in_reach = fits_in_32(static_cast<int64_t>(operand - arena.begin)) &&
                          fits_in_32(static_cast<int64_t>(operand - arena.end));
    if (!in_reach) instruction.op = Op::far_access;
  }
  return instruction;
}

void Explorer::note_jump(uint32_t from, int64_t target, bool is_certain) {
  if (!unit_.holds(target)) return exits.push_back({from, nowhere});
  const auto source = static_cast<uint32_t>(target);
  const bool logged = bounds_.separate(from, target);
  exits.push_back({from, logged ? nowhere : source});
  batch.leaders.push_back({source, logged});
  if (sparing_ && !is_certain && target > from) return;
  if (std::abs(target - from) < nearby && !unit_.is_marked(source)) unexplored.push_back(source);
}

}  // namespace tally::pmu::translate
