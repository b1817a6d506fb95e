#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/types.h"

namespace tally::process {

// One line of /proc/PID/maps.
struct MapEntry {
  AddressRange range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  uint64_t file_offset = 0;
  uint64_t device = 0;  // as in st_dev
  uint64_t inode = 0;
  std::string path;  // or "[vdso]" and the like; empty for anonymous memory
  bool deleted = false;

  bool operator==(const MapEntry&) const = default;
};

std::vector<MapEntry> parse_maps(std::string_view text);
// In address order; empty if the thread has gone.
std::vector<MapEntry> read_maps(Tid tid);
// Null if nothing is mapped there.
const MapEntry* entry_at(std::span<const MapEntry> maps, Address address);
// A value of the auxiliary vector that the kernel passed to the program, such as AT_ENTRY.
std::optional<uint64_t> read_auxiliary_value(Tid tid, uint64_t type);

}  // namespace tally::process
