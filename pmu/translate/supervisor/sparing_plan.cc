#include "pmu/translate/supervisor/sparing_plan.h"

#include <sys/syscall.h>

namespace tally::pmu::translate {

std::optional<SparingPlan> plan_around(const AddressSpace& space, const Syscall& call) {
  const bool stops_at_hole = call.number == SYS_mprotect || call.number == SYS_pkey_mprotect;
  if (!stops_at_hole && call.number != SYS_munmap && call.number != SYS_madvise) return std::nullopt;
  const Address begin{call.arguments[0]};
  const AddressRange range{begin, {align_up(begin.value + call.arguments[1], page_size())}};
  if (begin.value % page_size() != 0 || range.end <= range.begin || !space.overlaps_own_memory(range))
    return std::nullopt;

  SparingPlan plan{.result = call.number == SYS_munmap ? 0 : -ENOMEM};
  const auto add_part = [&](Address from, Address to) {
    if (to <= from) return;
    Syscall& part = plan.parts.emplace_back(call);
    part.arguments[0] = from.value;
    part.arguments[1] = to - from;
  };
  Address next = range.begin;
  for (const AddressRange& own : space.own_memory(range)) {
    add_part(std::exchange(next, own.end), own.begin);
    if (stops_at_hole) return plan;
  }
  add_part(next, range.end);
  return plan;
}

}  // namespace tally::pmu::translate
