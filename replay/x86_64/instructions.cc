#include "replay/x86_64/instructions.h"

#include "replay/guest/memory.h"

namespace tally::replay {

bool is_at_string_instruction(process::Task& task) {
  const Address pc = task.registers().pc();
  bool repeats = false;
  for (const char letter : read_range(task.memory(), {pc, pc + 5})) {
    const auto byte = static_cast<uint8_t>(letter);
    if (byte == 0xf2 || byte == 0xf3) {
      repeats = true;
    } else if (byte != 0x66 && byte != 0x67 && (byte & 0xf0) != 0x40) {
      return repeats && byte >= 0xa4 && byte <= 0xaf;
    }
  }
  return false;
}

}  // namespace tally::replay
