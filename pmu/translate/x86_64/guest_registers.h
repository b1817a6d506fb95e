// What the supervisor does to a stopped thread's registers, and what it knows of the kernel's conventions for them.
// `area` is this process's view of the thread area.
#pragma once

#include <linux/audit.h>

#include <csignal>

#include "core/process/seccomp.h"
#include "core/process/task.h"
#include "pmu/tracing/interceptor.h"
#include "pmu/tracing/region_markers.h"
#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

// The register through which translated code finds its thread area: gs. In a cache it is Tally's, and the program's
// value is kept in the area. Outside, the program has it back, so that the kernel and the controllers see that value.
class AreaRegister {
 public:
  void take(process::Registers& registers, uint8_t* area, Address area_address);
  void give_back(process::Registers& registers, const uint8_t* area);

 private:
  uint64_t selector_ = 0;
  // ptrace cannot set a base in the kernel's half of the addresses, though wrgsbase can. Such a base waits here, and
  // the thread has the highest one that ptrace allows.
  std::optional<uint64_t> high_base_;
  bool taken_ = false;
};

// At the stop that Routines::trap or runtime.S makes: undoes that system call.
void restore_after_trap(process::Registers& registers, const uint8_t* area);
// At the entry to one of the program's own calls: puts back its number. Returns whether the template had replaced it.
bool restore_syscall_number(process::Task& task, const uint8_t* area);
// For a thread that is put back after its system call instruction, to have the kernel restart the call.
void prepare_restart(const process::Registers& registers, uint8_t* area);
// At a call's entry: the kernel will not make it.
void cancel_syscall(process::Registers& registers);
// For a new thread, whose registers are a copy of those that its parent had in the cache.
void copy_return_state(const process::Registers& parent, process::Registers& child);
// Registers as they would be at the entry to that call.
process::Registers registers_for(const Syscall& call);
// To run the routine of runtime.S that maps a file, whatever state the thread is in.
process::Registers registers_to_map_file(process::Registers registers, AddressRange range, int protection, int flags);
// Likewise for the routine that makes the system calls in a list.
process::Registers registers_to_make_calls(process::Registers registers, AddressRange list);

// For a thread whose indirect branch has missed, and that goes on at the target's check or, for a return, its entry.
void prepare_arrival(process::Registers& registers, BranchKind branch, Address target);
// For one that goes on natively at the target instead.
void prepare_native_arrival(process::Registers& registers, BranchKind branch, bool paired);
bool is_canonical(Address address);

bool is_jump_taken(Bytes code, const process::Registers& registers);
inline std::optional<RegionMarker> region_marker_in(Bytes code) { return x86_region_marker(code); }
inline constexpr std::string_view request_preamble = x86_request_preamble;

// Whether the program has asked the CPU to trap after each instruction.
bool steps_itself(const process::Registers& registers);
// A program can make unaligned accesses fault, and Tally's own code has some.
bool is_alignment_fault(const siginfo_t& info, const process::Registers& registers);
void set_alignment_check(process::Registers& registers, bool on);

// At a signal handler's first instruction: where the thread was.
Address interrupted_pc(process::Task& task);

// How seccomp names the kind of system call that translated code makes.
inline constexpr uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;
// The calls that concern the registers above, and so must stop.
std::vector<process::SeccompRule> register_syscalls();
// Whether the call turns on a shadow stack, which would reject the returns that translated code makes.
bool enables_shadow_stack(const Syscall& call);
// Before an int $0x80 that changes the memory map: the 64-bit call that does the same.
std::optional<Syscall> mapping_call_for_legacy(const process::Registers& registers);

// The legacy vsyscall page cannot be read, and the kernel emulates calls into it. This is code that does the same.
inline constexpr AddressRange vsyscall_page{{0xffff'ffff'ff60'0000}, {0xffff'ffff'ff60'1000}};
std::vector<uint8_t> vsyscall_code();

}  // namespace tally::pmu::translate
