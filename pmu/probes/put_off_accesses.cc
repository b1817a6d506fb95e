#include "pmu/probes/put_off_accesses.h"

#include <algorithm>
#include <cstring>

#include "core/signals.h"
#include "pmu/tracing/machine_code.h"
#include "pmu/tracing/trap_action.h"

namespace tally::pmu::probes {

void PutOffAccesses::note_hits(process::Task& task, std::span<const Triggers::Hit> hits) {
  if (!watchpoints_trap_first || hits.empty() || !task.stopped()) return;
  begun_with_ = task.registers();
  begun_.clear();
  for (const Triggers::Hit& hit : hits) {
    if (hit.watchpoint && hit.pc == begun_with_.pc()) begun_.push_back(hit);
  }
}

void PutOffAccesses::note_signal(process::Task& task, int signal) {
  if (begun_.empty() || std::memcmp(&task.registers().raw, &begun_with_.raw, sizeof begun_with_.raw) != 0) return;
  if ((status_signals(task.tid(), {"SigCgt"}) & signal_bit(signal)) == 0) return;
  put_off_.insert(put_off_.end(), begun_.begin(), begun_.end());
  begun_.clear();
}

bool PutOffAccesses::take_repeat(const Triggers::Hit& hit) {
  const auto first = std::ranges::find_if(
      put_off_, [&](const Triggers::Hit& other) { return other.watchpoint == hit.watchpoint && other.pc == hit.pc; });
  if (first == put_off_.end()) return false;
  put_off_.erase(first);
  return true;
}

}  // namespace tally::pmu::probes
