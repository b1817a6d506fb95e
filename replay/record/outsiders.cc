#include "replay/record/outsiders.h"

#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "replay/guest/namespaces.h"
#include "replay/guest/time.h"

namespace tally::replay {

SharedObject SharedObject::behind(const process::MapEntry& entry, Tid owner) {
  return {entry.device, entry.inode, entry.path.starts_with("/SYSV") ? namespace_of(owner, "ipc") : ""};
}

void Outsiders::check(bool now) {
  constexpr uint64_t shortest_period = 200 * one_millisecond;
  constexpr uint64_t periods_per_look = 20;
  if (watched_.empty()) return;
  const uint64_t start = monotonic_now();
  if (!now && start < next_check_) return;
  for (const std::string& name : list_directory("/proc")) {
    const Pid pid{static_cast<int>(parse_unsigned(name, 10).value_or(0))};
    if (raw(pid) == 0 || raw(pid) == ::getpid() || processes_.contains(pid)) continue;
    for (const process::MapEntry& entry : process::read_maps(main_thread(pid))) {
      if (!entry.shared || !watched_.contains(SharedObject::behind(entry, main_thread(pid)))) continue;
      throw Error(
          fmt::format("cannot record: the program shares the memory of {} with process {}, which is outside the "
                      "recording",
                      entry.path.starts_with("/SYSV") ? fmt::format("System V segment {}", entry.inode) : entry.path,
                      pid),
          "end that process, or start both under one recorded command");
    }
  }
  // A machine can have so many processes that looking would take most of the time.
  const uint64_t end = monotonic_now();
  next_check_ = end + std::max(shortest_period, (end - start) * periods_per_look);
}

}  // namespace tally::replay
