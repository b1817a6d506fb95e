// The system calls that a 64-bit program makes with `int 0x80`. They have the numbers and the layouts of 32-bit x86.
#pragma once

#include <ctime>
#include <functional>

#include "replay/syscalls/call.h"

namespace tally::replay {

class LegacyCall {
 public:
  // From the registers before the instruction.
  explicit LegacyCall(const process::Registers& registers);

  // For a call that passes ids, times or random bytes, and differs from a 64-bit one only in its number.
  std::optional<Call> native_form() const;
  // Performs the call, if it reads a clock into 32-bit fields. `now` gives nanoseconds.
  std::optional<int64_t> read_clock(const process::Memory& memory, const std::function<uint64_t(clockid_t)>& now) const;
  // Whether it is known to tell the program nothing that varies.
  bool is_harmless() const;
  long number() const { return call_.number; }

 private:
  Call call_;
};

}  // namespace tally::replay
