#include <asm/ldt.h>
#include <asm/prctl.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cstring>

#include "core/process/syscall_result.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/virtual/ptrace/tracee_state.h"

namespace tally::pmu::vpmu {
namespace {

constexpr uint64_t resume_flag = 1 << 16;

int64_t real_request(const Tracee& tracee, long number, uint64_t address, void* data) {
  const long result = ::ptrace(static_cast<__ptrace_request>(number), raw(tracee.thread->task().tid()), address, data);
  return result < 0 ? -errno : result;
}

std::span<uint8_t> bytes_of(user_regs_struct& registers) {
  return {reinterpret_cast<uint8_t*>(&registers), sizeof registers};
}

// They go through the kernel at once, which refuses bad values and leaves out the flags that a tracer may not set.
int64_t set_general_registers(Tracee& tracee, user_regs_struct wanted) {
  user_regs_struct& ours = tracee.thread->task().change_registers().raw;
  if (const int64_t error = real_request(tracee, PTRACE_SETREGS, 0, &wanted); error != 0) return error;
  return real_request(tracee, PTRACE_GETREGS, 0, &ours);
}

int64_t move_general_registers(Tracee& tracee, const process::Memory& memory, Address place, size_t size, bool sets) {
  user_regs_struct registers = tracee.thread->task().registers().raw;
  if (!sets) return memory.write(place, bytes_of(registers).first(size)) ? 0 : -EFAULT;
  if (memory.read(place, bytes_of(registers).first(size)) != size) return -EFAULT;
  return set_general_registers(tracee, registers);
}

int64_t move_register_set(Tracee& tracee, const PtraceRequest& request) {
  constexpr size_t largest_set = 1 << 20;
  const bool sets = request.number == PTRACE_SETREGSET;
  const process::Memory& memory = request.tracer.task().memory();
  std::optional<iovec> theirs = memory.read_value<iovec>({request.data});
  if (!theirs) return -EFAULT;
  const Address place{reinterpret_cast<uint64_t>(theirs->iov_base)};
  if (request.address == NT_PRSTATUS) {
    if (theirs->iov_len % sizeof(uint64_t) != 0) return -EINVAL;
    theirs->iov_len = std::min(theirs->iov_len, sizeof(user_regs_struct));
    const int64_t error = move_general_registers(tracee, memory, place, theirs->iov_len, sets);
    return error != 0 ? error : request.give(*theirs);
  }
  std::vector<uint8_t> bytes(std::min(theirs->iov_len, largest_set));
  if (sets && memory.read(place, bytes) != bytes.size()) return -EFAULT;
  iovec ours{bytes.data(), bytes.size()};
  if (const int64_t error = real_request(tracee, request.number, request.address, &ours); error != 0) return error;
  theirs->iov_len = ours.iov_len;
  return sets || memory.write(place, Bytes(bytes).first(ours.iov_len)) ? request.give(*theirs) : -EFAULT;
}

int64_t move_user_word(Tracee& tracee, uint64_t offset, const PtraceRequest& request, bool sets) {
  if (offset % sizeof(uint64_t) != 0 || offset >= sizeof(user)) return -EIO;
  if (offset < sizeof(user_regs_struct)) {
    user_regs_struct registers = tracee.thread->task().registers().raw;
    uint8_t* const word = bytes_of(registers).data() + offset;
    if (!sets) return request.give(translate::load<uint64_t>(word));
    std::memcpy(word, &request.data, sizeof request.data);
    return set_general_registers(tracee, registers);
  }
  const uint64_t number = (offset - offsetof(user, u_debugreg)) / sizeof(uint64_t);
  if (number >= DebugRegisters::count) return sets ? -EIO : request.give(uint64_t{0});
  if (!sets) return request.give(tracee.debug.read(number));
  return -tracee.debug.write(tracee.thread->task().tid(), number, request.data);
}

// This request has its two arguments the other way round.
int64_t move_segment_base(Tracee& tracee, const PtraceRequest& request) {
  const uint64_t option = request.data;
  if (option < ARCH_SET_GS || option > ARCH_GET_GS) return -EINVAL;
  const bool is_fs = option == ARCH_SET_FS || option == ARCH_GET_FS;
  return move_user_word(tracee, is_fs ? offsetof(user_regs_struct, fs_base) : offsetof(user_regs_struct, gs_base),
                        {request.tracer, request.number, 0, request.address}, option <= ARCH_SET_FS);
}

}  // namespace

int64_t forward_request(const Tracee& tracee, const PtraceRequest& request, size_t size, bool is_output) {
  const process::Memory& memory = request.tracer.task().memory();
  std::vector<uint8_t> bytes(size);
  if (memory.read({request.data}, bytes) != size) return -EFAULT;
  const int64_t result = real_request(tracee, request.number, request.address, bytes.data());
  return result < 0 || !is_output || memory.write({request.data}, bytes) ? result : -EFAULT;
}

std::optional<int64_t> serve_registers(Tracee& tracee, const PtraceRequest& request) {
  const long number = request.number;
  switch (number) {
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
      return move_general_registers(tracee, request.tracer.task().memory(), {request.data}, sizeof(user_regs_struct),
                                    number == PTRACE_SETREGS);
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
      return forward_request(tracee, request, sizeof(user_fpregs_struct), number == PTRACE_GETFPREGS);
    case PTRACE_GET_THREAD_AREA:
    case PTRACE_SET_THREAD_AREA:
      return forward_request(tracee, request, sizeof(user_desc), number == PTRACE_GET_THREAD_AREA);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET: return move_register_set(tracee, request);
    case PTRACE_PEEKUSER:
    case PTRACE_POKEUSER: return move_user_word(tracee, request.address, request, number == PTRACE_POKEUSER);
    case PTRACE_ARCH_PRCTL: return move_segment_base(tracee, request);
    default: return std::nullopt;
  }
}

std::optional<Tracee::Step> plan_step(GuestThread& thread) {
  using translate::Op;
  const process::Registers& registers = thread.task().registers();
  if (registers.syscall_number() >= 0 && process::awaits_restart(registers.result())) return std::nullopt;
  std::array<uint8_t, translate::longest_instruction> room{};
  const Bytes code = Bytes(room).first(thread.task().memory().read(registers.pc(), room));
  const translate::CodegenOptions& codegen = thread.space().codegen();
  const translate::Decoded instruction = code.empty() ? translate::Decoded{} : codegen.decode(code);
  const Op op = instruction.op;
  const bool is_ours = op == Op::varying && codegen.traps_cpuid && translate::is_cpuid(instruction, code);
  if (is_ours || op == Op::system_call || op == Op::far_transfer) return std::nullopt;
  const bool is_taken = translate::is_conditional(op) && translate::is_jump_taken(code, registers);
  const MemoryUse memory = codegen.counts_memory && op != Op::undecodable ? memory_use(code) : MemoryUse{};
  return Tracee::Step{registers.pc(), counts_of(translate::flow_of(op), is_taken, memory), translate::is_branch(op)};
}

void set_syscall_number(process::Registers& registers, long number) { registers.raw.orig_rax = number; }
bool passes_breakpoint(const process::Registers& registers) { return (registers.raw.eflags & resume_flag) != 0; }
void set_passes_breakpoint(process::Registers& registers) { registers.raw.eflags |= resume_flag; }

}  // namespace tally::pmu::vpmu
