#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/utsname.h>

#include <csignal>

#include "core/mapping.h"
#include "replay/syscalls/syscalls.h"

namespace tally::replay {
namespace {

bool spawn_outputs(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  const SpawnWords words = spawn_words(outcome.call, outcome.memory);
  ranges.push_back({words.descriptor, words.descriptor + sizeof(int)});
  return true;
}

bool futex_words(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  const int operation = outcome.call.integer(1) & FUTEX_CMD_MASK;
  const Address word = outcome.call.pointer(operation == FUTEX_WAKE_OP ? 4 : 0);
  const bool writes = (operation >= FUTEX_WAKE_OP && operation <= FUTEX_TRYLOCK_PI) || operation == FUTEX_LOCK_PI2;
  if (writes) ranges.push_back({word, word + sizeof(uint32_t)});
  return true;
}

bool page_states(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  const uint64_t pages = align_up(outcome.call[1], page_size()) / page_size();
  ranges.push_back({outcome.call.pointer(2), outcome.call.pointer(2) + pages});
  return true;
}

bool node_mask(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  ranges.push_back({outcome.call.pointer(1), outcome.call.pointer(1) + align_up(outcome.call[2], 64) / 8});
  return true;
}

bool memory_copied(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  ranges = read_iovecs(outcome.memory, outcome.call.pointer(1), outcome.call[2], outcome.result);
  return true;
}

}  // namespace

// clang-format off
std::vector<SyscallRule> process_syscalls() {
  constexpr uint64_t capability_header = 8;
  constexpr uint64_t capability_data = 24;
  return {
      // Birth and death.
      {SYS_clone, {spawn_outputs}}, {SYS_clone3, {spawn_outputs}}, {SYS_fork}, {SYS_vfork}, {SYS_execve}, {SYS_execveat},
      {SYS_exit}, {SYS_exit_group}, {SYS_wait4, {one<int>(1), one<rusage>(3)}},
      {SYS_waitid, {one<siginfo_t>(2), one<rusage>(4)}, true}, {SYS_pidfd_open}, {SYS_pidfd_getfd},
      // Threads.
      {SYS_futex, {futex_words}, true}, {SYS_set_tid_address}, {SYS_set_robust_list},
      {SYS_get_robust_list, {one<uint64_t>(1), one<uint64_t>(2)}}, {SYS_membarrier},
      // Identity.
      {SYS_getpid}, {SYS_getppid}, {SYS_gettid}, {SYS_getpgid}, {SYS_getpgrp}, {SYS_setpgid}, {SYS_getsid}, {SYS_setsid},
      {SYS_getuid}, {SYS_geteuid}, {SYS_getgid}, {SYS_getegid}, {SYS_setuid}, {SYS_setgid}, {SYS_setreuid},
      {SYS_setregid}, {SYS_setresuid}, {SYS_setresgid}, {SYS_setfsuid}, {SYS_setfsgid}, {SYS_setgroups},
      {SYS_getresuid, {one<uid_t>(0), one<uid_t>(1), one<uid_t>(2)}},
      {SYS_getresgid, {one<gid_t>(0), one<gid_t>(1), one<gid_t>(2)}}, {SYS_getgroups, {by_result(1, sizeof(gid_t))}},
      {SYS_capget, {fixed(0, capability_header), fixed(1, capability_data)}, true}, {SYS_capset}, {SYS_personality},
      // Resources and scheduling.
      {SYS_getrlimit, {one<rlimit>(1)}}, {SYS_setrlimit}, {SYS_prlimit64, {one<rlimit>(3)}},
      {SYS_getrusage, {one<rusage>(1)}}, {SYS_getpriority}, {SYS_setpriority}, {SYS_ioprio_get}, {SYS_ioprio_set},
      {SYS_sched_yield}, {SYS_sched_getaffinity, {by_result(2)}}, {SYS_sched_setaffinity},
      {SYS_sched_getparam, {one<int>(1)}}, {SYS_sched_setparam}, {SYS_sched_getscheduler}, {SYS_sched_setscheduler},
      {SYS_sched_getattr, {by_argument(1, 2)}}, {SYS_sched_setattr}, {SYS_sched_get_priority_max},
      {SYS_sched_get_priority_min}, {SYS_sched_rr_get_interval, {one<timespec>(1)}},
      {SYS_getcpu, {one<unsigned>(0), one<unsigned>(1)}},
      // The system.
      {SYS_uname, {one<utsname>(0)}}, {SYS_sysinfo, {one<struct sysinfo>(0)}}, {SYS_getrandom, {by_result(0)}},
  };
}

std::vector<SyscallRule> memory_syscalls() {
  return {
      {SYS_brk}, {SYS_mmap}, {SYS_munmap}, {SYS_mremap}, {SYS_mprotect}, {SYS_pkey_mprotect}, {SYS_madvise}, {SYS_msync},
      {SYS_mincore, {page_states}}, {SYS_mlock}, {SYS_mlock2}, {SYS_munlock}, {SYS_mlockall}, {SYS_munlockall},
      {SYS_mbind}, {SYS_set_mempolicy}, {SYS_get_mempolicy, {one<int>(0), node_mask}},
      {SYS_process_vm_readv, {memory_copied}},
      // These only name a segment. Attaching one is not supported.
      {SYS_shmget},
  };
}

std::vector<SyscallRule> time_and_signal_syscalls() {
  constexpr uint64_t kernel_sigaction = 32;
  constexpr uint64_t signal_set = 8;
  return {
      {SYS_clock_gettime, {one<timespec>(1)}}, {SYS_clock_getres, {one<timespec>(1)}}, {SYS_time, {one<time_t>(0)}},
      {SYS_gettimeofday, {one<timeval>(0), one<struct timezone>(1)}}, {SYS_times, {one<tms>(0)}},
      {SYS_adjtimex, {one<timex>(0)}}, {SYS_clock_adjtime, {one<timex>(1)}},
      {SYS_nanosleep, {one<timespec>(1)}, true}, {SYS_clock_nanosleep, {one<timespec>(3)}, true},
      // Timers.
      {SYS_alarm}, {SYS_getitimer, {one<itimerval>(1)}}, {SYS_setitimer, {one<itimerval>(2)}},
      {SYS_timer_create, {one<int>(2)}}, {SYS_timer_settime, {one<itimerspec>(3)}},
      {SYS_timer_gettime, {one<itimerspec>(1)}}, {SYS_timer_getoverrun}, {SYS_timer_delete}, {SYS_timerfd_create},
      {SYS_timerfd_settime, {one<itimerspec>(3)}}, {SYS_timerfd_gettime, {one<itimerspec>(1)}},
      // Signals.
      {SYS_rt_sigaction, {fixed(2, kernel_sigaction)}}, {SYS_rt_sigprocmask, {fixed(2, signal_set)}},
      {SYS_rt_sigpending, {fixed(0, signal_set)}}, {SYS_rt_sigtimedwait, {one<siginfo_t>(1)}}, {SYS_rt_sigsuspend},
      {SYS_rt_sigreturn}, {SYS_sigaltstack, {one<stack_t>(1)}}, {SYS_pause}, {SYS_signalfd}, {SYS_signalfd4},
      {SYS_kill}, {SYS_tkill}, {SYS_tgkill}, {SYS_rt_sigqueueinfo}, {SYS_rt_tgsigqueueinfo}, {SYS_pidfd_send_signal},
      {SYS_restart_syscall},
  };
}
// clang-format on

}  // namespace tally::replay
