#include "replay/x86_64/registers.h"

#include <asm/prctl.h>

#include <array>
#include <cstring>

namespace tally::replay {
namespace {

using Raw = user_regs_struct;

}  // namespace

std::span<const NamedRegister> general_registers() {
  // clang-format off
  static constexpr auto registers = std::to_array<NamedRegister>({
      {"rax", &Raw::rax}, {"rbx", &Raw::rbx}, {"rcx", &Raw::rcx}, {"rdx", &Raw::rdx}, {"rsi", &Raw::rsi},
      {"rdi", &Raw::rdi}, {"rbp", &Raw::rbp}, {"rsp", &Raw::rsp}, {"r8", &Raw::r8}, {"r9", &Raw::r9},
      {"r10", &Raw::r10}, {"r11", &Raw::r11}, {"r12", &Raw::r12}, {"r13", &Raw::r13}, {"r14", &Raw::r14},
      {"r15", &Raw::r15}, {"rip", &Raw::rip}});
  // clang-format on
  return registers;
}

std::vector<NamedRegister> displayed_registers() {
  std::vector<NamedRegister> shown(general_registers().begin(), general_registers().end());
  shown.push_back({"fs", &Raw::fs_base});
  return shown;
}

std::vector<NamedRegister> differing_registers(const process::Registers& one, const process::Registers& other,
                                               bool in_call) {
  std::vector<NamedRegister> differing;
  const auto compare = [&](const NamedRegister& named) {
    if (named.in(one) != named.in(other)) differing.push_back(named);
  };
  for (const NamedRegister& named : general_registers()) {
    // The syscall instruction has put the flags in r11.
    if (!in_call || named.member != &Raw::r11) compare(named);
  }
  compare({"fs_base", &Raw::fs_base});
  if (in_call) compare({"call number", &Raw::orig_rax});
  return differing;
}

void copy_registers(const process::Registers& from, process::Registers& to) {
  for (const NamedRegister& named : general_registers()) to.raw.*named.member = from.raw.*named.member;
  to.raw.eflags = from.raw.eflags;
  to.raw.fs_base = from.raw.fs_base;
  to.raw.gs = from.raw.gs;
  to.raw.gs_base = from.raw.gs_base;
  to.raw.orig_rax = -1;
}

uint64_t thread_pointer(const process::Registers& registers) { return registers.raw.fs_base; }

void set_segment_base(process::Registers& registers, uint64_t operation, uint64_t base) {
  user_regs_struct& raw = registers.raw;
  const bool is_gs = static_cast<uint32_t>(operation) == ARCH_SET_GS;
  (is_gs ? raw.gs_base : raw.fs_base) = base;
  (is_gs ? raw.gs : raw.fs) = 0;
}

void set_syscall_number(process::Registers& registers, long number) { registers.raw.orig_rax = number; }

void hide_saved_flags(process::Registers& registers) {
  constexpr uint64_t usual_flags = 0x246;
  registers.raw.r11 = usual_flags;
}

Bytes encode_registers(const process::Registers& registers) {
  return {reinterpret_cast<const uint8_t*>(&registers.raw), sizeof registers.raw};
}

std::optional<process::Registers> decode_registers(Bytes bytes) {
  process::Registers registers;
  if (bytes.size() != sizeof registers.raw) return std::nullopt;
  std::memcpy(&registers.raw, bytes.data(), bytes.size());
  return registers;
}

}  // namespace tally::replay
