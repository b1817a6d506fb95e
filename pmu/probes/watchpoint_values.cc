#include "pmu/probes/watchpoint_values.h"

#include <algorithm>

#include "pmu/tracing/machine_code.h"

namespace tally::pmu::probes {
namespace {

// The loader may not have mapped the data yet. Whatever it changes after that is seen as an access.
uint64_t contents_in_file(const Program::Owner& owner, AddressRange range) {
  uint64_t contents = 0;
  const Bytes bytes = owner.first->bytes_at(range.begin.value - owner.second, range.size());
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(&contents));
  return contents;
}

}  // namespace

WatchedContents::Word WatchpointValues::word_of(const Program::Watch& watch, const Watchpoint& piece) const {
  const AddressRange whole = watch.range_for(thread_pointer_);
  return {watch.serial,
          whole.size() <= sizeof(uint64_t) ? whole : AddressRange{piece.address, piece.address + piece.length}};
}

void WatchpointValues::start(Program& program, const process::Memory& memory, Address thread_pointer, bool is_running) {
  thread_pointer_ = thread_pointer;
  WatchedContents& contents = program.contents();
  for (const Program::Watch& watch : program.watches()) {
    // A thread's variables may be where those of an earlier thread were.
    const bool is_new_copy = watch.is_thread_local && started_.insert(watch.serial).second;
    if (watch.site == nullptr) continue;
    for (const Watchpoint& piece : cover(0, watch.range_for(thread_pointer), false, debug_registers)) {
      const WatchedContents::Word word = word_of(watch, piece);
      if (!is_new_copy && contents.has(word)) continue;
      const bool is_as_in_file = watch.owner.first != nullptr && !watch.is_thread_local && !is_running;
      contents.start(
          word, is_as_in_file ? contents_in_file(watch.owner, word.range) : WatchedContents::read(memory, word.range));
    }
  }
}

void WatchpointValues::hit(Thread& thread, Program& program, const Program::Watch& watch, const Triggers::Hit& hit,
                           Address instruction, const trace::Sample& sample, values::Collector& collector,
                           const IsRaced& is_raced) {
  process::Task& task = thread.task();
  const WatchedContents::Word word = word_of(watch, *hit.watchpoint);
  const bool counts = !program.is_set_up_by_loader(watch, instruction);
  // There, every instruction is as long as a breakpoint, and one that touches memory is no jump.
  const Address next = instruction + breakpoint_instruction().size();
  const bool is_yet_to_run = watchpoints_trap_first && task.stopped() && task.registers().pc() == hit.pc;
  if (is_yet_to_run && program.add_landmark(thread, next, *watch.subject, needs::stop)) {
    const WatchedContents::Begun begun = program.contents().before_access(word, task.memory());
    unfinished_.push_back({next, begun, counts ? watch.site : nullptr, sample});
    return;
  }
  passed_over_.erase(word);
  just_hit_.insert(watch.subject->event);
  const values::Change change = program.contents().after_access(
      word, task.memory(), [&] { return is_yet_to_run || is_raced(watch.subject->event); });
  if (counts) collector.accessed(*watch.site, change, [&](size_t) { return sample; });
}

void WatchpointValues::pass_over(const Program::Watch& watch, const Triggers::Hit& hit) {
  if (watchpoints_trap_first || watch.site == nullptr || watch.range.size() <= sizeof(uint64_t)) return;
  passed_over_[word_of(watch, hit.watchpoint.value())] = watch.subject->event;
}

void WatchpointValues::catch_up(Program& program, const process::Memory& memory, const IsRaced& is_raced) {
  std::erase_if(passed_over_, [&](const auto& entry) {
    if (!just_hit_.contains(entry.second)) return false;
    program.contents().after_access(entry.first, memory, [&] { return is_raced(entry.second); });
    return true;
  });
  just_hit_.clear();
}

void WatchpointValues::finish(Thread& thread, Program& program, std::optional<Address> probe,
                              values::Collector& collector, const IsRaced& is_raced) {
  std::erase_if(unfinished_, [&](const Unfinished& access) {
    if (probe && *probe != access.next_instruction) return false;
    const values::Change change = program.contents().after_access(
        access.begun, thread.task().memory(), [&] { return !probe || is_raced(access.sample.event); });
    if (access.site != nullptr) collector.accessed(*access.site, change, [&](size_t) { return access.sample; });
    return true;
  });
}

}  // namespace tally::pmu::probes
