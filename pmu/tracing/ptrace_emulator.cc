#include "pmu/tracing/ptrace_emulator.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "core/error.h"

namespace tally::pmu {
namespace {

// The numbers of PTRACE_GETREGS, PTRACE_GETFPREGS and their opposites, on the architectures that have them.
constexpr long get_general_registers = 12, get_floating_registers = 14;
constexpr long set_general_registers = 13, set_floating_registers = 15;

constexpr int stopped_status(int signal, int event = 0) { return W_STOPCODE(signal) | event << 16; }

Error unsupported(InterceptedThread& tracer, std::string_view what) {
  return Error(fmt::format("{} calls ptrace {}, as debuggers do, and a thread can have only one tracer",
                           tracer.task().name(), what),
               "count it with --engine perf, on a host that passes pmucheck");
}

std::string request_name(long request) {
  static const std::map<long, std::string_view> names = {{PTRACE_PEEKUSER, "PEEKUSER"},
                                                         {PTRACE_POKETEXT, "POKETEXT"},
                                                         {PTRACE_POKEDATA, "POKEDATA"},
                                                         {PTRACE_POKEUSER, "POKEUSER"},
                                                         {PTRACE_CONT, "CONT"},
                                                         {PTRACE_KILL, "KILL"},
                                                         {PTRACE_SINGLESTEP, "SINGLESTEP"},
                                                         {set_general_registers, "SETREGS"},
                                                         {set_floating_registers, "SETFPREGS"},
                                                         {PTRACE_SYSCALL, "SYSCALL"},
                                                         {PTRACE_SYSEMU, "SYSEMU"},
                                                         {PTRACE_SYSEMU_SINGLESTEP, "SYSEMU_SINGLESTEP"},
                                                         {PTRACE_SETOPTIONS, "SETOPTIONS"},
                                                         {PTRACE_GETEVENTMSG, "GETEVENTMSG"},
                                                         {PTRACE_GETSIGINFO, "GETSIGINFO"},
                                                         {PTRACE_SETSIGINFO, "SETSIGINFO"},
                                                         {PTRACE_SETREGSET, "SETREGSET"},
                                                         {PTRACE_LISTEN, "LISTEN"},
                                                         {PTRACE_PEEKSIGINFO, "PEEKSIGINFO"},
                                                         {PTRACE_GETSIGMASK, "GETSIGMASK"},
                                                         {PTRACE_SETSIGMASK, "SETSIGMASK"},
                                                         {PTRACE_GET_SYSCALL_INFO, "GET_SYSCALL_INFO"}};
  const auto found = names.find(request);
  return found != names.end() ? fmt::format("PTRACE_{}", found->second) : fmt::format("request {:#x}", request);
}

bool in_one_process(InterceptedThread& one, InterceptedThread& other) { return one.task().pid() == other.task().pid(); }

// Empty if the kernel has no such set.
std::vector<uint8_t> register_set(InterceptedThread& thread, uint64_t kind, size_t most_bytes) {
  // The kernel's may point into a copy of the code, or lack changes that have yet to be written back.
  if (kind == NT_PRSTATUS) {
    const process::Registers registers = thread.registers();
    const auto* const bytes = reinterpret_cast<const uint8_t*>(&registers.raw);
    return {bytes, bytes + std::min(most_bytes, sizeof registers.raw)};
  }
  constexpr size_t largest_set = 1 << 20;
  std::vector<uint8_t> bytes(std::min(most_bytes, largest_set));
  iovec place{bytes.data(), bytes.size()};
  const Tid tid = thread.task().tid();
  const long result = ::ptrace(PTRACE_GETREGSET, raw(tid), kind, &place);
  if (result != 0 && (errno == EINVAL || errno == ENODEV || errno == ENXIO || errno == ESRCH)) return {};
  check_os(result, "read the registers of thread {}", tid);
  bytes.resize(place.iov_len);
  return bytes;
}

}  // namespace

// A tracer needs __WALL to wait for a thread, so other waits need not stop.
std::vector<process::SeccompRule> PtraceEmulator::syscalls() const {
  return {{SYS_ptrace}, {SYS_wait4, 2, __WALL}, {SYS_clone, 0, CLONE_UNTRACED}, {SYS_clone3}};
}

// Where other waits stop too, those of a tracer can tell of its tracees' stops.
bool PtraceEmulator::wants_all(InterceptedThread& thread) const {
  return std::ranges::any_of(tracees_, [&](const auto& entry) { return in_one_process(*entry.first.first, thread); });
}

Verdict PtraceEmulator::entered(InterceptedThread& thread, Syscall& call) {
  const auto& arguments = call.arguments;
  if (stands_aside_ && (call.number == SYS_ptrace || call.number == SYS_wait4)) return {};
  if (call.number == SYS_ptrace) {
    return on_ptrace(
        {thread, static_cast<long>(arguments[0]), static_cast<int>(arguments[1]), arguments[2], arguments[3]});
  }
  if (call.number == SYS_wait4) return on_wait(thread, call);
  if (call.number == SYS_waitid) throw unsupported(thread, "and then waitid");
  if (call.number == SYS_clone || call.number == SYS_clone3) make_traceable(thread, call);
  return {};
}

// CLONE_UNTRACED keeps a debugger from attaching to the child, which would leave it uncounted.
void PtraceEmulator::make_traceable(InterceptedThread& thread, Syscall& call) {
  constexpr auto traceable = ~uint64_t{CLONE_UNTRACED};
  if (call.number == SYS_clone) {
    call.arguments[0] &= traceable;
    return;
  }
  const Address place{call.arguments[0]};
  const uint64_t flags = thread.task().memory().read_value<uint64_t>(place).value_or(0);
  if ((flags & CLONE_UNTRACED) != 0 && thread.task().memory().write_value(place, flags & traceable)) {
    changed_flags_[&thread] = {place, flags};
  }
}

int64_t PtraceEmulator::exited(InterceptedThread& thread, const Syscall& /*call*/, int64_t result) {
  if (const auto changed = changed_flags_.extract(&thread)) {
    thread.task().memory().write_value(changed.mapped().first, changed.mapped().second);
  }
  return result;
}

Verdict PtraceEmulator::on_ptrace(const PtraceCall& call) {
  struct Request {
    long number;
    int64_t (*serve)(Tracee&, const PtraceCall&);
    bool needs_stop = true;
  };
  static constexpr auto requests = std::to_array<Request>({{PTRACE_INTERRUPT, interrupt, false},
                                                           {PTRACE_PEEKTEXT, read_memory},
                                                           {PTRACE_PEEKDATA, read_memory},
                                                           {PTRACE_GETREGSET, read_registers},
                                                           {get_general_registers, read_registers},
                                                           {get_floating_registers, read_registers},
                                                           {PTRACE_DETACH, detach}});
  if (call.request == PTRACE_TRACEME) throw unsupported(call.tracer, "to be traced by its parent");
  if (call.request == PTRACE_ATTACH || call.request == PTRACE_SEIZE) {
    // A process outside the run is the kernel's business.
    return threads_.find(call.id, call.tracer) == nullptr ? Verdict{} : Verdict::answer_with(attach(call));
  }
  const auto found = tracees_.find({&call.tracer, call.id});
  if (found == tracees_.end()) return {};
  Tracee& tracee = found->second;
  const auto* const request = std::ranges::find(requests, call.request, &Request::number);
  if (request == requests.end()) throw unsupported(call.tracer, "with " + request_name(call.request));
  if (tracee.thread == nullptr || (request->needs_stop && !(tracee.is_stopping && tracee.thread->is_held()))) {
    return Verdict::answer_with(-ESRCH);
  }
  const int64_t result = request->serve(tracee, call);
  if (tracee.tracer == nullptr) tracees_.erase(found);
  return Verdict::answer_with(result);
}

int64_t PtraceEmulator::attach(const PtraceCall& call) {
  InterceptedThread& target = *threads_.find(call.id, call.tracer);
  const auto is_target = [&](const auto& entry) { return entry.second.thread == &target; };
  if (target.task().pid() == call.tracer.task().pid() || !may_inspect(call.tracer, target) ||
      std::ranges::any_of(tracees_, is_target))
    return -EPERM;
  if (call.request == PTRACE_SEIZE && call.data != 0) throw unsupported(call.tracer, "with options");

  Tracee& tracee = tracees_[{&call.tracer, call.id}] = {&target, &call.tracer, call.request == PTRACE_SEIZE};
  if (!tracee.is_seized) {
    tracee.is_stopping = true;
    tracee.news = stopped_status(SIGSTOP);
    target.hold();
  }
  return 0;
}

int64_t PtraceEmulator::interrupt(Tracee& tracee, const PtraceCall& /*call*/) {
  if (!tracee.is_seized) return -EIO;
  if (std::exchange(tracee.is_stopping, true)) return 0;
  tracee.news = stopped_status(SIGTRAP, PTRACE_EVENT_STOP);
  tracee.thread->hold();
  return 0;
}

int64_t PtraceEmulator::read_memory(Tracee& tracee, const PtraceCall& call) {
  const std::optional<uint64_t> word = tracee.thread->task().memory().read_value<uint64_t>({call.address});
  if (!word) return -EIO;
  return call.tracer.task().memory().write_value({call.data}, *word) ? 0 : -EFAULT;
}

int64_t PtraceEmulator::read_registers(Tracee& tracee, const PtraceCall& call) {
  const process::Memory& memory = call.tracer.task().memory();
  if (call.request != PTRACE_GETREGSET) {
    const uint64_t kind = call.request == get_general_registers ? NT_PRSTATUS : NT_PRFPREG;
    return memory.write({call.data}, register_set(*tracee.thread, kind, SIZE_MAX)) ? 0 : -EFAULT;
  }
  std::optional<iovec> place = memory.read_value<iovec>({call.data});
  if (!place) return -EFAULT;
  const std::vector<uint8_t> bytes = register_set(*tracee.thread, call.address, place->iov_len);
  if (bytes.empty() && place->iov_len != 0) return -EINVAL;
  place->iov_len = bytes.size();
  return memory.write({reinterpret_cast<uint64_t>(place->iov_base)}, bytes) && memory.write_value({call.data}, *place)
             ? 0
             : -EFAULT;
}

int64_t PtraceEmulator::detach(Tracee& tracee, const PtraceCall& call) {
  if (call.data >= NSIG) return -EIO;
  process::Task& task = tracee.thread->task();
  if (call.data != 0 && !tracee.is_seized) ::tgkill(raw(task.pid()), raw(task.tid()), static_cast<int>(call.data));
  tracee.tracer = nullptr;
  tracee.thread->release();
  return 0;
}

// A wait for any child goes to the kernel unless some tracee is about to have news.
Verdict PtraceEmulator::on_wait(InterceptedThread& tracer, const Syscall& call) {
  const auto wanted = static_cast<int>(call.arguments[0]);
  bool has_news_coming = false;
  const bool is_plain = (call.arguments[2] & __WALL) == 0;
  for (auto entry = tracees_.begin(); entry != tracees_.end(); ++entry) {
    const auto [owner, id] = entry->first;
    if (is_plain ? !in_one_process(*owner, tracer) : owner != &tracer) continue;
    Tracee& tracee = entry->second;
    if (wanted != id && wanted != -1) continue;
    // The kernel reports a child's end, with the true status.
    if (is_plain && tracee.thread == nullptr) continue;
    if (is_plain && !tracee.news && wanted == id && (call.arguments[2] & WNOHANG) == 0)
      throw unsupported(tracer, "and waits for the tracee to stop by itself");
    has_news_coming = has_news_coming || tracee.news || wanted == id;
    if (!tracee.news || (tracee.thread != nullptr && !tracee.thread->is_held())) continue;
    const Address status{call.arguments[1]};
    const bool is_written = !status || tracer.task().memory().write_value(status, *tracee.news);
    tracee.news.reset();
    if (tracee.thread == nullptr) tracees_.erase(entry);
    return Verdict::answer_with(is_written ? id : -EFAULT);
  }
  if (!has_news_coming) return {};
  if ((call.arguments[2] & WNOHANG) != 0) return Verdict::answer_with(0);
  waits_[&tracer] = call;
  return {Verdict::wait};
}

void PtraceEmulator::wake_tracer(InterceptedThread& tracer) {
  const auto waiting = waits_.extract(&tracer);
  if (!waiting) return;
  if (const Verdict verdict = on_wait(tracer, waiting.mapped()); verdict.kind == Verdict::answer)
    tracer.answer(verdict.result);
}

void PtraceEmulator::thread_held(InterceptedThread& thread) {
  const auto found = std::ranges::find(tracees_, &thread, [](const auto& entry) { return entry.second.thread; });
  if (found != tracees_.end()) wake_tracer(*found->second.tracer);
}

void PtraceEmulator::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  threads_.add(thread);
  // A child with memory of its own has a copy of the changed flags.
  if (const auto changed = changed_flags_.find(parent); changed != changed_flags_.end()) {
    thread.task().memory().write_value(changed->second.first, changed->second.second);
  }
}

// A thread that execs takes its process's id.
void PtraceEmulator::program_loaded(InterceptedThread& thread) { threads_.add(thread); }

void PtraceEmulator::thread_ending(InterceptedThread& thread) {
  threads_.remove(thread);
  waits_.erase(&thread);
  changed_flags_.erase(&thread);
  // A tracer's end lets its tracees go.
  for (auto entry = tracees_.lower_bound({&thread, 0}); entry != tracees_.end() && entry->first.first == &thread;) {
    if (InterceptedThread* const tracee = tracees_.extract(entry++).mapped().thread) tracee->release();
  }
  const auto found = std::ranges::find(tracees_, &thread, [](const auto& entry) { return entry.second.thread; });
  if (found == tracees_.end()) return;
  // The driver does not say with what status. A thread that ends while its tracer looks at it has mostly just returned.
  found->second.thread = nullptr;
  found->second.news = W_EXITCODE(0, 0);
  wake_tracer(*found->second.tracer);
}

}  // namespace tally::pmu
