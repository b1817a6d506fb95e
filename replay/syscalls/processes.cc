// Processes and threads, their resources and their memory.
#include <linux/capability.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <csignal>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr long futex_wake_number = 454;
constexpr long futex_wait_number = 455;
constexpr long futex_requeue_number = 456;

constexpr Argument child_usage = out<rusage>(Content::resource_usage);
constexpr Argument spawn_request = out(sized(Extent::spawn));
constexpr std::array capability_owner = {Field{Field::given_id, offsetof(__user_cap_header_struct, pid)}};
constexpr Argument capability_header = in_out<__user_cap_header_struct>(capability_owner);
using Capabilities = __user_cap_data_struct[2];

constexpr Traits spawning{
    .action = Action::spawns, .input = Input::order_of_threads, .returns = Returns::id, .writes_on_failure = true};
constexpr Traits gives_id{.returns = Returns::id};
constexpr Traits gives_own_id{.input = Input::ids, .returns = Returns::id};
constexpr Traits unavailable{.blocking = Blocking::unavailable};

constexpr Syscall futex_row(SyscallKey key, Argument word, Argument wait = {}, Argument other_word = {}) {
  return {key,
          {word, operation(FUTEX_CMD_MASK), value, wait, other_word},
          {.blocking = Blocking::futex, .writes_on_failure = true, .error = ETIMEDOUT}};
}
constexpr Syscall advice_row(uint32_t advice, Traits traits = {}) {
  return {{SYS_madvise, advice}, {value, value, operation()}, traits};
}

// clang-format off
constexpr Syscall process_rows[] = {
    // Birth and death.
    {SYS_clone, {spawn_request}, spawning},
    {SYS_clone3, {spawn_request}, spawning},
    {SYS_fork, {}, spawning},
    {SYS_vfork, {}, {.action = Action::spawns, .returns = Returns::id}},
    {SYS_execve, {path}, {.action = Action::execs}},
    {SYS_execveat, {fd, path}, {.action = Action::execs}},
    {SYS_exit, {}, {.action = Action::exits}},
    {SYS_exit_group, {}, {.action = Action::exits}},
    {SYS_wait4, {id, out<int>(), value, child_usage}, {.blocking = Blocking::child, .returns = Returns::id}},
    {SYS_waitid, {value, id, out<siginfo_t>(Content::signal_info), value, child_usage},
     {.blocking = Blocking::child, .writes_on_failure = true}},
    {SYS_pidfd_open, {id}},
    {SYS_pidfd_getfd, {fd}},

    // Threads.
    futex_row(SYS_futex, in<uint32_t>()),
    futex_row({SYS_futex, FUTEX_WAIT}, in<uint32_t>(), timeout()),
    futex_row({SYS_futex, FUTEX_WAIT_BITSET}, in<uint32_t>(), timeout(TimeoutForm::futex_deadline)),
    futex_row({SYS_futex, FUTEX_WAKE_OP}, in<uint32_t>(), value, in_out<uint32_t>()),
    futex_row({SYS_futex, FUTEX_LOCK_PI}, in_out<uint32_t>(), timeout(TimeoutForm::date)),
    futex_row({SYS_futex, FUTEX_LOCK_PI2}, in_out<uint32_t>(), timeout(TimeoutForm::futex_deadline)),
    futex_row({SYS_futex, FUTEX_TRYLOCK_PI}, in_out<uint32_t>()),
    futex_row({SYS_futex, FUTEX_UNLOCK_PI}, in_out<uint32_t>()),
    {SYS_futex_waitv, {}, unavailable},
    {futex_wake_number, {}, unavailable},
    {futex_wait_number, {}, unavailable},
    {futex_requeue_number, {}, unavailable},
    {SYS_set_tid_address, {{Role::cleared_tid}}, gives_id},
    {SYS_set_robust_list},
    {SYS_get_robust_list, {id, out<uint64_t>(), out<uint64_t>()}},
    {SYS_membarrier},
    {SYS_rseq, {}, declined(ENOSYS)},

    // Identity.
    {SYS_getpid, {}, gives_own_id},
    {SYS_getppid, {}, gives_own_id},
    {SYS_gettid, {}, gives_own_id},
    {SYS_getpgid, {id}, gives_id},
    {SYS_getpgrp, {}, gives_id},
    {SYS_setpgid, {id, id}},
    {SYS_getsid, {id}, gives_id},
    {SYS_setsid, {}, gives_id},
    {SYS_getuid},
    {SYS_geteuid},
    {SYS_getgid},
    {SYS_getegid},
    {SYS_setuid},
    {SYS_setgid},
    {SYS_setreuid},
    {SYS_setregid},
    {SYS_setresuid},
    {SYS_setresgid},
    {SYS_setfsuid},
    {SYS_setfsgid},
    {SYS_getresuid, {out<uid_t>(), out<uid_t>(), out<uid_t>()}},
    {SYS_getresgid, {out<gid_t>(), out<gid_t>(), out<gid_t>()}},
    {SYS_getgroups, {value, out(by_result(0, sizeof(gid_t)))}},
    {SYS_setgroups, {value, in(by_argument(0, sizeof(gid_t)))}},
    {SYS_capget, {capability_header, out<Capabilities>()}, writes_on_failure},
    {SYS_capset, {capability_header, in<Capabilities>()}, writes_on_failure},
    {SYS_personality},

    // Resources. Of the limits, only that of the stack shapes the process.
    {SYS_getrlimit, {value, out<rlimit>()}},
    {SYS_setrlimit, {operation(), in<rlimit>()}},
    {{SYS_setrlimit, RLIMIT_STACK}, {operation(), in<rlimit>()}, executed},
    {SYS_prlimit64, {id, operation(), in<rlimit>(), out<rlimit>()}},
    {{SYS_prlimit64, RLIMIT_STACK}, {id, operation(), in<rlimit>(), out<rlimit>()}, executed},
    {SYS_getrusage, {value, out<rusage>()}, {.input = Input::resource_usage}},

    // Scheduling.
    {SYS_getpriority, {value, id}},
    {SYS_setpriority, {value, id}},
    {SYS_ioprio_get, {value, id}},
    {SYS_ioprio_set, {value, id}},
    {SYS_sched_yield},
    {SYS_sched_getaffinity, {id, value, out(by_result(1))}, {.input = Input::number_of_cpus}},
    {SYS_sched_setaffinity, {id, value, in(by_argument(1))}},
    {SYS_sched_getparam, {id, out<int>()}},
    {SYS_sched_setparam, {id, in<int>()}},
    {SYS_sched_getscheduler, {id}},
    {SYS_sched_setscheduler, {id, value, in<int>()}},
    {SYS_sched_getattr, {id, out(by_argument(2))}},
    {SYS_sched_setattr, {id, in_out<uint32_t>()}, writes_on_failure},  // the size, with which the structure starts
    {SYS_sched_get_priority_max},
    {SYS_sched_get_priority_min},
    {SYS_sched_rr_get_interval, {id, out<timespec>()}},
    {SYS_getcpu, {out<unsigned>(Content::cpu_number), out<unsigned>(Content::cpu_number)}, {.input = Input::current_cpu}},

    // Other processes.
    {SYS_process_vm_readv, {id, out(sized(Extent::iovecs, 2))}},
    {SYS_process_vm_writev, {id, in(sized(Extent::iovecs, 2))}, unsupported},
    {SYS_ptrace, {value, id}, unsupported},
    {SYS_kcmp, {id, id}, unsupported},
    {SYS_perf_event_open, {value, id}, unsupported},
    {SYS_move_pages, {id}, unsupported},
    {SYS_migrate_pages, {id}, unsupported},

    // The system.
    {SYS_uname, {out<utsname>()}},
    {SYS_sysinfo, {out<struct sysinfo>(Content::system_info)}, {.input = Input::size_of_memory}},
    {SYS_getrandom, {out(by_result(1), Content::random)}, {.input = Input::random_bytes}},

    // Memory.
    {SYS_brk, {}, {.replaying = Replaying::brk}},
    {SYS_mmap, {value, value, value, value, fd}, {.action = Action::maps, .replaying = Replaying::mmap}},
    {SYS_mremap, {}, {.action = Action::maps, .replaying = Replaying::mremap}},
    {SYS_munmap, {}, executed},
    {SYS_mprotect, {}, executed},
    {SYS_pkey_mprotect, {}, executed},
    {SYS_pkey_alloc, {}, declined(ENOSPC)},
    {SYS_msync},
    {SYS_mincore, {value, value, out(sized(Extent::pages, 1))}, writes_on_failure},
    {SYS_mlock},
    {SYS_mlock2},
    {SYS_munlock},
    {SYS_mlockall},
    {SYS_munlockall},
    {SYS_mbind, {value, value, value, in(sized(Extent::bits, 4))}},
    {SYS_set_mempolicy, {value, in(sized(Extent::bits, 2))}},
    {SYS_get_mempolicy, {out<int>(), out(sized(Extent::bits, 2))}, writes_on_failure},

    // Among the advice that is declined is MADV_FREE, whose pages read as old or as zero, as the kernel pleases.
    {SYS_madvise, {value, value, operation()}, declined(EINVAL)},
    advice_row(MADV_DONTNEED, executed),
    advice_row(MADV_REMOVE, executed),
    advice_row(MADV_DONTFORK, executed),
    advice_row(MADV_DOFORK, executed),
    advice_row(MADV_WIPEONFORK, executed),
    advice_row(MADV_KEEPONFORK, executed),
    advice_row(MADV_NORMAL),
    advice_row(MADV_RANDOM),
    advice_row(MADV_SEQUENTIAL),
    advice_row(MADV_WILLNEED),
    advice_row(MADV_MERGEABLE),
    advice_row(MADV_UNMERGEABLE),
    advice_row(MADV_HUGEPAGE),
    advice_row(MADV_NOHUGEPAGE),
    advice_row(MADV_DONTDUMP),
    advice_row(MADV_DODUMP),
    advice_row(MADV_COLD),
    advice_row(MADV_PAGEOUT),
    advice_row(MADV_POPULATE_READ),
    advice_row(MADV_POPULATE_WRITE),
};
// clang-format on

}  // namespace

std::span<const Syscall> processes() { return process_rows; }

}  // namespace tally::replay::rows
