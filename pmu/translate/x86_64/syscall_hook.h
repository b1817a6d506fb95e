// With CodegenOptions::hooks_syscalls, each system call first goes to a handler that the controller has put into the
// process, which can finish it with no stop. Its code is Tally's: it is not counted, and has a stack of its own.
//
// The handler is called as `int handler(Call* call, State* state, int64_t (*kernel)(const Call*))`, where a Call is the
// number and the six arguments. It returns one of layout.h's verdicts, and puts a result in place of the number. It
// must not use a vector register. The calls that it makes through `kernel` pass Tally's seccomp filter.
//
// A thread is never taken out of the handler. If a signal or an interrupt finds it there, `kernel` fails from then on
// as if interrupted, and the thread runs on to a stop just after the handler, from where it goes back to its call.
#pragma once

#include "core/process/task.h"
#include "pmu/translate/x86_64/branch_templates.h"

namespace tally::pmu::translate {

// In place of emit_system_call(), with the same sizes.
void emit_hooked_system_call(Assembler& out, const Instruction& call);

// The hook's words in one thread's area. The thread must be stopped.
class SyscallHook {
 public:
  explicit SyscallHook(uint8_t* area) : area_(area) {}

  // Where the handler's code and constants go. It starts at its first byte.
  static constexpr AddressRange handler_range{{TALLY_HOOK_HANDLER}, {TALLY_HOOK_HANDLER_END}};
  // The part of the thread area that is the handler's own.
  static constexpr uint64_t memory_offset = TALLY_HOOK_MEMORY;
  static constexpr uint64_t memory_size = TALLY_HOOK_MEMORY_END - TALLY_HOOK_MEMORY;

  // From now on calls go to the handler, whose stack ends at `state`.
  void open(Address state) const;
  // Returns how many it has finished.
  uint64_t close() const;

  // If the thread is in the handler, makes it stop afterwards and returns true.
  bool stop_after_handler(process::Task& task) const;
  // If it is at that stop, puts it back into the template, to be stepped on, and returns true.
  bool pass_stop(process::Task& task) const;
  // If the handler has faulted, makes it return as if it had begun the call, and returns true.
  bool abandon_handler(process::Task& task) const;
  // Whether the handler has done part of a call, which therefore must reach its entry before anything else happens.
  bool has_begun_call() const { return word(TALLY_HOOK_VERDICT) == TALLY_HOOK_BEGUN; }
  // For a thread that has been killed at `pc`: the place in the template that is as good as that, for its counts.
  Address outside(Address pc, const process::Registers& registers) const;

 private:
  uint64_t& word(uint32_t offset) const { return *reinterpret_cast<uint64_t*>(area_ + offset); }

  uint8_t* area_;
};

}  // namespace tally::pmu::translate
