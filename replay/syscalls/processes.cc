// Processes and threads, their resources and their memory.
#include <linux/capability.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <csignal>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr uint32_t collapse_advice = 25;  // newer than Debian 12's C library

constexpr Argument child_usage = out<rusage>(Content::resource_usage);
constexpr Argument spawn_request = out(sized(Extent::spawn));
constexpr std::array capability_owner = {Field{Field::given_id, offsetof(__user_cap_header_struct, pid)}};
constexpr Argument capability_header = in_out<__user_cap_header_struct>(capability_owner);
using Capabilities = __user_cap_data_struct[2];

constexpr Traits spawning{
    .action = Action::spawns, .input = Input::order_of_threads, .returns = Returns::id, .writes_on_failure = true};
constexpr Traits gives_id{.returns = Returns::id};
constexpr Traits gives_own_id{.input = Input::ids, .returns = Returns::id};
constexpr Traits unavailable{.blocking = Blocking::unavailable, .replaying = Replaying::declined, .error = ENOSYS};

constexpr Syscall futex_row(SyscallKey key, Argument word, Argument wait = {}, Argument other_word = {}) {
  return {key,
          {word, operation(FUTEX_CMD_MASK), value, wait, other_word},
          {.blocking = Blocking::futex, .writes_on_failure = true, .error = ETIMEDOUT}};
}
constexpr Syscall advice_row(Operation advice, Traits traits = {}) {
  return {{SYS_madvise, advice}, {value, value, operation()}, traits};
}
constexpr Syscall remote_advice_row(Operation advice, Traits traits = {}) {
  return {{SYS_process_madvise, advice}, {fd, value, value, operation()}, traits};
}
constexpr Syscall ptrace_row(Operation code, Argument data = {}) {
  return {{SYS_ptrace, code}, {operation(), id, value, data}};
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
    futex_row({SYS_futex, NAMED(FUTEX_WAIT)}, in<uint32_t>(), timeout()),
    futex_row({SYS_futex, NAMED(FUTEX_WAIT_BITSET)}, in<uint32_t>(), timeout(TimeoutForm::futex_deadline)),
    futex_row({SYS_futex, NAMED(FUTEX_WAKE_OP)}, in<uint32_t>(), value, in_out<uint32_t>()),
    futex_row({SYS_futex, NAMED(FUTEX_LOCK_PI)}, in_out<uint32_t>(), timeout(TimeoutForm::date)),
    futex_row({SYS_futex, NAMED(FUTEX_LOCK_PI2)}, in_out<uint32_t>(), timeout(TimeoutForm::futex_deadline)),
    futex_row({SYS_futex, NAMED(FUTEX_TRYLOCK_PI)}, in_out<uint32_t>()),
    futex_row({SYS_futex, NAMED(FUTEX_UNLOCK_PI)}, in_out<uint32_t>()),
    {SYS_futex_waitv, {}, unavailable},
    {newer::futex_wake, {}, unavailable},
    {newer::futex_wait, {}, unavailable},
    {newer::futex_requeue, {}, unavailable},
    {SYS_set_tid_address, {{Role::cleared_tid}}, gives_id},
    {SYS_set_robust_list},
    {SYS_get_robust_list, {id, out<uint64_t>(), out<uint64_t>()}},
    {SYS_membarrier},
    {SYS_modify_ldt, {operation(), in(by_argument(2))}, executed},
    {{SYS_modify_ldt, {0, "read"}}, {operation(), out(by_result(2))}},
    {{SYS_modify_ldt, {2, "read the default"}}, {operation(), out(by_result(2))}},
    {newer::map_shadow_stack, {}, declined(ENOSYS)},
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
    {{SYS_setrlimit, NAMED(RLIMIT_STACK)}, {operation(), in<rlimit>()}, executed},
    {SYS_prlimit64, {id, operation(), in<rlimit>(), out<rlimit>()}},
    {{SYS_prlimit64, NAMED(RLIMIT_STACK)}, {id, operation(), in<rlimit>(), out<rlimit>()}, executed},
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
    {SYS_process_vm_writev, {id, in(sized(Extent::iovecs, 2))}},
    {SYS_process_mrelease, {fd}},
    {SYS_kcmp, {id, id}},
    {SYS_perf_event_open, {in_out<uint32_t[2]>(), id}, writes_on_failure},  // its type, and then its size
    {SYS_move_pages, {id, value, value, value, out(by_argument(1, sizeof(int)))}, writes_on_failure},
    {SYS_migrate_pages, {id}},
    {SYS_process_madvise, {fd, value, value, operation()}, declined(EINVAL)},
    remote_advice_row(NAMED(MADV_COLD)),
    remote_advice_row(NAMED(MADV_PAGEOUT)),
    remote_advice_row(NAMED(MADV_WILLNEED)),
    remote_advice_row({collapse_advice, "MADV_COLLAPSE"}),

    // A replay has no tracer but Tally, so these are the requests that leave a thread's registers and course alone.
    {SYS_ptrace, {operation(), id}, if_it_fails},
    ptrace_row(NAMED(PTRACE_ATTACH)),
    ptrace_row(NAMED(PTRACE_SEIZE)),
    ptrace_row(NAMED(PTRACE_INTERRUPT)),
    ptrace_row(NAMED(PTRACE_DETACH)),
    ptrace_row(NAMED(PTRACE_PEEKTEXT), out<uint64_t>()),
    ptrace_row(NAMED(PTRACE_PEEKDATA), out<uint64_t>()),
    ptrace_row(NAMED(PTRACE_PEEKUSER), out<uint64_t>()),
    ptrace_row(NAMED(PTRACE_GETREGS), out<elf_gregset_t>()),
    ptrace_row(NAMED(PTRACE_GETFPREGS), out<elf_fpregset_t>()),
    ptrace_row(NAMED(PTRACE_GETREGSET), in_out(sized(Extent::iovec))),
    ptrace_row(NAMED(PTRACE_GETSIGINFO), out<siginfo_t>()),
    ptrace_row(NAMED(PTRACE_GETSIGMASK), out<uint64_t>()),
    ptrace_row(NAMED(PTRACE_GETEVENTMSG), out<uint64_t>()),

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
    {SYS_pkey_free},
    {SYS_remap_file_pages, {}, executed},
    {newer::mseal},  // a replay need not seal anything, since it skips the calls that fail
    {SYS_userfaultfd, {}, declined(ENOSYS)},  // a thread would wait for another in the middle of an instruction
    {SYS_msync},
    {SYS_mincore, {value, value, out(sized(Extent::pages, 1))}, writes_on_failure},
    {SYS_mlock},
    {SYS_mlock2},
    {SYS_munlock},
    {SYS_mlockall},
    {SYS_munlockall},
    {SYS_mbind, {value, value, value, in(sized(Extent::bits, 4))}},
    {SYS_set_mempolicy, {value, in(sized(Extent::bits, 2))}},
    {SYS_set_mempolicy_home_node},
    {SYS_get_mempolicy, {out<int>(), out(sized(Extent::bits, 2))}, writes_on_failure},

    {SYS_madvise, {value, value, operation()}, declined(EINVAL)},
    advice_row(NAMED(MADV_DONTNEED), executed),
    advice_row(NAMED(MADV_DONTNEED_LOCKED), executed),
    advice_row(NAMED(MADV_REMOVE), executed),
    advice_row(NAMED(MADV_DONTFORK), executed),
    advice_row(NAMED(MADV_DOFORK), executed),
    advice_row(NAMED(MADV_WIPEONFORK), executed),
    advice_row(NAMED(MADV_KEEPONFORK), executed),
    advice_row(NAMED(MADV_NORMAL)),
    advice_row(NAMED(MADV_RANDOM)),
    advice_row(NAMED(MADV_SEQUENTIAL)),
    advice_row(NAMED(MADV_WILLNEED)),
    advice_row(NAMED(MADV_MERGEABLE)),
    advice_row(NAMED(MADV_UNMERGEABLE)),
    advice_row(NAMED(MADV_HUGEPAGE)),
    advice_row(NAMED(MADV_NOHUGEPAGE)),
    advice_row(NAMED(MADV_DONTDUMP)),
    advice_row(NAMED(MADV_DODUMP)),
    advice_row(NAMED(MADV_COLD)),
    advice_row(NAMED(MADV_PAGEOUT)),
    advice_row(NAMED(MADV_POPULATE_READ)),
    advice_row(NAMED(MADV_POPULATE_WRITE)),
    advice_row({collapse_advice, "MADV_COLLAPSE"}),
    advice_row(NAMED(MADV_FREE), declined(EINVAL)),  // its pages read as old or as zero, as the kernel pleases
};
// clang-format on

}  // namespace

std::span<const Syscall> processes() { return process_rows; }

}  // namespace tally::replay::rows
