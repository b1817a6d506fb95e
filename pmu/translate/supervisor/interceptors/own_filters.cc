#include "pmu/translate/supervisor/interceptors/own_filters.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/process/capabilities.h"
#include "pmu/translate/code/thread_area.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {
namespace {

// Tally's trap has the number of rt_sigreturn. The program's own rt_sigreturn is given this for a last argument, which
// it has no use for, so that a filter can tell them apart.
constexpr uint32_t true_sigreturn = 0x7a11'51c0;
constexpr size_t mark_argument = 5;
constexpr uint32_t pc_offset = offsetof(seccomp_data, instruction_pointer);
constexpr uint32_t not_traced = SECCOMP_RET_ERRNO | ENOSYS;

constexpr sock_filter load_field(size_t offset) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
}
constexpr sock_filter skip(uint32_t value, uint8_t if_equal, uint8_t otherwise) {
  return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise);
}
constexpr sock_filter give(uint32_t verdict) { return BPF_STMT(BPF_RET | BPF_K, verdict); }

bool reads_pc(const sock_filter& instruction) {
  return instruction.code == load_field(0).code && (instruction.k == pc_offset || instruction.k == pc_offset + 4);
}

// What prctl(PR_SET_SECCOMP) or seccomp() asks for. Both have the filter as their third argument.
struct ModeRequest {
  int mode;
  uint64_t flags;
};

std::optional<ModeRequest> mode_request(const Syscall& call) {
  const auto first = static_cast<uint32_t>(call.arguments[0]);
  if (call.number == SYS_prctl && first == PR_SET_SECCOMP) return ModeRequest{static_cast<int>(call.arguments[1]), 0};
  if (call.number != SYS_seccomp) return std::nullopt;
  if (first == SECCOMP_SET_MODE_FILTER) return ModeRequest{SECCOMP_MODE_FILTER, call.arguments[1]};
  const bool is_strict = first == SECCOMP_SET_MODE_STRICT && call.arguments[1] == 0 && call.arguments[2] == 0;
  return is_strict ? std::optional(ModeRequest{SECCOMP_MODE_STRICT, 0}) : std::nullopt;
}

bool is_prctl(const Syscall& call, int option) {
  return call.number == SYS_prctl && static_cast<int>(call.arguments[0]) == option;
}

// The kernel would end only the thread, but nothing else can end one thread by SIGKILL.
Verdict enforce_strict_mode(const process::Task& task, const Syscall& call) {
  constexpr std::array<long, 4> allowed = {SYS_read, SYS_write, SYS_exit, SYS_rt_sigreturn};
  if (std::ranges::count(allowed, call.number) != 0) return {};
  ::kill(raw(task.pid()), SIGKILL);
  return Verdict::answer_with(-ENOSYS);
}

}  // namespace

std::vector<sock_filter> exempt_tally(std::span<const sock_filter> filter, bool is_traced) {
  const uint32_t in_place_of_trace = is_traced ? SECCOMP_RET_ALLOW : not_traced;
  const Address after_own_calls = runtime_syscall_instruction() + process::syscall_instruction().size();
  std::vector<sock_filter> result = {
      // The calls that the supervisor makes.
      load_field(pc_offset + 4),
      skip(0, 0, 2),
      load_field(pc_offset),
      skip(static_cast<uint32_t>(after_own_calls.value), 11, 0),
      load_field(offsetof(seccomp_data, arch)),
      skip(seccomp_architecture, 0, 10),
      // The ones that map the runtime after an exec, from which it makes the rest.
      load_field(offsetof(seccomp_data, nr)),
      skip(SYS_mmap, 0, 4),
      load_field(offsetof(seccomp_data, args)),
      skip(TALLY_RUNTIME, 0, 6),
      load_field(offsetof(seccomp_data, args) + sizeof(uint32_t)),
      skip(0, 3, 4),
      // Traps.
      skip(TALLY_TRAP_SYSCALL, 0, 3),
      load_field(offsetof(seccomp_data, args) + mark_argument * sizeof(uint64_t)),
      skip(true_sigreturn, 1, 0),
      give(SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_LD | BPF_IMM, 0),  // as a filter finds its accumulator
  };
  // Each instruction keeps its place, so that jumps hold. One that returns a computed verdict jumps to the end instead.
  bool computes_verdict = false;
  for (size_t i = 0; i < filter.size(); ++i) {
    sock_filter instruction = filter[i];
    if (instruction.code == (BPF_RET | BPF_A)) {
      instruction = BPF_STMT(BPF_JMP | BPF_JA, static_cast<uint32_t>(filter.size() - i - 1));
      computes_verdict = true;
    } else if (instruction.code == give(0).code && (instruction.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE) {
      instruction.k = in_place_of_trace;
    }
    result.push_back(instruction);
  }
  if (computes_verdict) {
    result.insert(result.end(),
                  {BPF_STMT(BPF_MISC | BPF_TAX, 0), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, SECCOMP_RET_ACTION_FULL),
                   skip(SECCOMP_RET_TRACE, 0, 1), give(in_place_of_trace), BPF_STMT(BPF_MISC | BPF_TXA, 0),
                   BPF_STMT(BPF_RET | BPF_A, 0)});
  }
  return result;
}

OwnFilters::OwnFilters()
    : inherited_{.mode = std::max(::prctl(PR_GET_SECCOMP), 0),
                 .no_new_privs = ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1} {}

std::vector<process::SeccompRule> OwnFilters::syscalls() const {
  return {{SYS_prctl}, {SYS_seccomp}, {SYS_rt_sigreturn}};
}

bool OwnFilters::wants_all(InterceptedThread& thread) const { return threads_.at(&thread).mode == SECCOMP_MODE_STRICT; }

Verdict OwnFilters::entered(InterceptedThread& thread, Syscall& call) {
  const Sandbox& sandbox = threads_.at(&thread);
  if (sandbox.mode == SECCOMP_MODE_STRICT) return enforce_strict_mode(thread.task(), call);
  if (call.number == SYS_rt_sigreturn) {
    if (sandbox.mode == SECCOMP_MODE_FILTER) call.arguments[mark_argument] = true_sigreturn;
    return {};
  }
  const std::optional<ModeRequest> request = mode_request(call);
  if (request && request->mode == SECCOMP_MODE_FILTER) return install(thread, call, request->flags);
  if (!request || request->mode != SECCOMP_MODE_STRICT || sandbox.mode != SECCOMP_MODE_DISABLED) return {};
  // The kernel refuses strict mode to a thread that has a filter, so the supervisor enforces it.
  apply(thread, {SECCOMP_MODE_STRICT, sandbox.no_new_privs, true});
  return Verdict::answer_with(0);
}

Verdict OwnFilters::install(InterceptedThread& thread, Syscall& call, uint64_t flags) {
  process::Task& task = thread.task();
  Sandbox& sandbox = threads_.at(&thread);
  // For a filter that cannot be read, or has no valid length, the kernel has the error.
  const std::optional<sock_fprog> theirs = task.memory().read_value<sock_fprog>({call.arguments[2]});
  if (!theirs || theirs->len == 0 || theirs->len > BPF_MAXINSNS) return {};
  if (!sandbox.no_new_privs && !process::has_capability(task.tid(), CAP_SYS_ADMIN))
    return Verdict::answer_with(-EACCES);
  std::vector<sock_filter> filter(theirs->len);
  const std::span bytes(reinterpret_cast<uint8_t*>(filter.data()), filter.size() * sizeof(sock_filter));
  if (task.memory().read({reinterpret_cast<uint64_t>(theirs->filter)}, bytes) != bytes.size()) return {};

  sandbox.new_filter_watches_all =
      (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0 || std::ranges::any_of(filter, reads_pc);
  filter = exempt_tally(filter, GuestThread::of(thread).is_traced());
  if (filter.size() > BPF_MAXINSNS) return Verdict::answer_with(-EINVAL);  // as for any that is too long
  const ThreadArea& area = GuestThread::of(thread).area();
  const sock_fprog ours{static_cast<unsigned short>(filter.size()),
                        reinterpret_cast<sock_filter*>((area.stash_address() + sizeof(sock_fprog)).value)};
  std::vector<uint8_t> stashed(sizeof ours + filter.size() * sizeof(sock_filter));
  std::memcpy(stashed.data(), &ours, sizeof ours);
  std::memcpy(stashed.data() + sizeof ours, filter.data(), stashed.size() - sizeof ours);
  call.arguments[2] = area.stash(stashed).value;
  return {};
}

int64_t OwnFilters::exited(InterceptedThread& thread, const Syscall& call, int64_t result) {
  if (call.number == SYS_rt_sigreturn || result < 0) return result;
  Sandbox& sandbox = threads_.at(&thread);
  if (is_prctl(call, PR_GET_SECCOMP)) return sandbox.mode;
  if (is_prctl(call, PR_GET_NO_NEW_PRIVS)) return sandbox.no_new_privs ? 1 : 0;
  if (is_prctl(call, PR_SET_NO_NEW_PRIVS)) sandbox.no_new_privs = true;

  const std::optional<ModeRequest> request = mode_request(call);
  // With TSYNC, a result above 0 names a thread that could not take the filter, unless it is a listener's descriptor.
  if (!request || (result != 0 && (request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) == 0)) return result;
  const Sandbox now{SECCOMP_MODE_FILTER, sandbox.no_new_privs, sandbox.watches_all || sandbox.new_filter_watches_all};
  const bool for_all = (request->flags & SECCOMP_FILTER_FLAG_TSYNC) != 0;
  for (const auto& [other, unused] : threads_) {
    if (other == &thread || (for_all && other->task().pid() == thread.task().pid())) apply(*other, now);
  }
  return result;
}

void OwnFilters::apply(InterceptedThread& thread, const Sandbox& sandbox) {
  threads_[&thread] = sandbox;
  if (sandbox.watches_all) GuestThread::of(thread).show_all_syscalls();
}

void OwnFilters::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  apply(thread, Sandbox(parent != nullptr ? threads_.at(parent) : inherited_));
}

}  // namespace tally::pmu::translate
