#include "pmu/translate/tools/instruction_profile.h"

#include "pmu/translate/code/body_map.h"
#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::translate {

using events::Portable;

InstructionProfile::InstructionProfile(const Job& job, RegionTables& tables)
    : job_(job),
      recorder_(*job.recorder),
      tables_(tables),
      counts_calls_(job.software.exact == SoftwareSettings::Exact::flat) {}

void InstructionProfile::select(GuestThread& thread, RowScopes scopes) {
  current_ = &threads_[&thread];
  numbers_ = &current_->numbers[{scopes.marks, scopes.functions}];
  scopes_ = scopes;
  pid_ = thread.task().pid();
}

FlowSink* InstructionProfile::sink(GuestThread& thread) {
  select(thread, tables_.scopes_of(thread));
  return this;
}

void InstructionProfile::end_scope(GuestThread& thread, const Mark* mark) {
  if (mark == nullptr) return;
  const RowScopes scopes = tables_.scopes_of(thread);
  for (const Address address : mark->instructions) {
    const Unit* const unit = thread.space().unit_for(address);
    if (unit == nullptr) continue;
    select(thread, scopes);
    row_at(*unit, unit->offset_of(address)).counts.subtract(counts_of(Flow::plain));
    select(thread, {no_regions, scopes.functions});
    row_at(*unit, unit->offset_of(address)).counts.add(counts_of(Flow::plain));
  }
}

trace::FrameId InstructionProfile::frame_at(const Unit& unit, uint32_t source) const {
  return recorder_.frame_at(pid_, unit.address_of(source));
}

InstructionProfile::Row& InstructionProfile::row_at(const Unit& unit, uint32_t source) {
  const trace::FrameId frame = frame_at(unit, source);
  uint32_t& number = (*numbers_)[trace::row(frame)];
  if (number == 0) {
    FunctionMap* const functions = job_.software.regions.empty() ? nullptr : unit.codegen().functions;
    current_->rows.push_back({frame, counts_calls_ && recorder_.is_entrance(frame), scopes_,
                              functions != nullptr ? functions->function_at(pid_, unit.address_of(source)).id : 0});
    number = static_cast<uint32_t>(current_->rows.size());
  }
  return current_->rows[number - 1];
}

InstructionProfile::Row& InstructionProfile::count(const Unit& unit, uint32_t source, const SoftwareCounts& counts,
                                                   uint64_t times) {
  Row& row = row_at(unit, source);
  row.counts.add(counts, times);
  if (row.is_entrance && !unit.changeable()) current_->edges[{trace::FrameId::none, row.frame}] += times;
  return row;
}

void InstructionProfile::executed(const Unit& unit, const Node& body, unsigned first, uint64_t times) {
  if (first == body.instructions()) return;
  ran_changeable_code_ = ran_changeable_code_ || unit.changeable();
  const BodyMap map(unit, body);
  for (BodyMap::Place place = map.instruction(first); map.is_plain(place); place = map.after(place)) {
    count(unit, body.source + place.source, counts_at(body, place.index), times);
  }
  if (body.op() == Op::plain) return;
  branched(unit, body, count(unit, body.last_source(), counts_at(body, body.instructions() - 1), times).frame, times);
}

void InstructionProfile::fell_through(const Unit& unit, const Node& body, uint64_t times) {
  Row& row = row_at(unit, body.last_source());
  row.counts[Portable::taken_branches] -= times;
  branched(unit, body, row.frame, -times);
}

// count() has taken each run of a function's first instruction for a call from an unknown site. Where a direct branch
// leads there, this moves those calls to the branch's site, or drops them if it is the function's own loop.
void InstructionProfile::branched(const Unit& unit, const Node& body, trace::FrameId site, uint64_t times) {
  const bool calls = body.op() == Op::call;
  const bool jumps = body.op() == Op::jump || body.op() == Op::conditional_jump || body.op() == Op::counted_jump;
  if (!counts_calls_ || !(calls || jumps) || unit.changeable()) return;
  const Address target = unit.address_of(body.source_end()) +
                         decode_by_table(unit.source().seen(body.last_source(), body.last_size())).displacement;
  if (!unit.covers(target) || (jumps && recorder_.function_start(pid_, target) != target)) return;
  const trace::FrameId callee = frame_at(unit, unit.offset_of(target));
  const bool enters = recorder_.is_entrance(callee);
  if (enters || (calls && body.successor() == no_node)) current_->edges[{trace::FrameId::none, callee}] -= times;
  if (calls || (enters && recorder_.function_start(pid_, unit.address_of(body.last_source())) != target)) {
    current_->edges[{site, callee}] += times;
  }
}

void InstructionProfile::called(const Unit& unit, uint32_t source, uint64_t times) {
  if (!counts_calls_) return;
  const trace::FrameId callee = frame_at(unit, source);
  if (!recorder_.is_entrance(callee)) current_->edges[{trace::FrameId::none, callee}] += times;
}

void InstructionProfile::missed(const Unit& unit, uint32_t source, const SoftwareCounts& counts) {
  row_at(unit, source).counts.add(counts);
}

void InstructionProfile::describe(Measurement& measurement) const {
  if (!counts_calls_ || !ran_changeable_code_) return;
  measurement.notes.emplace_back(
      "a flat profile has no call counts for generated or changeable code; --exact has them");
}

// A system call that is to be restarted is taken back, perhaps in another scope than it was counted in.
void InstructionProfile::fold_negative_rows(std::deque<Row>& rows) {
  const auto executions = [](const Row& row) { return static_cast<int64_t>(row.counts[Portable::instructions]); };
  for (Row& row : rows) {
    if (executions(row) >= 0) continue;
    for (Row& other : rows) {
      if (executions(row) < 0 && other.frame == row.frame && executions(other) > 0)
        other.counts.add(std::exchange(row.counts, {}));
    }
  }
}

void InstructionProfile::write_rows(GuestThread& thread, const std::deque<Row>& rows) {
  const bool follows_functions = !job_.software.regions.empty() && !counts_calls_;
  for (size_t number = 0; follows_functions && number < rows.size(); ++number) {
    const Row& row = rows[number];
    SoftwareCounts wanted;
    for (const events::Event& event : job_.events) wanted[*event.portable] = row.counts[*event.portable];
    tables_.add_instruction(thread, row.function, row.scopes, wanted);
  }
  const trace::ThreadId thread_id = recorder_.thread_id(thread);
  std::vector<uint64_t> costs(job_.events.size());
  for (const Row& row : rows) {
    if (row.counts == SoftwareCounts{}) continue;
    for (size_t i = 0; i < costs.size(); ++i) costs[i] = row.counts[*job_.events[i].portable];
    const auto taken =
        row.counts[Portable::branches] != 0 ? std::optional(row.counts[Portable::taken_branches]) : std::nullopt;
    const Scope scope = follows_functions ? tables_.settle(thread, row.function, row.scopes) : row.scopes.marks;
    recorder_.writer().add(trace::InstructionCost{thread_id, recorder_.named_since(thread.task().pid(), row.frame),
                                                  row.counts[Portable::instructions], taken, costs, scope});
  }
}

void InstructionProfile::ends(GuestThread& thread) {
  const auto entry = threads_.extract(&thread);
  if (!entry) return;
  fold_negative_rows(entry.mapped().rows);
  write_rows(thread, entry.mapped().rows);
  trace::Writer& writer = recorder_.writer();
  const trace::ThreadId thread_id = recorder_.thread_id(thread);
  for (const auto& [ends, count] : entry.mapped().edges) {
    // A thread that was killed between a call and its callee leaves -1.
    if (static_cast<int64_t>(count) > 0) writer.add(trace::CallEdge{thread_id, ends.first, ends.second, count});
  }
}

}  // namespace tally::pmu::translate
