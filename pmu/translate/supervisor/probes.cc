#include "pmu/translate/supervisor/probes.h"

namespace tally::pmu::translate {
namespace {

size_t hash_of_code(GuestThread& thread, Address address) {
  std::array<uint8_t, 32> code{};
  const size_t size = thread.task().memory().read(address, code);
  return std::hash<std::string_view>()(as_text(Bytes(code).first(size)));
}

}  // namespace

// Translating the unit anew is what puts a probe into code that exists.
void Probes::add(GuestThread& thread, Address address, InlineNeeds wanted) {
  if (!thread.has_space()) return;
  const auto [known, is_new] = thread.space().probes().try_emplace(address);
  AddressSpace::Probe& probe = known->second;
  if (!is_new && (wanted & ~probe.needs) == 0) return;
  if (is_new) probe.code_hash = hash_of_code(thread, address);
  probe.needs |= wanted;
  for (const std::shared_ptr<Unit>& unit : thread.space().units_in({address, address + 1})) {
    if (unit->range().contains(address) && !unit->add_probe(unit->offset_of(address), probe.needs))
      cache_.retire(thread.space(), *unit);
  }
}

void Probes::check_code(GuestThread& thread, AddressRange range) {
  if (!thread.space().exposure().covers_any()) return;
  auto& probes = thread.space().probes();
  for (auto probe = probes.lower_bound(range.begin); probe != probes.end() && probe->first < range.end; ++probe) {
    const size_t now = hash_of_code(thread, probe->first);
    if (std::exchange(probe->second.code_hash, now) != now) run_.observer.probe_missed(thread, probe->first);
  }
}

bool Probes::report_hit(GuestThread& thread) {
  const process::Registers before = thread.task().registers();
  if (is_reported(thread, before) || !thread.space().probes().contains(before.pc())) return false;
  check_code(thread, {before.pc(), before.pc() + 1});
  note_reported(thread, before);
  run_.observer.probe_hit(thread, before.pc());
  return true;
}

void Probes::report_syscall(GuestThread& thread, long number) {
  Resumption& attempts = attempts_[thread];
  const bool repeats = attempts.has(thread.registers(), Resumption::called);
  attempts.completed();
  if (is_observed(number) && !repeats) run_.observer.syscall_entered(thread, number);
  is_in_call_[thread] = true;
}

void Probes::report_syscall_exit(GuestThread& thread) {
  if (!run_.interest.syscalls.empty() && std::exchange(is_in_call_[thread], false))
    run_.observer.syscall_exited(thread);
}

void Probes::forget(const GuestThread& thread) {
  attempts_.erase(thread);
  is_in_call_.erase(thread);
}

void Probes::note_reported(const GuestThread& thread, const process::Registers& before) {
  if (!is_reported(thread, before)) attempts_[thread].begun(before, Resumption::probed);
}

// Only a call that is observed is sure to stop again, which is what ends this state.
void Probes::note_call_repeats(const GuestThread& thread, const process::Registers& before, long number) {
  attempts_[thread].begun(before, is_observed(number) ? Resumption::called : Resumption::probed);
}

void Probes::note_passed(const GuestThread& thread, const process::Registers& before) {
  Resumption& attempts = attempts_[thread];
  if (!attempts.has(before, Resumption::called)) attempts.completed();
}

}  // namespace tally::pmu::translate
