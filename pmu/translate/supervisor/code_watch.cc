#include "pmu/translate/supervisor/code_watch.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/log.h"
#include "core/process/descriptors.h"
#include "pmu/tracing/remapped.h"
#include "pmu/translate/supervisor/refusal.h"

namespace tally::pmu::translate {
namespace {

constexpr process::SeccompRule maps_shared_file{SYS_mmap, 3, MAP_SHARED, MAP_ANONYMOUS};

// A module's translations hold while its text is executable and not writable. In changeable code, a page's protection
// decides whether its blocks compare their bytes.
bool makes_stale(const CodeChange& change, const Unit& unit) {
  return (unit.has_code_in(change.range) && (unit.changeable() || !change.stays_code)) ||
         change.range.overlaps(unit.arena().range());
}

bool affects(const AddressSpace& space, const CodeChange& change) {
  return space.overlaps_own_memory(change.range) ||
         std::ranges::any_of(space.units_in(change.range),
                             [&](const auto& unit) { return makes_stale(change, *unit); });
}

void note_shared_file(GuestThread& thread, const process::Registers& call) {
  const Tid tid = thread.task().tid();
  const auto descriptor = static_cast<int>(call.syscall_argument(4));
  if (!maps_shared_file.matches(call) || !process::is_open_for_writing(tid, descriptor)) return;
  if (const auto file = process::descriptor_status(tid, descriptor)) thread.space().exposure().share_file(file->st_ino);
}

}  // namespace

std::vector<process::SeccompRule> CodeWatch::syscalls() const {
  std::vector<process::SeccompRule> rules = code_changing_syscalls(run_.interest.code);
  // An address space watches this one itself, if it has code on its heap.
  std::erase_if(rules, [](const process::SeccompRule& rule) { return rule.number == SYS_brk; });
  std::ranges::copy(file_changing_syscalls(), std::back_inserter(rules));
  rules.push_back(maps_shared_file);
  return rules;
}

std::vector<CodeChange> CodeWatch::changes_of(GuestThread& thread, const process::Registers& call) const {
  const bool is_harmless = call.syscall_number() == SYS_brk && !thread.space().has_code_on_heap();
  return is_harmless || !may_change_code(call) ? std::vector<CodeChange>() : changes_by(call, thread.task());
}

// Observers hear of calls that can bring code, even if they touch no translation. Code that goes without ever having
// run needs no telling, until other code takes its place.
bool CodeWatch::concerns_observers(const process::Registers& call) const {
  if (!run_.interest.code) return false;
  switch (call.syscall_number()) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect: return (call.syscall_argument(2) & PROT_EXEC) != 0;
    case SYS_shmat: return (call.syscall_argument(2) & SHM_EXEC) != 0;
    default: return call.syscall_number() == SYS_mremap;
  }
}

bool CodeWatch::needs_preparation(GuestThread& thread, const process::Registers& call) {
  const auto matters = [&](const CodeChange& change) {
    return change.kind == CodeChange::lost_at_fork || affects(thread.space(), change);
  };
  if (may_change_file(call) || concerns_observers(call) || std::ranges::any_of(changes_of(thread, call), matters))
    return true;
  note_shared_file(thread, call);
  return false;
}

CodeWatch::Preparation CodeWatch::prepare(GuestThread& thread, const process::Registers& call) {
  Preparation result{.tells_observers = concerns_observers(call)};
  note_shared_file(thread, call);
  for (const CodeChange& change : changes_of(thread, call)) {
    AddressSpace& space = thread.space();
    if (change.kind == CodeChange::lost_at_fork) {
      space.lose_at_fork(change.range);
    } else if (affects(space, change)) {
      probes_.check_code(thread, change.range);
      apply(thread, change);
      result.dropped_code = true;
      result.tells_observers = run_.interest.code;
    }
  }
  return result;
}

void CodeWatch::finish(GuestThread& thread, const process::Registers& call, uint64_t result, bool tells_observers) {
  if (tells_observers) {
    event_logs_.drain_all(thread.space());
    thread.set_remapped(remapped_by(call, result));
    run_.observer.code_changed(thread);
    thread.set_remapped(std::nullopt);
  }
  if (!may_change_file(call)) return;
  if (const std::optional<ChangeableFile> file = file_changed_by(call, thread.task())) expose(thread, *file);
}

void CodeWatch::drop(GuestThread& thread, AddressRange range) {
  const CodeChange change{CodeChange::discarded, range};
  if (thread.has_space() && affects(thread.space(), change)) apply(thread, change);
}

void CodeWatch::apply(GuestThread& thread, const CodeChange& change) {
  AddressSpace& space = thread.space();
  if (space.overlaps_fixed_memory(change.range)) {
    throw refuse(thread.task(), fmt::format("changes the memory from {} to {}, where Tally keeps its counters",
                                            hex(change.range.begin), hex(change.range.end)));
  }
  for (const std::shared_ptr<Unit>& unit : space.units_in(change.range)) {
    if (!makes_stale(change, *unit)) continue;
    if (unit->changeable() && !change.range.overlaps(unit->arena().range())) {
      unit->invalidate(change.range);
      continue;
    }
    const bool covers_unit = change.range.begin <= unit->range().begin && unit->range().end <= change.range.end;
    cache_.retire(space, *unit, change.kind == CodeChange::unmapped && covers_unit);
  }
  space.give_up(change.range);
  space.collect();
}

void CodeWatch::expose(GuestThread& opener, const ChangeableFile& file) {
  if (!file.memory_of && !run_.translations.has_run_file(file.inode)) return;
  for (GuestThread* thread : all_threads_()) {
    if (!thread->has_space()) continue;
    process::Task& task = thread->task();
    AddressSpace& space = thread->space();
    // In a namespace of its own, the opener knows itself by another id.
    const bool is_owner = file.memory_of && (thread == &opener || task.tid() == *file.memory_of);
    if (!(is_owner ? space.exposure().open_memory() : space.exposure().open_file(file.inode))) continue;
    explain("the code of {} can now be changed unseen, so it will check itself, which is slower", task.name());
    for (const process::MapEntry& entry : process::read_maps(task.tid())) {
      const bool is_exposed = entry.executable && !entry.shared && space.exposure().covers(entry);
      if (is_exposed && !space.overlaps_own_memory(entry.range)) drop(*thread, entry.range);
    }
  }
}

}  // namespace tally::pmu::translate
