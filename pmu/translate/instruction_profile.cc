#include "pmu/translate/instruction_profile.h"

namespace tally::pmu::translate {

using events::Portable;

InstructionProfile::InstructionProfile(const Job& job)
    : job_(job), recorder_(*job.recorder), counts_calls_(job.software.exact == SoftwareSettings::Exact::flat) {}

FlowSink* InstructionProfile::sink(GuestThread& thread) {
  current_ = &threads_[&thread];
  pid_ = thread.task().pid();
  return this;
}

trace::FrameId InstructionProfile::frame_at(const Unit& unit, uint32_t source) const {
  return recorder_.frame_at(pid_, unit.address_of(source));
}

InstructionProfile::Row& InstructionProfile::row_at(const Unit& unit, uint32_t source) {
  const trace::FrameId frame = frame_at(unit, source);
  if (current_->numbers.size() <= trace::row(frame)) current_->numbers.resize(trace::row(frame) + 1);
  uint32_t& number = current_->numbers[trace::row(frame)];
  if (number == 0) {
    current_->rows.push_back({frame});
    number = static_cast<uint32_t>(current_->rows.size());
  }
  return current_->rows[number - 1];
}

void InstructionProfile::executed(const Unit& unit, const Node& body, unsigned first, uint64_t times) {
  if (first == body.instructions) return;
  for (uint32_t at = unit.offset_in_body(body, first); at < body.size;) {
    row_at(unit, body.source + at).counts[Portable::instructions] += times;
    at += unit.style().decode(unit.arena().code_at(body.cache + at)).length;
  }
  if (body.op == Op::plain) return;
  Row& last = row_at(unit, body.source + body.size);
  last.counts.add(counts_of(flow_of(body.op), true), times);
  if (!counts_calls_ || body.op != Op::call || unit.changeable()) return;
  const int64_t target = int64_t{body.source_end()} +
                         decode_by_table(unit.source().seen(body.source + body.size, body.detail)).displacement;
  if (!unit.covers(unit.range().begin + target)) return;
  const trace::FrameId callee = frame_at(unit, static_cast<uint32_t>(target));
  current_->edges[{last.frame, callee}] += times;
  if (body.next == no_node) current_->edges[{trace::FrameId::none, callee}] -= times;
}

void InstructionProfile::fell_through(const Unit& unit, const Node& body, uint64_t times) {
  row_at(unit, body.source + body.size).counts[Portable::taken_branches] -= times;
}

void InstructionProfile::called(const Unit& unit, uint32_t source, uint64_t times) {
  if (counts_calls_) current_->edges[{trace::FrameId::none, frame_at(unit, source)}] += times;
}

void InstructionProfile::ends(GuestThread& thread) {
  const auto entry = threads_.extract(&thread);
  if (!entry) return;
  trace::Writer& writer = recorder_.writer();
  const trace::ThreadId thread_id = recorder_.thread_id(thread);
  std::vector<uint64_t> costs(job_.events.size());
  for (const Row& row : entry.mapped().rows) {
    if (row.counts[Portable::instructions] == 0) continue;
    for (size_t i = 0; i < costs.size(); ++i) costs[i] = row.counts[*job_.events[i].portable];
    const auto taken =
        row.counts[Portable::branches] != 0 ? std::optional(row.counts[Portable::taken_branches]) : std::nullopt;
    writer.add(trace::InstructionCost{thread_id, row.frame, row.counts[Portable::instructions], taken, costs});
  }
  for (const auto& [ends, count] : entry.mapped().edges) {
    // A thread that was killed between a call and its callee leaves -1.
    if (static_cast<int64_t>(count) > 0) writer.add(trace::CallEdge{thread_id, ends.first, ends.second, count});
  }
}

}  // namespace tally::pmu::translate
