#include "pmu/virtual/ptrace/ptrace_service.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/process/descriptors.h"
#include "core/process/status.h"
#include "core/process/syscall_result.h"
#include "core/signals.h"
#include "core/text.h"
#include "pmu/tracing/ptrace_emulator.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/virtual/ptrace/program_maps.h"

namespace tally::pmu::vpmu {
namespace {

constexpr std::array<long, 4> tracer_calls = {SYS_wait4, SYS_waitid, SYS_open, SYS_openat};

bool is_wait(long number) { return number == SYS_wait4 || number == SYS_waitid; }

int64_t check_options(uint64_t options) {
  if ((options & ~uint64_t{PTRACE_O_MASK}) != 0) return -EINVAL;
  return (options & PTRACE_O_SUSPEND_SECCOMP) != 0 ? -EPERM : 0;
}

int64_t give_call_info(const Tracee& tracee, const PtraceRequest& request) {
  const process::Registers& registers = tracee.thread->task().registers();
  const PtraceStop::Kind kind = tracee.stop->kind;
  __ptrace_syscall_info info{};
  info.arch = translate::seccomp_architecture;
  info.instruction_pointer = registers.pc().value;
  info.stack_pointer = registers.sp().value;
  size_t size = offsetof(__ptrace_syscall_info, entry);
  if (kind == PtraceStop::call_exit) {
    info.op = PTRACE_SYSCALL_INFO_EXIT;
    info.exit.rval = static_cast<int64_t>(registers.result());
    info.exit.is_error = process::is_failure(registers.result()) ? 1 : 0;
    size = offsetof(__ptrace_syscall_info, exit.is_error) + sizeof info.exit.is_error;
  } else if (kind == PtraceStop::call_entry || kind == PtraceStop::seccomp) {
    const bool is_entry = kind == PtraceStop::call_entry;
    info.op = is_entry ? PTRACE_SYSCALL_INFO_ENTRY : PTRACE_SYSCALL_INFO_SECCOMP;
    info.seccomp.nr = static_cast<int>(registers.syscall_number());
    std::ranges::copy(Syscall::of(registers).arguments, info.seccomp.args);
    info.seccomp.ret_data = static_cast<uint32_t>(tracee.message);
    size = offsetof(__ptrace_syscall_info, seccomp.ret_data) + (is_entry ? 0 : sizeof info.seccomp.ret_data);
  }
  const Bytes bytes(reinterpret_cast<const uint8_t*>(&info), std::min<uint64_t>(size, request.address));
  return request.tracer.task().memory().write({request.data}, bytes) ? static_cast<int64_t>(size) : -EFAULT;
}

int64_t give_pending_signals(const Tracee& tracee, const PtraceRequest& request) {
  constexpr int most = 1024;
  auto wanted = request.tracer.task().memory().read_value<__ptrace_peeksiginfo_args>({request.address});
  if (!wanted) return -EFAULT;
  if (wanted->nr < 0) return -EINVAL;
  wanted->nr = std::min(wanted->nr, most);
  return forward_request(tracee, {request.tracer, request.number, reinterpret_cast<uint64_t>(&*wanted), request.data},
                         wanted->nr * sizeof(siginfo_t), true);
}

int64_t move_signal_info(Tracee& tracee, const PtraceRequest& request) {
  if (tracee.stop->kind == PtraceStop::group && !tracee.is_seized) return -EINVAL;
  if (request.number == PTRACE_GETSIGINFO) return request.give(tracee.stop->info);
  const std::optional<siginfo_t> info = request.tracer.task().memory().read_value<siginfo_t>({request.data});
  if (info) tracee.stop->info = *info;
  return info ? 0 : -EFAULT;
}

}  // namespace

PtraceService& PtraceService::add_to(translate::Supervisor& supervisor) {
  auto owned = std::make_unique<PtraceService>(supervisor);
  PtraceService& service = *owned;
  supervisor.ptrace_emulator().stand_aside();
  supervisor.add(service);
  supervisor.add(std::move(owned));
  return service;
}

void PtraceService::carry_on(const translate::ThreadEvent& event) {
  Tracee* const tracee = event.thread != nullptr ? runner_.find(*event.thread) : nullptr;
  tracee != nullptr ? runner_.handle(*tracee, event) : supervisor_.carry_on(event);
}

// The kernel forces a fault on a thread that blocks its signal.
void PtraceService::finish_instruction(GuestThread& thread, const std::optional<siginfo_t>& fault) {
  process::Task& task = thread.task();
  if (fault) task.set_blocked_signals(task.blocked_signals() & ~signal_bit(fault->si_signo));
  if (Tracee* const tracee = runner_.find(thread)) return runner_.finish_instruction(*tracee, fault);
  if (fault) thread.raise(*fault);
  supervisor_.resume(thread);
}

void PtraceService::stopped(GuestThread& thread, const process::Stop& stop) {
  if (Tracee* const tracee = runner_.find(thread)) TraceeRunner::note_real_stop(*tracee, stop);
}

std::vector<process::SeccompRule> PtraceService::syscalls() const { return {{SYS_ptrace}}; }

bool PtraceService::wants_all(InterceptedThread& thread) const {
  if (!tracers_.contains(thread.task().pid())) return false;
  const Syscall call = Syscall::of(thread.task().registers());
  return is_wait(call.number) || map_opened_by(GuestThread::of(thread), call) != nullptr;
}

GuestThread* PtraceService::map_opened_by(GuestThread& caller, const Syscall& call) const {
  if (call.number != SYS_open && call.number != SYS_openat) return nullptr;
  constexpr size_t longest_path = 64;
  const std::string path =
      caller.task().memory().read_string({call.arguments[call.number == SYS_open ? 0 : 1]}, longest_path);
  if (!path.starts_with("/proc/") || !path.ends_with("/maps")) return nullptr;
  const std::vector<std::string_view> parts = split(path, '/');
  const std::optional<int64_t> id = parse_signed(parts[parts.size() - 2]);
  for (const auto& [number, tracee] : tracees_) {
    if (tracee.id == id && tracee.is_traced_by(caller.task().pid()) && tracee.thread != nullptr &&
        tracee.thread->has_space()) {
      return tracee.thread;
    }
  }
  return nullptr;
}

Verdict PtraceService::entered(InterceptedThread& intercepted, Syscall& call) {
  GuestThread& thread = GuestThread::of(intercepted);
  if (call.number == SYS_ptrace) return on_ptrace(thread, call);
  if (is_wait(call.number)) return waits_.entered(thread, call);
  if (GuestThread* const tracee = map_opened_by(thread, call)) {
    const Fd& file = shown_maps_[&thread] = program_maps(*tracee);
    const std::string path = process::descriptor_path(Tid{::getpid()}, file.get());
    call.arguments[call.number == SYS_open ? 0 : 1] =
        thread.area().stash(as_bytes({path.c_str(), path.size() + 1})).value;
  }
  return {};
}

int64_t PtraceService::exited(InterceptedThread& intercepted, const Syscall& call, int64_t result) {
  GuestThread& thread = GuestThread::of(intercepted);
  shown_maps_.erase(&thread);
  return is_wait(call.number) ? waits_.exited(thread, call, result) : result;
}

Verdict PtraceService::on_ptrace(GuestThread& caller, const Syscall& call) {
  const PtraceRequest request{caller, static_cast<long>(call.arguments[0]), call.arguments[2], call.arguments[3]};
  const auto id = static_cast<int>(call.arguments[1]);
  if (request.number == PTRACE_TRACEME) return Verdict::answer_with(trace_me(caller));
  // A process outside the run is the kernel's business.
  if (request.number == PTRACE_ATTACH || request.number == PTRACE_SEIZE) {
    InterceptedThread* const target = directory_.find(id, caller);
    return target == nullptr ? Verdict{} : Verdict::answer_with(attach(GuestThread::of(*target), request));
  }
  for (auto& [number, tracee] : tracees_) {
    if (tracee.tracer == &caller && tracee.id == id && tracee.thread != nullptr)
      return Verdict::answer_with(serve(tracee, request));
  }
  return {};
}

int64_t PtraceService::trace_me(GuestThread& caller) {
  const Tracee* const known = runner_.find(caller);
  if (known != nullptr && known->tracer != nullptr) return -EPERM;
  const std::string parent = process::Status(caller.task().tid()).field("PPid").value_or("");
  GuestThread* tracer = nullptr;
  for (const auto& [thread, creator] : creators_) {
    if (std::to_string(raw(thread->task().pid())) != parent) continue;
    if (tracer == nullptr || thread->number() == creators_.at(&caller)) tracer = thread;
  }
  // The first process, or an orphan, has a parent that is outside the run.
  if (tracer == nullptr) return -EPERM;
  become_tracer(*tracer, caller);
  runner_.attach(caller, *tracer, false, 0);
  return 0;
}

int64_t PtraceService::attach(GuestThread& target, const PtraceRequest& request) {
  const bool seizes = request.number == PTRACE_SEIZE;
  if (seizes && (request.address != 0 || check_options(request.data) == -EINVAL)) return -EIO;
  const Tracee* const known = runner_.find(target);
  process::Task& task = target.task();
  if (task.pid() == request.tracer.task().pid() || (known != nullptr && known->tracer != nullptr) ||
      !may_inspect(request.tracer, target) || (seizes && check_options(request.data) != 0)) {
    return -EPERM;
  }
  become_tracer(request.tracer, request.tracer);
  runner_.attach(target, request.tracer, seizes, seizes ? request.data : 0);
  // If job control has stopped it, the tracer is told so.
  if (process::Status(task.tid()).field("State").value_or("").starts_with('t')) fetch_thread(target);
  if (!seizes) target.raise({.si_signo = SIGSTOP, .si_code = SI_KERNEL});
  return 0;
}

// One of its threads may be in a wait already, which must begin again to be seen.
void PtraceService::become_tracer(GuestThread& tracer, const GuestThread& caller) {
  if (!tracers_.insert(tracer.task().pid()).second || !tracer.has_space()) return;
  for (const long number : tracer_calls) tracer.space().watch_syscall(number);
  for (GuestThread* thread : tracer.space().threads()) {
    if (thread->task().pid() != tracer.task().pid()) continue;
    thread->show_restarts();
    if (thread != &caller) fetch_thread(*thread);
  }
}

std::optional<int64_t> PtraceService::serve_resumption(Tracee& tracee, const PtraceRequest& request) {
  using enum Tracee::Mode;
  constexpr auto modes = std::to_array<std::pair<long, Tracee::Mode>>({{PTRACE_CONT, run},
                                                                       {PTRACE_DETACH, run},
                                                                       {PTRACE_SYSCALL, to_call},
                                                                       {PTRACE_SINGLESTEP, step},
                                                                       {PTRACE_SYSEMU, emulate},
                                                                       {PTRACE_SYSEMU_SINGLESTEP, emulate_step}});
  const auto* const found = std::ranges::find(modes, request.number, &std::pair<long, Tracee::Mode>::first);
  if (found == modes.end()) return std::nullopt;
  if (request.data >= NSIG) return -EIO;
  const auto signal = static_cast<int>(request.data);
  request.number == PTRACE_DETACH ? runner_.detach(tracee, signal) : runner_.resume(tracee, found->second, signal);
  return 0;
}

int64_t PtraceService::serve(Tracee& tracee, const PtraceRequest& request) {
  process::Task& task = tracee.thread->task();
  if (request.number == PTRACE_KILL) return ::tgkill(raw(task.pid()), raw(task.tid()), SIGKILL) == 0 ? 0 : -ESRCH;
  if (request.number == PTRACE_INTERRUPT) {
    if (tracee.is_seized) TraceeRunner::interrupt(tracee);
    return tracee.is_seized ? 0 : -EIO;
  }
  if (!tracee.stop) return -ESRCH;
  if (const std::optional<int64_t> result = serve_resumption(tracee, request)) return *result;
  if (const std::optional<int64_t> result = serve_registers(tracee, request)) return *result;
  switch (request.number) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA: {
      const std::optional<uint64_t> word = task.memory().read_value<uint64_t>({request.address});
      return word ? request.give(*word) : -EIO;
    }
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
      if (!task.memory().write_value({request.address}, request.data)) return -EIO;
      supervisor_.code_written(*tracee.thread, {{request.address}, {request.address + sizeof request.data}});
      return 0;
    case PTRACE_SETOPTIONS:
      if (check_options(request.data) == 0) tracee.options = request.data;
      return check_options(request.data);
    case PTRACE_LISTEN:
      if (!tracee.is_seized || tracee.stop->kind != PtraceStop::group) return -EIO;
      runner_.listen(tracee);
      return 0;
    case PTRACE_GETEVENTMSG: return request.give(tracee.message);
    case PTRACE_GETSIGINFO:
    case PTRACE_SETSIGINFO: return move_signal_info(tracee, request);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
      return forward_request(tracee, request, sizeof(uint64_t), request.number == PTRACE_GETSIGMASK);
    case PTRACE_PEEKSIGINFO: return give_pending_signals(tracee, request);
    case PTRACE_GET_SYSCALL_INFO: return give_call_info(tracee, request);
    default: return -EIO;
  }
}

void PtraceService::thread_started(InterceptedThread& intercepted, InterceptedThread* parent) {
  GuestThread& thread = GuestThread::of(intercepted);
  directory_.add(thread);
  creators_[&thread] = parent != nullptr ? std::optional(GuestThread::of(*parent).number()) : std::nullopt;
  if (tracers_.contains(thread.task().pid())) thread.show_restarts();
}

void PtraceService::program_loaded(InterceptedThread& thread) {
  directory_.add(thread);
  if (!tracers_.contains(thread.task().pid())) return;
  for (const long number : tracer_calls) GuestThread::of(thread).space().watch_syscall(number);
}

// A tracer's end lets its tracees go.
void PtraceService::thread_ending(InterceptedThread& intercepted) {
  GuestThread& thread = GuestThread::of(intercepted);
  directory_.remove(thread);
  creators_.erase(&thread);
  shown_maps_.erase(&thread);
  waits_.forget(thread);
  if (!tracers_.contains(thread.task().pid())) return;
  std::erase_if(tracees_,
                [&](const auto& entry) { return entry.second.tracer == &thread && entry.second.thread == nullptr; });
  for (auto& [number, tracee] : tracees_) {
    if (tracee.tracer != &thread) continue;
    if (tracee.has_option(PTRACE_O_EXITKILL)) ::kill(raw(tracee.thread->task().pid()), SIGKILL);
    // A signal that the tracer has not been told of is still delivered.
    runner_.detach(tracee, tracee.news && tracee.stop->kind == PtraceStop::signal ? tracee.stop->code : 0);
  }
  const auto is_sibling = [&](const auto& entry) { return entry.first->task().pid() == thread.task().pid(); };
  if (std::ranges::none_of(creators_, is_sibling)) tracers_.erase(thread.task().pid());
}

}  // namespace tally::pmu::vpmu
