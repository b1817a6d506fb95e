#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "pmu/values/abi.h"

namespace tally::pmu::values {

const uint64_t return_address_size = 0;
const uint64_t dtv_pointer_offset = 0;

// The top bits of the link register may hold a signature.
bool may_have_returned(const process::Registers& registers, const process::Memory& /*memory*/) {
  constexpr size_t link = 30;
  return (registers.dwarf_register(link) ^ registers.pc().value) << 16 == 0;
}

// The link register shows a jump for what it is, so the target is not needed.
std::optional<Address> long_jump_target(const process::Registers& /*registers*/, const process::Memory& /*memory*/) {
  return std::nullopt;
}

Address thread_pointer(process::Task& task) {
  Address pointer;
  iovec place{&pointer.value, sizeof pointer.value};
  return ::ptrace(PTRACE_GETREGSET, raw(task.tid()), NT_ARM_TLS, &place) == 0 ? pointer : Address{};
}

// The block follows a control block of two words, and is aligned as its image is in the file.
uint64_t program_tls_offset(const symbols::TlsSegment& segment) {
  constexpr uint64_t control_block_size = 16;
  return control_block_size + ((segment.address - control_block_size) & (segment.alignment - 1));
}

}  // namespace tally::pmu::values
