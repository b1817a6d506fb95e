#include <cstring>

#include "pmu/tracing/memory_use.h"

namespace tally::pmu {
namespace {

unsigned bits_of(uint32_t word, unsigned low, unsigned width = 1) { return word >> low & ((1U << width) - 1); }

MemoryUse load_or_store(bool loads) { return {loads, !loads}; }

// One register at an offset from another, and the atomics that share those encodings.
MemoryUse single_register_use(uint32_t word) {
  const bool is_extended = bits_of(word, 24) == 0 && bits_of(word, 21) != 0;
  if (is_extended && bits_of(word, 10, 2) == 0) return {true, bits_of(word, 12, 4) != 0b1100};  // all store but ldapr
  if (is_extended && bits_of(word, 10) != 0) return {.loads = true};                            // ldraa, ldrab
  if (bits_of(word, 26) != 0) return load_or_store(bits_of(word, 22) != 0);                     // a vector register
  const bool prefetches = bits_of(word, 30, 2) == 3 && bits_of(word, 22, 2) == 2;
  return prefetches ? MemoryUse{} : load_or_store(bits_of(word, 22, 2) != 0);
}

bool is_vector_prefetch(uint32_t word) {
  const bool gathers_or_is_contiguous = (word & 0xbe60e010) == 0x8400e000 || (word & 0xfe60e010) == 0x8400c000;
  return gathers_or_is_contiguous || (word & 0xbfa08010) == 0x84200000 || (word & 0xffc08010) == 0x85c00000 ||
         (word & 0xffe08010) == 0xc4608000;
}

}  // namespace

MemoryUse memory_use(Bytes code) {
  uint32_t word = 0;
  if (code.size() < sizeof word) return {};
  std::memcpy(&word, code.data(), sizeof word);
  if ((word & 0xffffffe0) == 0xd50b7420) return {.stores = true};  // dc zva
  if ((word & 0x9e000000) == 0x84000000) {                         // SVE
    return is_vector_prefetch(word) ? MemoryUse{} : load_or_store(bits_of(word, 29, 2) != 3);
  }
  if ((word & 0x0a000000) != 0x08000000) return {};
  if ((word & 0x38000000) == 0x38000000) return single_register_use(word);
  if ((word & 0x3b000000) == 0x18000000) return {.loads = bits_of(word, 24, 8) != 0xd8};  // a literal, or its prefetch
  if ((word & 0x3b200c00) == 0x19000400) return {bits_of(word, 22, 2) != 3, true};        // cpy, set
  if ((word & 0x3b000000) == 0x19000000) return load_or_store(bits_of(word, 22, 2) != 0);
  const bool compares_and_swaps =
      (word & 0x3f200000) == 0x08200000 && (bits_of(word, 23) != 0 || bits_of(word, 31) == 0);
  return compares_and_swaps ? MemoryUse{true, true} : load_or_store(bits_of(word, 22) != 0);
}

}  // namespace tally::pmu
