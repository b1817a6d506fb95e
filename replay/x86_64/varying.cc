#include "replay/x86_64/varying.h"

#include <sys/random.h>

#include <algorithm>

#include "core/error.h"

namespace tally::replay {
namespace {

Bytes prefixes_of(Bytes instruction) { return {instruction.begin(), std::ranges::find(instruction, 0x0f)}; }

// Writes the register that the ModRM byte names, at the instruction's operand size.
void set_operand(Bytes instruction, uint64_t value, user_regs_struct& raw) {
  const Bytes prefixes = prefixes_of(instruction);
  const uint8_t rex = !prefixes.empty() && (prefixes.back() & 0xf0) == 0x40 ? prefixes.back() : 0;
  const std::array registers = {&raw.rax, &raw.rcx, &raw.rdx, &raw.rbx, &raw.rsp, &raw.rbp, &raw.rsi, &raw.rdi,
                                &raw.r8,  &raw.r9,  &raw.r10, &raw.r11, &raw.r12, &raw.r13, &raw.r14, &raw.r15};
  auto& target = *registers[(instruction.back() & 7) | (rex & 1) << 3];
  if ((rex & 8) != 0) {
    target = value;
  } else if (std::ranges::count(prefixes, 0x66) != 0) {
    target = (target & ~uint64_t{UINT16_MAX}) | static_cast<uint16_t>(value);
  } else {
    target = static_cast<uint32_t>(value);
  }
}

void set_halves(uint64_t value, user_regs_struct& raw) {
  raw.rax = static_cast<uint32_t>(value);
  raw.rdx = value >> 32;
}

}  // namespace

bool can_be_varying(Bytes instruction) { return prefixes_of(instruction).size() + 1 < instruction.size(); }

Varying identify_varying(Bytes instruction) {
  const Bytes prefixes = prefixes_of(instruction);
  switch (instruction[prefixes.size() + 1]) {
    case 0xa2: return Varying::cpuid;
    case 0x31: return Varying::rdtsc;
    case 0x01: return instruction.back() == 0xd0 ? Varying::xgetbv : Varying::rdtscp;
    default:
      if ((instruction.back() >> 3 & 7) == 6) return Varying::rdrand;
      return std::ranges::count(prefixes, 0xf3) != 0 ? Varying::rdpid : Varying::rdseed;
  }
}

std::string_view to_string(Varying kind) {
  constexpr std::array names = {"cpuid", "xgetbv", "rdtsc", "rdtscp", "rdrand", "rdseed", "rdpid"};
  return names.at(static_cast<size_t>(kind));
}

void perform_varying(Bytes instruction, CpuProfile& cpu, uint64_t value, process::Registers& registers) {
  constexpr uint64_t status_flags = 0x8d5;
  constexpr uint64_t carry = 1;
  user_regs_struct& raw = registers.raw;
  switch (identify_varying(instruction)) {
    case Varying::cpuid: {
      const CpuProfile::Leaf words = cpu.cpuid(static_cast<uint32_t>(raw.rax), static_cast<uint32_t>(raw.rcx));
      raw.rax = words[0];
      raw.rbx = words[1];
      raw.rcx = words[2];
      raw.rdx = words[3];
      break;
    }
    case Varying::xgetbv:
      // Asked which state is in use, a CPU may always say all of it.
      set_halves(cpu.xgetbv(), raw);
      break;
    case Varying::rdtscp: raw.rcx = 0; [[fallthrough]];
    case Varying::rdtsc: set_halves(value, raw); break;
    case Varying::rdrand:
    case Varying::rdseed:
      set_operand(instruction, value, raw);
      raw.eflags = (raw.eflags & ~status_flags) | carry;
      break;
    case Varying::rdpid: set_operand(instruction, 0, raw); break;
  }
}

uint64_t real_value(Varying kind) {
  uint64_t value = 0;
  if (reads_timestamp(kind)) value = __builtin_ia32_rdtsc();
  if (reads_randomness(kind)) check_os(::getrandom(&value, sizeof value, 0), "get random bytes");
  return value;
}

}  // namespace tally::replay
