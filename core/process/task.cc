#include "core/process/task.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "core/error.h"
#include "core/process/proc_file.h"

namespace tally::process {

bool Task::request(int operation, uint64_t address, const void* data) const {
  if (dead_) return false;
  if (::ptrace(static_cast<__ptrace_request>(operation), raw(tid_), address, data) >= 0) return true;
  killed_ |= errno == ESRCH && stopped_;
  // At its last stop it answers again, and may refuse registers that could not be read on its way there.
  if (errno != ESRCH && !killed_) check_os(-1, "control thread {} (ptrace request {:#x})", tid_, operation);
  return false;
}

const std::string& Task::name() {
  if (dead_) return name_;
  if (const auto text = read_proc_file(tid_, "comm"); text && !text->empty()) {
    name_ = text->substr(0, text->size() - 1);
  }
  return name_;
}

bool Task::fetch_registers() {
  if (cached_ != Cached::no) return true;
  iovec place{&registers_.raw, sizeof registers_.raw};
  if (!request(PTRACE_GETREGSET, NT_PRSTATUS, &place)) return false;
  if (place.iov_len != sizeof registers_.raw) {
    throw Error(fmt::format("{} is a 32-bit program", name()), "Tally traces 64-bit programs only");
  }
  cached_ = Cached::clean;
  return true;
}

const Registers& Task::registers() {
  fetch_registers();
  return registers_;
}

Registers& Task::change_registers() {
  registers();
  cached_ = Cached::dirty;
  return registers_;
}

void Task::flush_registers() {
  const iovec place{&registers_.raw, sizeof registers_.raw};
  if (cached_ == Cached::dirty) request(PTRACE_SETREGSET, NT_PRSTATUS, &place);
  cached_ = Cached::no;
}

bool Task::fetch_signal_info() {
  constexpr int last_stop = SIGTRAP | PTRACE_EVENT_EXIT << 8;
  return request(PTRACE_GETSIGINFO, 0, &signal_info_) && signal_info_.si_code != last_stop;
}

void Task::set_signal_info(const siginfo_t& info) const { request(PTRACE_SETSIGINFO, 0, &info); }

uint64_t Task::blocked_signals() const {
  uint64_t mask = 0;
  request(PTRACE_GETSIGMASK, sizeof mask, &mask);
  return mask;
}

void Task::set_blocked_signals(uint64_t mask) const { request(PTRACE_SETSIGMASK, sizeof mask, &mask); }

bool Task::resume(Resume how, int signal) {
  flush_registers();
  stopped_ = false;
  int operation = PTRACE_CONT;
  if (how == Resume::to_syscall) operation = PTRACE_SYSCALL;
  if (how == Resume::step) operation = PTRACE_SINGLESTEP;
  // A task that job control has stopped stays so. It reports Stop::interrupted when it is continued.
  if (std::exchange(group_stop_, 0) != 0 && !overrides_group_stop_) operation = PTRACE_LISTEN;
  return request(operation, 0, reinterpret_cast<void*>(static_cast<intptr_t>(signal)));
}

void Task::interrupt() const {
  interrupt_wanted_ = true;
  request(PTRACE_INTERRUPT, 0, nullptr);
}

}  // namespace tally::process
