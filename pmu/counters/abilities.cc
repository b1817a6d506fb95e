// Each ability is tried the way rr or Tally uses it. A request that succeeds proves little, so its effect is required
// too.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "core/error.h"
#include "pmu/counters/perf_counter.h"

#if defined(__x86_64__)
#include <asm/prctl.h>
#endif

namespace tally::pmu::counters {
namespace {

void succeed_on(int signal) {
  std::signal(signal, [](int) { ::_exit(0); });
}

// The errno with which a child cannot be seized, or else what `work` returns.
int with_traced_child(const std::function<int(pid_t)>& work) {
  const pid_t child = ::fork();
  if (child < 0) return errno;
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::sleep(5);
    ::_exit(0);
  }
  constexpr long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEVFORK |
                           PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESECCOMP;
  long result = ::ptrace(PTRACE_SEIZE, child, nullptr, options | PTRACE_O_EXITKILL);
  if (result != 0 && errno == EINVAL) result = ::ptrace(PTRACE_SEIZE, child, nullptr, options);
  const int outcome = result == 0 ? work(child) : errno;
  ::kill(child, SIGKILL);
  for (int status = 0; ::waitpid(child, &status, 0) > 0 && WIFSTOPPED(status);) {
    ::ptrace(PTRACE_CONT, child, nullptr, nullptr);
  }
  return outcome;
}

int try_filtering(bool by_prctl) {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{1, &allow};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return errno;
  const long result = by_prctl
                          ? ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                          : ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
  return result == 0 ? 0 : errno;
}

int try_trapping_timestamps() {
  succeed_on(SIGSEGV);
  if (::prctl(PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0) != 0) return errno;
#if defined(__x86_64__)
  asm volatile("rdtsc" : : : "eax", "edx");
#else
  asm volatile("mrs x0, cntvct_el0" : : : "x0");
#endif
  return no_effect;
}

int try_trapping_cpuid() {
#if defined(__x86_64__)
  succeed_on(SIGSEGV);
  if (::syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) != 0) return errno;
  unsigned leaf = 0;
  asm volatile("cpuid" : "+a"(leaf) : : "ebx", "ecx", "edx");
  return no_effect;
#else
  return ENOTSUP;
#endif
}

// From Linux 6.10, a record that passes a ring's watermark raises SIGIO. That lets rr see context switches without
// watching the kernel.
int try_ring_signals() {
  perf_event_attr attr = perf::make_attr({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY});
  attr.mmap_data = true;
  attr.sample_period = 1;
  attr.watermark = true;
  attr.wakeup_watermark = 1;
  const perf::Descriptor event = perf::Descriptor::open(attr, perf::Scope::self());
  if (!event) return event.error_number();
  const perf::Ring ring(event, page_size());
  succeed_on(SIGIO);
  event.signal_overflows(Tid{::gettid()}, SIGIO);
  event.enable();
  const Mapping page(page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, "a page");
  event.disable();
  ::usleep(1000);  // the signal comes from an interrupt that the kernel sends itself
  return no_effect;
}

// Some kernels allow this only to the tracer of a stopped process.
int try_patching_code() {
  const Mapping code(page_size(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, "a page");
  return with_traced_child([&](pid_t child) {
    if (::ptrace(PTRACE_INTERRUPT, child, nullptr, nullptr) != 0 || ::waitpid(child, nullptr, 0) < 0) return errno;
    const Fd memory(::open(fmt::format("/proc/{}/mem", child).c_str(), O_RDWR | O_CLOEXEC));
    const auto address = static_cast<off_t>(reinterpret_cast<uintptr_t>(code.data()));
    return memory && ::pwrite(memory.get(), "x", 1, address) == 1 ? 0 : errno;
  });
}

// The translate engine maps this much for each thread, and its tables at this address.
constexpr size_t thread_area_size = size_t{98} << 20;
constexpr uintptr_t translator_tables = 0x80000;

int try_code_cache() {
  std::signal(SIGXFSZ, SIG_IGN);
  const Fd file(::memfd_create("", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), thread_area_size) != 0) return errno;
  const Mapping cache(page_size(), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, file.get(), 0, "a code cache");
  return 0;
}

int try_low_addresses() {
  const long mapped = ::syscall(SYS_mmap, translator_tables, page_size(), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return mapped == -1 ? errno : mapped == translator_tables ? 0 : no_effect;
}

int try_reserving_addresses() {
  constexpr size_t room_for_code = size_t{32} << 20;
  const Mapping range(thread_area_size + room_for_code, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0,
                      "a range");
  return 0;
}

int try_ability(Ability ability) {
  try {
    switch (ability) {
      case Ability::trace: return with_traced_child([](pid_t) { return 0; });
      case Ability::filter_system_calls: return try_filtering(true);
      case Ability::call_seccomp: return try_filtering(false);
      case Ability::trap_timestamps: return try_trapping_timestamps();
      case Ability::trap_cpuid: return try_trapping_cpuid();
      case Ability::signal_ring_writes: return try_ring_signals();
      case Ability::patch_code: return try_patching_code();
      case Ability::map_code_cache: return try_code_cache();
      case Ability::map_low_addresses: return try_low_addresses();
      case Ability::reserve_addresses: return try_reserving_addresses();
    }
  } catch (const Error& error) {
    if (error.error_number() != 0) return error.error_number();
  }
  return EINVAL;
}

}  // namespace

int attempt_in_child(Ability ability) {
  const pid_t child = check_os(::fork(), "start a process");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(try_ability(ability));
  }
  int status = 0;
  check_os(retry_interrupted([&] { return ::waitpid(child, &status, 0); }), "wait for a child");
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  if (WTERMSIG(status) == SIGSYS) return EPERM;  // a filter that kills instead of refusing
  throw Error(fmt::format("the attempt died of signal {}", WTERMSIG(status)));
}

}  // namespace tally::pmu::counters
