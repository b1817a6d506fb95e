#pragma once

#include <initializer_list>

#include "core/process/tracer.h"

namespace tally::process {

// Makes system calls in a stopped task, and puts back its registers and signal mask on scope exit.
// The task must be at a signal, interrupt or system call exit stop; finish_syscall() takes it to the last of these.
// A signal whose stop this was can no longer be delivered with resume().
class RemoteSyscalls {
 public:
  // `instruction` is the address of a system call instruction. With none, one is looked for in the task's code.
  RemoteSyscalls(Tracer& tracer, Task& task, Address instruction = {});
  RemoteSyscalls(const RemoteSyscalls&) = delete;
  RemoteSyscalls& operator=(const RemoteSyscalls&) = delete;
  ~RemoteSyscalls() noexcept(false);

  // The kernel's result: minus the errno on failure, and -ESRCH if the task has died.
  int64_t call(long number, std::initializer_list<uint64_t> arguments);
  void use_instruction(Address instruction) { instruction_ = instruction; }
  // Runs code that makes several calls with no stop, and then one at which a seccomp filter stops it. That last call is
  // not made, and its first argument is the result.
  int64_t run(const Registers& start);

 private:
  Tracer& tracer_;
  Task& task_;
  Address instruction_;
  Registers saved_registers_;
  uint64_t saved_mask_;
  bool alive_ = true;
};

// Runs a task that is stopped inside a system call (Stop::exec, spawned, seccomp, or an entry) to the call's exit,
// while other tasks wait: use it only for calls that do not block. False if the task died.
bool finish_syscall(Tracer& tracer, Task& task);

}  // namespace tally::process
