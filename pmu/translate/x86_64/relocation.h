// What has to change in translated code when it is loaded into another run, or moved to another process.
#pragma once

#include <cstdint>
#include <vector>

namespace tally::pmu::translate {

struct Relocation {
  enum Kind : uint8_t {
    distance,    // 32 bits, from the arena to the module
    address,     // 64 bits, in the module
    complement,  // of such an address
    counter,     // 32 bits, from gs
  };

  uint32_t offset : 30;  // in the arena
  uint32_t kind : 2;
};

// How far things have moved. The arithmetic wraps.
struct Shift {
  uint64_t code = 0;
  uint64_t arena = 0;
  std::vector<uint32_t> counter_pages;  // by the number of the old page: the offset of the new

  // Translations push a return address below 2 GiB as a short constant, which has no room for a larger one.
  bool suits_code_at(uint64_t old_address) const { return code == 0 || old_address >= uint64_t{1} << 31; }
};

}  // namespace tally::pmu::translate
