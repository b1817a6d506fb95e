// A hardware watchpoint does not trap exactly once for each instruction that touches its bytes. A repeated string
// instruction traps in each round, and on AMD a masked move traps even for the bytes that its mask leaves out.
#pragma once

#include <optional>

#include "core/process/task.h"

namespace tally::pmu {

struct WatchHit {
  Bytes code_before;  // what ends at the pc, and what starts there: up to one instruction's length of each
  Bytes code_after;
  // Set if the thread is still stopped just where the trap left it.
  std::optional<process::Registers> registers;
  Tid tid{};
  AddressRange piece;  // what the watchpoint covers
  AddressRange whole;  // the variable that it is a part of
  bool reads_too = false;
  bool traps_again = false;  // a later hit of the same watchpoint is known already
};

enum class HitMeaning : uint8_t {
  access,
  masked_out,  // no byte of the piece was touched
  unfinished,  // a later round of the same instruction will trap too, and stands for them all
  unknown,     // a mask decided, and cannot be read
};

HitMeaning meaning_of(const WatchHit& hit);

}  // namespace tally::pmu
