#include "core/process/remote_syscalls.h"

#include <algorithm>
#include <exception>

#include "core/error.h"
#include "core/process/maps.h"

namespace tally::process {
namespace {

Address find_syscall_instruction(Task& task) {
  constexpr uint64_t most_bytes = 1 << 20;
  const Bytes wanted = syscall_instruction();
  std::vector<MapEntry> maps = read_maps(task.tid());
  // The vDSO is small, and makes system calls.
  std::ranges::stable_partition(maps, [](const MapEntry& entry) { return entry.path == "[vdso]"; });
  for (const MapEntry& entry : maps) {
    if (!entry.executable || entry.writable) continue;
    std::vector<uint8_t> code(std::min(entry.range.size(), most_bytes));
    code.resize(task.memory().read(entry.range.begin, code));
    for (size_t at = 0; at + wanted.size() <= code.size(); at += wanted.size()) {
      if (std::ranges::equal(wanted, Bytes(code).subspan(at, wanted.size()))) return entry.range.begin + at;
    }
  }
  if (maps.empty()) return {};
  throw Error(fmt::format("process {} has no system call instruction to borrow", task.pid()));
}

// Resumes `task` up to its next Stop::syscall or Stop::seccomp. False if it died.
bool run_to(Tracer& tracer, Task& task, Stop::Kind wanted) {
  // SIGSTOP cannot be blocked, and would be lost on a task that runs on regardless. So it is sent again.
  std::optional<int> stop_code;
  for (int signal = 0;;) {
    task.resume(wanted == Stop::syscall ? Resume::to_syscall : Resume::run, signal);
    const auto stop = tracer.wait_for(task);
    if (!stop) return false;
    if (stop->kind == wanted) {
      if (stop_code)
        stop_code == SI_USER ? ::kill(raw(task.pid()), SIGSTOP) : ::tgkill(raw(task.pid()), raw(task.tid()), SIGSTOP);
      return true;
    }
    if (stop->kind == Stop::exiting) {
      tracer.put_back(*stop);
      return false;
    }
    signal = stop->kind == Stop::signal ? stop->number : 0;
    if (signal == SIGSTOP && task.overrides_group_stop()) {
      stop_code = task.signal_info().si_code;
      signal = 0;
    }
  }
}

}  // namespace

RemoteSyscalls::RemoteSyscalls(Tracer& tracer, Task& task, Address instruction)
    : tracer_(tracer),
      task_(task),
      instruction_(instruction ? instruction : find_syscall_instruction(task)),
      saved_registers_(task.registers()),
      saved_mask_(task.blocked_signals()) {
  task_.set_blocked_signals(~uint64_t{0});
}

RemoteSyscalls::~RemoteSyscalls() noexcept(false) {
  if (!alive_) return;
  try {
    task_.change_registers() = saved_registers_;
    task_.set_blocked_signals(saved_mask_);
  } catch (const Error&) {
    if (std::uncaught_exceptions() == 0) throw;
  }
}

int64_t RemoteSyscalls::call(long number, std::initializer_list<uint64_t> arguments) {
  if (!alive_) return -ESRCH;
  Registers& registers = task_.change_registers();
  registers = saved_registers_;
  registers.set_pc(instruction_);
  registers.prepare_syscall(number, {arguments.begin(), arguments.size()});
  alive_ = run_to(tracer_, task_, Stop::syscall) && finish_syscall(tracer_, task_);
  return alive_ ? static_cast<int64_t>(task_.registers().result()) : -ESRCH;
}

int64_t RemoteSyscalls::run(const Registers& start) {
  if (!alive_) return -ESRCH;
  task_.change_registers() = start;
  alive_ = run_to(tracer_, task_, Stop::seccomp);
  if (!alive_) return -ESRCH;
  const auto result = static_cast<int64_t>(task_.registers().syscall_argument(0));
  task_.change_registers().prepare_syscall(-1, {});
  alive_ = finish_syscall(tracer_, task_);
  return alive_ ? result : -ESRCH;
}

bool finish_syscall(Tracer& tracer, Task& task) { return run_to(tracer, task, Stop::syscall); }

}  // namespace tally::process
