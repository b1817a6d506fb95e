// A signal is delivered only to a thread that is outside, so the kernel builds the frame that it would have natively.
// A thread that is caught in the middle of our own code is first stepped on to a boundary or, for a fault, rolled back.
#include <ucontext.h>

#include <algorithm>

#include "core/process/syscall_result.h"
#include "pmu/translate/supervisor/refusal.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {
namespace {

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }
// The kernel would kill the program if one of these were raised while we had it blocked.
constexpr uint64_t fault_signals = bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGILL) | bit_of(SIGFPE);
constexpr int64_t restart_unless_handled = -514;  // ERESTARTNOHAND

bool is_fault(const siginfo_t& info) { return info.si_code > 0 && (fault_signals & bit_of(info.si_signo)) != 0; }

bool ends_step(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && (info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT);
}

// At a handler's first instruction.
Address saved_register(process::Task& task, size_t index) {
  const Address saved = Address{task.registers().function_argument(2)} + offsetof(ucontext_t, uc_mcontext.gregs);
  return task.memory().read_value<Address>(saved + index * sizeof(greg_t)).value_or(Address{});
}

// A few calls, such as epoll_wait, fail when a tracer wakes them, though no handler runs.
void hide_wakeup(process::Task& task) {
  if (task.registers().syscall_number() >= 0 && task.registers().result() == static_cast<uint64_t>(-EINTR)) {
    task.change_registers().set_result(restart_unless_handled);
  }
}

}  // namespace

void Supervisor::on_signal(GuestThread& thread, int signal) {
  process::Task& task = thread.task_;
  thread.halt_ = Halt::signal;
  GuestThread::HeldSignal held{task.signal_info()};
  if (std::exchange(thread.trying_natively_, false) && ends_step(held.info)) {
    throw refuse_instruction(task, thread.entered_at_, Op::undecodable);
  }
  if (thread.mask_before_steps_ && ends_step(held.info)) return settle(thread);

  const auto sent = std::ranges::find(thread.sent_, signal, [](const auto& ours) { return ours.info.si_signo; });
  const bool is_ours = sent != thread.sent_.end() && held.info.si_code <= 0;
  if (is_ours) {
    held = *sent;
    thread.sent_.erase(sent);
  }
  if (!thread.inside_) return offer_signal(thread, held);

  const Address pc = task.registers().pc();
  Position position = position_of(thread, pc);
  if (!is_ours && held.info.si_code > 0 && !is_fault(held.info)) held.previous = instruction_before(position);
  if (!is_ours && is_fault(held.info)) {
    if (!is_boundary(position) && !roll_back(position, *thread.area_, task.change_registers())) {
      throw refuse(task, fmt::format("has unreadable code or an unwritable stack at {}",
                                     hex({reinterpret_cast<uint64_t>(held.info.si_addr)})));
    }
  }
  held.names_pc = !is_ours && held.info.si_code > 0 && reinterpret_cast<uint64_t>(held.info.si_addr) == pc.value;
  thread.held_.push_back(held);
  settle(thread);
}

void Supervisor::on_interrupt(GuestThread& thread) {
  if (const auto before = std::exchange(thread.at_delivery_, std::nullopt)) return after_delivery(thread, *before);
  if (thread.mask_before_steps_) return let_run(thread, process::Resume::step);
  if (!thread.inside_) {
    thread.task_.resume(thread.trying_natively_ ? process::Resume::step : process::Resume::to_syscall);
    return;
  }
  if (!thread.interrupt_asked_ && thread.undrained_.empty()) return let_run(thread, process::Resume::run);
  hide_wakeup(thread.task_);
  settle(thread);
}

// Takes one step towards a boundary or, once there, does what the thread was stopped for.
void Supervisor::settle(GuestThread& thread) {
  process::Task& task = thread.task_;
  const Position position = position_of(thread, task.registers().pc());
  // A handler may move the work to another thread, as Go's does, where it would meet the probe again.
  const bool can_wait = !thread.held_.empty() && !thread.held_.back().reported && !is_fault(thread.held_.back().info);
  if (!is_boundary(position) || (can_wait && owes_instruction(position))) {
    if (position.unit == nullptr && !thread.undrained_.empty()) thread.may_have_relinked_ = true;
    if (!thread.mask_before_steps_) {
      thread.mask_before_steps_ = task.blocked_signals();
      task.set_blocked_signals((~fault_signals | *thread.mask_before_steps_) & ~bit_of(SIGTRAP));
    }
    return let_run(thread, process::Resume::step);
  }
  leave(thread, position);
  if (thread.held_.empty()) {
    end_steps(thread);
    if (std::exchange(thread.interrupt_asked_, false)) return report(ThreadEvent::interrupted, thread);
    return enter(thread);
  }
  GuestThread::HeldSignal newest = thread.held_.back();
  thread.held_.pop_back();
  end_steps(thread);
  if (std::exchange(newest.names_pc, false)) newest.info.si_addr = reinterpret_cast<void*>(task.registers().pc().value);
  offer_signal(thread, newest);
}

// Signals that are still held go round again.
void Supervisor::end_steps(GuestThread& thread) {
  if (const auto mask = std::exchange(thread.mask_before_steps_, std::nullopt)) thread.task_.set_blocked_signals(*mask);
  for (const GuestThread::HeldSignal& signal : std::exchange(thread.held_, {})) post(thread, signal);
}

void Supervisor::post(GuestThread& thread, const GuestThread::HeldSignal& signal) {
  const int number = signal.info.si_signo;
  // The kernel keeps only one of each ordinary signal.
  if (number < SIGRTMIN) std::erase_if(thread.sent_, [&](const auto& other) { return other.info.si_signo == number; });
  thread.sent_.push_back(signal);
  ::tgkill(raw(thread.task_.pid()), raw(thread.task_.tid()), number);
}

void Supervisor::send(GuestThread& thread, const siginfo_t& info) { post(thread, {.info = info, .reported = true}); }

void Supervisor::offer_signal(GuestThread& thread, const GuestThread::HeldSignal& signal) {
  thread.previous_ = signal.previous;
  thread.task_.set_signal_info(signal.info);
  if (observer_.signal_arrived(thread, signal.info) == SignalFate::discard) return enter(thread);
  if (signal.reported) return deliver(thread, signal.info.si_signo);
  events_.push_back({.kind = ThreadEvent::signal, .thread = &thread, .info = signal.info});
}

void Supervisor::deliver(GuestThread& thread, int signal) {
  thread.at_delivery_ = thread.task_.registers();
  thread.task_.interrupt();
  thread.task_.resume(process::Resume::run, signal);
}

void Supervisor::after_delivery(GuestThread& thread, const process::Registers& before) {
  process::Task& task = thread.task_;
  if (task.registers().sp() == before.sp()) {
    hide_wakeup(task);
    return report(ThreadEvent::delivered, thread);
  }
  if (before.syscall_number() >= 0 && process::awaits_restart(before.result())) {
    // A restarted call counts once: when the handler has returned to it.
    const Address call = before.pc() - process::syscall_instruction().size();
    if (saved_register(task, REG_RIP) == call) take_back_instruction(thread, call);
  }
  enter_handler(thread);
  report(ThreadEvent::delivered, thread);
}

void Supervisor::enter_handler(GuestThread& thread) {
  thread.call_to_repeat_ = {};
  if (!thread.announced_.empty() || !thread.faulted_.empty()) {
    const std::pair moment{saved_register(thread.task_, REG_RIP), saved_register(thread.task_, REG_RSP)};
    const auto signal = static_cast<int>(thread.task_.registers().function_argument(0));
    thread.faulted_.erase(moment);
    if ((fault_signals & bit_of(signal)) != 0) thread.faulted_.insert(thread.announced_.extract(moment));
  }
  drain_log(thread);
  for (Instrument* instrument : instruments_) instrument->handler_entered(thread);
}

}  // namespace tally::pmu::translate
