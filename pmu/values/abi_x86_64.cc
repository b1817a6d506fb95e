#include <bit>

#include "pmu/values/abi.h"

namespace tally::pmu::values {

const uint64_t return_address_size = 8;
const uint64_t dtv_pointer_offset = 8;

// The red zone keeps signal handlers off the word that a return has just popped.
bool may_have_returned(const process::Registers& registers, const process::Memory& memory) {
  return memory.read_value<Address>(registers.sp() - return_address_size) == registers.pc();
}

// musl saves the stack pointer as it is. glibc mixes it with a secret from the thread's control block.
std::optional<Address> long_jump_target(const process::Registers& registers, const process::Memory& memory) {
  constexpr uint64_t saved_sp_offset = 48;
  constexpr uint64_t secret_offset = 0x30;
  constexpr int rotation = 17;
  constexpr uint64_t user_limit = uint64_t{1} << 47;
  const auto saved = memory.read_value<uint64_t>({registers.function_argument(0) + saved_sp_offset});
  const auto secret = memory.read_value<uint64_t>({registers.raw.fs_base + secret_offset});
  if (!saved || !secret) return std::nullopt;
  const uint64_t plain = std::rotr(*saved, rotation) ^ *secret;
  return Address{plain < user_limit && plain % 8 == 0 ? plain : *saved};
}

Address thread_pointer(process::Task& task) { return {task.registers().raw.fs_base}; }

// The block ends just under the thread pointer, and is aligned as its image is in the file.
uint64_t program_tls_offset(const symbols::TlsSegment& segment) {
  return segment.address - align_up(segment.address + segment.size, segment.alignment);
}

}  // namespace tally::pmu::values
