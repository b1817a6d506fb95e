// How a recording holds a system call that was made without a stop. The handler in the recorded process writes this
// form, and that in the replayed one reads it, so it is plain bytes. It is part of the format, and cannot change.
#pragma once

#include <array>
#include <cstdint>

namespace tally::replay {

// Followed by its pieces.
struct CallRecord {
  uint32_t size;  // with the pieces
  uint16_t number;
  // If not 0, the call wrote to that stream of Tally's, and the pieces are what it wrote. Otherwise they are what the
  // kernel wrote to memory.
  uint16_t stream;
  int64_t result;
  std::array<uint64_t, 6> arguments;
};

// Followed by its bytes, and by zeroes up to a multiple of 8.
struct CallPiece {
  uint64_t address;
  uint64_t size;

  constexpr uint64_t stored_size() const { return sizeof(CallPiece) + (size + 7) / 8 * 8; }
};

}  // namespace tally::replay
