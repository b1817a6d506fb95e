#include "replay/guest/mappings.h"

#include <sys/mman.h>

#include <algorithm>

namespace tally::replay {

std::vector<process::MapEntry> program_mappings(GuestThread& thread) {
  const std::vector<AddressRange> ours = Supervisor::own_memory(thread);
  std::vector<process::MapEntry> maps = process::read_maps(thread.task().tid());
  std::erase_if(maps, [&](const process::MapEntry& entry) {
    return entry.path.starts_with("[v") ||
           std::ranges::any_of(ours, [&](const AddressRange& range) { return range.overlaps(entry.range); });
  });
  return maps;
}

int protection_of(const process::MapEntry& entry) {
  return (entry.readable ? PROT_READ : 0) | (entry.writable ? PROT_WRITE : 0) | (entry.executable ? PROT_EXEC : 0);
}

}  // namespace tally::replay
