#include "pmu/translate/x86_64/guest_registers.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "pmu/translate/x86_64/assembler.h"

namespace tally::pmu::translate {
namespace {

constexpr uint64_t trap_flag = 1 << 8;
constexpr uint64_t alignment_check_flag = 1 << 18;
constexpr uint64_t end_of_user_addresses = 0x7fff'ffff'f000;

uint64_t word_in(const uint8_t* area, uint32_t offset) { return load<uint64_t>(area + offset); }
void set_word_in(uint8_t* area, uint32_t offset, uint64_t value) { std::memcpy(area + offset, &value, sizeof value); }

}  // namespace

void AreaRegister::take(process::Registers& registers, uint8_t* area, Address area_address) {
  if (std::exchange(taken_, true)) return;
  user_regs_struct& raw = registers.raw;
  set_word_in(area, TALLY_PROGRAM_GS_BASE,
              high_base_ && raw.gs_base == end_of_user_addresses - 1 ? *high_base_ : raw.gs_base);
  selector_ = std::exchange(raw.gs, 0);
  raw.gs_base = area_address.value;
}

void AreaRegister::give_back(process::Registers& registers, const uint8_t* area) {
  if (!std::exchange(taken_, false)) return;
  const uint64_t base = word_in(area, TALLY_PROGRAM_GS_BASE);
  high_base_ = base >= end_of_user_addresses ? std::optional(base) : std::nullopt;
  registers.raw.gs = selector_;
  registers.raw.gs_base = std::min(base, end_of_user_addresses - 1);
}

void restore_after_trap(process::Registers& registers, const uint8_t* area) {
  registers.raw.orig_rax = -1;
  registers.raw.rax = word_in(area, TALLY_SPILL_RAX);
  registers.raw.rcx = word_in(area, TALLY_SPILL_RCX);
  registers.raw.r11 = word_in(area, TALLY_SPILL_R11);
}

bool restore_syscall_number(process::Task& task, const uint8_t* area) {
  if (task.registers().syscall_number() != TALLY_TRAP_SYSCALL) return false;
  task.change_registers().raw.orig_rax = word_in(area, TALLY_SPILL_RAX);
  return true;
}

void prepare_restart(const process::Registers& registers, uint8_t* area) {
  set_word_in(area, TALLY_SPILL_RCX, registers.raw.rcx);
}

void cancel_syscall(process::Registers& registers) { registers.raw.orig_rax = -1; }

void copy_return_state(const process::Registers& parent, process::Registers& child) {
  child.raw.rip = parent.raw.rip;
  child.raw.rcx = parent.raw.rcx;
  // The models keep these during a 32-bit call.
  child.raw.r9 = parent.raw.r9;
  child.raw.r10 = parent.raw.r10;
  child.raw.r11 = parent.raw.r11;
  child.raw.gs = parent.raw.gs;
  child.raw.gs_base = parent.raw.gs_base;
}

process::Registers registers_for(const Syscall& call) {
  process::Registers registers;
  registers.prepare_syscall(call.number, call.arguments);
  registers.raw.orig_rax = call.number;
  return registers;
}

process::Registers registers_to_map_file(process::Registers registers, AddressRange range, int protection, int flags) {
  registers.set_pc(runtime_address(tally_runtime_map_file));
  registers.prepare_syscall(SYS_openat, std::array<uint64_t, 6>{0, 0, O_RDWR | O_CLOEXEC});
  user_regs_struct& raw = registers.raw;
  raw.r12 = range.begin.value;
  raw.r13 = range.size();
  raw.r14 = protection;
  raw.r15 = flags;
  raw.eflags &= ~trap_flag;
  return registers;
}

process::Registers registers_to_make_calls(process::Registers registers, AddressRange list) {
  registers.set_pc(runtime_address(tally_runtime_make_calls));
  cancel_syscall(registers);
  registers.raw.r12 = list.begin.value;
  registers.raw.r13 = list.end.value;
  registers.raw.eflags &= ~trap_flag;
  return registers;
}

void prepare_arrival(process::Registers& registers, BranchKind branch, Address target) {
  if (branch == BranchKind::function_return) {
    registers.raw.rsp += sizeof(Address);
  } else {
    registers.raw.rcx = target.value;
  }
}

void prepare_native_arrival(process::Registers& registers, BranchKind branch, bool paired) {
  if (branch == BranchKind::function_return || (branch == BranchKind::call && paired)) {
    registers.raw.rsp += sizeof(Address);
  }
}

bool is_canonical(Address address) {
  constexpr int unused_bits = 16;
  return static_cast<int64_t>(address.value << unused_bits) >> unused_bits == static_cast<int64_t>(address.value);
}

bool is_jump_taken(Bytes code, const process::Registers& registers) {
  return jump_taken(code, registers.raw.eflags, registers.raw.rcx);
}

// The kernel hides the flag from ptrace while it is the tracer that has set it.
bool steps_itself(const process::Registers& registers) { return (registers.raw.eflags & trap_flag) != 0; }

bool is_alignment_fault(const siginfo_t& info, const process::Registers& registers) {
  return info.si_signo == SIGBUS && info.si_code == BUS_ADRALN && (registers.raw.eflags & alignment_check_flag) != 0;
}

void set_alignment_check(process::Registers& registers, bool on) {
  registers.raw.eflags = (registers.raw.eflags & ~alignment_check_flag) | (on ? alignment_check_flag : 0);
}

Address interrupted_pc(process::Task& task) {
  const Address saved = Address{task.registers().function_argument(2)} + offsetof(ucontext_t, uc_mcontext.gregs);
  return task.memory().read_value<Address>(saved + REG_RIP * sizeof(greg_t)).value_or(Address{});
}

// These bits leave out ARCH_SET_FS, which every program asks for as it starts.
std::vector<process::SeccompRule> register_syscalls() {
  return {{SYS_arch_prctl, 0, (ARCH_SET_GS | ARCH_GET_GS) & ~ARCH_SET_FS}};
}

bool enables_shadow_stack(const Syscall& call) {
  constexpr uint64_t arch_shstk_enable = 0x5001;
  return call.number == SYS_arch_prctl && call.arguments[0] == arch_shstk_enable;
}

std::optional<Syscall> mapping_call_for_legacy(const process::Registers& registers) {
  // The numbers of the i386 table.
  enum : uint32_t { munmap = 91, mprotect = 125, mremap = 163, mmap2 = 192, madvise = 219, pkey_mprotect = 380 };
  const user_regs_struct& raw = registers.raw;
  Syscall call{0, {raw.rbx, raw.rcx, raw.rdx, raw.rsi, raw.rdi, raw.rbp}};
  for (uint64_t& argument : call.arguments) argument &= UINT32_MAX;
  switch (static_cast<uint32_t>(raw.rax)) {
    case munmap: call.number = SYS_munmap; return call;
    case mprotect: call.number = SYS_mprotect; return call;
    case pkey_mprotect: call.number = SYS_pkey_mprotect; return call;
    case madvise: call.number = SYS_madvise; return call;
    // Where the kernel chooses an address, only the legacy call gets one that fits in 32 bits.
    case mremap:
      call.number = SYS_mremap;
      return call.arguments[3] != MREMAP_MAYMOVE ? std::optional(call) : std::nullopt;
    case mmap2:
      call.number = SYS_mmap;
      call.arguments[5] *= 4096;
      return (call.arguments[3] & MAP_FIXED) != 0 ? std::optional(call) : std::nullopt;
    default: return std::nullopt;
  }
}

// Each of its three functions is: mov $N, %eax; syscall; ret. The rest is hlt, which raises SIGSEGV as the kernel
// would.
std::vector<uint8_t> vsyscall_code() {
  constexpr uint8_t hlt = 0xf4;
  constexpr uint32_t spacing = 1024;
  std::vector<uint8_t> page(vsyscall_page.size(), hlt);
  for (uint32_t offset = 0; const uint32_t number : {SYS_gettimeofday, SYS_time, SYS_getcpu}) {
    Assembler out(page.data(), vsyscall_page, std::exchange(offset, offset + spacing));
    out.move_constant_32(Reg::rax, number);
    out.syscall();
    out.ret();
  }
  return page;
}

}  // namespace tally::pmu::translate
