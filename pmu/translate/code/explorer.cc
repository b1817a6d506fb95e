#include "pmu/translate/code/explorer.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

// A jump that goes further is a tail call, or leads to code that the compiler set aside as cold.
constexpr int64_t nearby = 16 << 10;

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

// A cycle of free edges would have no counter to derive its counts from. This finds where one is likely to be needed,
// so that it can be emitted in line. The linker makes the real decision, and adds one out of line if it must.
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
  const size_t budget = unit_.longest_batch();
  Batch::Run run{source, static_cast<uint32_t>(batch.instructions.size()), 0};
  while (batch.instructions.size() < budget && unit_.holds(source) && !unit_.is_marked(source)) {
    Decoded instruction = unit_.codegen().decode(unit_.source().at(source));
    // It may only be unreadable for now, so it waits until a thread arrives.
    if (instruction.op == Op::undecodable && !batch.instructions.empty()) break;
    const uint32_t end = source + instruction.length;
    if (instruction.op == Op::varying && !unit_.codegen().traps_varying &&
        !(unit_.codegen().traps_cpuid && is_cpuid(instruction, unit_.source().at(source)))) {
      instruction.op = Op::plain;
    }
    unit_.mark(source);
    batch.instructions.push_back(instruction);
    ++run.count;
    const Op op = instruction.op;
    if (op == Op::jump || is_conditional(op) || op == Op::transaction) {
      note_jump(source, instruction);
    } else if (is_branch(op)) {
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

void Explorer::note_jump(uint32_t from, const Decoded& jump) {
  const int64_t target = int64_t{from} + jump.length + jump.displacement;
  if (!unit_.holds(target)) return exits.push_back({from, nowhere});
  const auto source = static_cast<uint32_t>(target);
  const bool logged = bounds_.separate(from, target);
  if (!unit_.counts_taken(jump, from + jump.length)) exits.push_back({from, logged ? nowhere : source});
  batch.leaders.push_back({source, logged});
  if (sparing_ && jump.op != Op::jump && target > from) return;
  if (std::abs(target - from) < nearby && !unit_.is_marked(source)) unexplored.push_back(source);
}

}  // namespace tally::pmu::translate
