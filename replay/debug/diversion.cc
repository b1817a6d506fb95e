#include "replay/debug/diversion.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "core/clock.h"
#include "replay/guest/signals.h"
#include "replay/syscalls/call_memory.h"
#include "replay/x86_64/gdb_target.h"
#include "replay/x86_64/varying.h"

namespace tally::replay {
namespace {

constexpr uint64_t interrupt_period = 100 * one_millisecond;

bool is_standard_output(const Call& call) {
  return call.integer(0) == STDOUT_FILENO || call.integer(0) == STDERR_FILENO;
}

// What a call that would never return does, in words.
std::string_view why_it_stops(const Call& call) {
  if (call.does(Action::exits)) return "exit";
  const int operation = call.integer(1) & FUTEX_CMD_MASK;
  const bool waits = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI;
  return call.number == SYS_futex && waits ? "wait for another thread, and only this one can run" : "";
}

// The C library writes each line at once to what it takes for a terminal.
int64_t describe_as_terminal(const process::Memory& memory, Address status_at) {
  constexpr unsigned pseudo_terminals = 136;
  struct stat status{};
  status.st_mode = S_IFCHR | S_IWUSR;
  status.st_rdev = makedev(pseudo_terminals, 0);
  return memory.write_value(status_at, status) ? 0 : -EFAULT;
}

}  // namespace

Diversion::Diversion(Replayer& replayer, Console console, bool can_map_memory)
    : replayer_(replayer), console_(std::move(console)), can_map_memory_(can_map_memory) {
  for (const auto& [number, replayed] : replayer.state().threads) {
    const process::Registers registers = replayed.thread->registers();
    origins_[number] = {registers.pc(), registers.sp()};
  }
}

bool Diversion::write_memory(ReplayThread& replayed, Address address, Bytes bytes) {
  // A call's frame lies past the red zone. Its strings go to memory from an earlier call, of malloc.
  constexpr uint64_t red_zone = 128;
  constexpr uint64_t largest_frame = 1 << 20;
  const auto is_in_frame = [&](const auto& origin) {
    return origin.second.sp - address - red_zone - 1 < largest_frame;
  };
  has_assignment_ |= !has_run_ && std::ranges::none_of(origins_, is_in_frame);
  if (!replayed.task().memory().write(address, bytes)) return false;
  replayed.thread->supervisor().code_written(*replayed.thread, {address, address + bytes.size()});
  return true;
}

bool Diversion::write_registers(ReplayThread& replayed, size_t first, std::string_view bytes) {
  if (!store_registers(replayed.task(), first, bytes)) return false;
  const process::Registers& registers = replayed.task().registers();
  std::erase(redirected_, replayed.number);
  if (origins_.at(replayed.number) != Origin{registers.pc(), registers.sp()}) redirected_.push_back(replayed.number);
  return true;
}

std::optional<uint32_t> Diversion::redirected_thread() const {
  return redirected_.empty() ? std::nullopt : std::optional(redirected_.back());
}

DebugStop Diversion::run(ReplayThread& replayed, bool steps, Traps traps) {
  has_run_ = true;
  traps.watches.clear();
  ThreadControl& control = replayer_.control();
  control.set_deadlines(replayed, steps ? std::optional(replayed.instructions + 1) : std::nullopt, std::nullopt);
  wakeups_.arm(interrupt_period, interrupt_period);
  std::optional<DebugStop> stop;
  for (uint64_t next_look = monotonic_now() + interrupt_period; !stop;) {
    replayer_.set_traps(replayed, traps);
    const ThreadEvent event = control.resume(replayed);
    stop = on_stop(replayed, event, traps);
    if (stop || event.kind == ThreadEvent::syscall_entry || monotonic_now() < next_look) continue;
    next_look = monotonic_now() + interrupt_period;
    if (traps.is_interrupted()) stop = {DebugStop::signal, replayed.number, SIGINT};
  }
  wakeups_.arm(0, 0);
  control.read_clocks(replayed);
  return *stop;
}

std::optional<DebugStop> Diversion::on_stop(ReplayThread& replayed, const ThreadEvent& stop, const Traps& traps) {
  if (stop.kind == ThreadEvent::deadline) return DebugStop{DebugStop::step, replayed.number};
  if (stop.kind == ThreadEvent::syscall_entry) return on_call(replayed);
  if (stop.kind == ThreadEvent::varying) {
    perform_varying(stop.instruction, cpu_, real_value(identify_varying(stop.instruction)),
                    replayed.task().change_registers());
  }
  // A function that gdb has called returns to a breakpoint on the stack, where it faults.
  const bool faults = stop.kind == ThreadEvent::signal && is_fault(stop.info);
  const bool cannot_fetch =
      faults && address_of(stop.info.si_addr) == replayed.task().registers().pc() && stop.info.si_signo == SIGSEGV;
  if ((stop.kind == ThreadEvent::probe || cannot_fetch) && traps.breaks(replayed))
    return DebugStop{DebugStop::breakpoint, replayed.number};
  if (!faults) return std::nullopt;
  return DebugStop{DebugStop::signal, replayed.number, stop.info.si_signo,
                   std::string(reinterpret_cast<const char*>(&stop.info), sizeof stop.info)};
}

std::optional<DebugStop> Diversion::on_call(ReplayThread& replayed) {
  Supervisor& supervisor = replayed.thread->supervisor();
  const Call call = Call::of(replayed.task().registers());
  if (const std::string_view reason = why_it_stops(call); !reason.empty()) {
    console_(fmt::format("The changed program would {}.\nGo back, or to a tick or an event, to return to the replay.\n",
                         reason));
    supervisor.undo_syscall(*replayed.thread);
    return DebugStop{DebugStop::signal, replayed.number, SIGSTOP};
  }
  const std::optional<uint64_t> signal = call.does(Action::signals) ? call.find(Role::signal) : std::nullopt;
  if (signal > 0 && signal < NSIG && call.integer(0) == raw(replayed.pid)) {
    supervisor.skip_syscall(*replayed.thread, 0);
    return DebugStop{DebugStop::signal, replayed.number, static_cast<int>(*signal)};
  }
  if (const std::optional<int64_t> result = answer_call(replayed, call))
    supervisor.skip_syscall(*replayed.thread, *result);
  return std::nullopt;
}

// Nothing if the kernel may make the call.
std::optional<int64_t> Diversion::answer_call(ReplayThread& replayed, const Call& call) {
  constexpr uint64_t largest_output = 1 << 20;
  const process::Memory& memory = replayed.task().memory();
  if (call.does(Action::writes) && is_standard_output(call)) {
    const std::string text = transferred_bytes(call, memory, largest_output);
    console_(text);
    return text.size();
  }
  switch (call.number) {
    case SYS_mmap:
      return can_map_memory_ && (call[3] & MAP_ANONYMOUS) != 0 ? std::nullopt : std::optional<int64_t>(-ENOMEM);
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_clock_gettime:
    case SYS_gettimeofday:
    case SYS_time:
    case SYS_getrandom:
    case SYS_sched_yield: return std::nullopt;
    // The heap cannot grow, so malloc maps memory instead.
    case SYS_brk: return replayer_.state().spaces.at(replayed.space).heap_end.value;
    case SYS_getpid: return raw(replayed.pid);
    case SYS_gettid: return raw(replayed.tid);
    case SYS_futex:
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask: return 0;
    case SYS_fstat: return is_standard_output(call) ? describe_as_terminal(memory, call.pointer(1)) : -ENOSYS;
    case SYS_newfstatat: return is_standard_output(call) ? describe_as_terminal(memory, call.pointer(2)) : -ENOSYS;
    default: return -ENOSYS;
  }
}

}  // namespace tally::replay
