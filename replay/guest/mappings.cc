#include "replay/guest/mappings.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/process/substitute_vdso.h"

namespace tally::replay {

std::vector<process::MapEntry> visible_mappings(GuestThread& thread) {
  const std::vector<AddressRange> ours = Supervisor::own_memory(thread);
  std::vector<process::MapEntry> maps = process::read_maps(thread.task().tid());
  std::erase_if(maps, [&](const process::MapEntry& entry) {
    return (entry.path.starts_with("[v") && entry.range != process::substitute_vdso_range) ||
           std::ranges::any_of(ours, [&](const AddressRange& range) { return range.overlaps(entry.range); });
  });
  return maps;
}

std::vector<process::MapEntry> program_mappings(GuestThread& thread) {
  std::vector<process::MapEntry> maps = visible_mappings(thread);
  std::erase_if(maps, [](const process::MapEntry& entry) { return entry.path == "[vdso]"; });
  return maps;
}

int protection_of(const process::MapEntry& entry) {
  return (entry.readable ? PROT_READ : 0) | (entry.writable ? PROT_WRITE : 0) | (entry.executable ? PROT_EXEC : 0);
}

}  // namespace tally::replay
