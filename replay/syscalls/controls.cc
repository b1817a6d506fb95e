// ioctl, fcntl, prctl and arch_prctl, each of which is many calls under one number.
#include <asm/ioctls.h>
#include <asm/prctl.h>
#include <asm/sockios.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/nsfs.h>
#include <linux/perf_event.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/prctl.h>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr Syscall ioctl_row(Operation code, Argument argument = {}, Argument file = fd) {
  return {{SYS_ioctl, code}, {file, operation(), argument}, writes_on_failure};
}
constexpr Syscall fcntl_row(Operation code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_fcntl, code}, {fd, operation(), argument}, traits};
}
constexpr Syscall prctl_row(Operation code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_prctl, code}, {operation(), argument}, traits};
}
constexpr Syscall arch_prctl_row(Operation code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_arch_prctl, code}, {operation(), argument}, traits};
}

constexpr uint32_t window_size = 8;
constexpr uint32_t thread_name_size = 16;
constexpr std::array lock_holder = {Field{Field::returned_id, offsetof(flock, l_pid)}};
constexpr std::array given_owner = {Field{Field::given_id, offsetof(f_owner_ex, pid)}};
constexpr std::array returned_owner = {Field{Field::returned_id, offsetof(f_owner_ex, pid)}};

// PIDFD_GET_INFO is newer than Debian 12's headers. Its structure has grown, and its size is part of the code.
constexpr std::array pidfd_ids = {Field{Field::returned_id, 16}, Field{Field::returned_id, 20},
                                  Field{Field::returned_id, 24}};
constexpr Syscall pidfd_info_row(uint32_t size) {
  return ioctl_row({_IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, size), "PIDFD_GET_INFO"}, in_out(bytes(size), pidfd_ids));
}

// clang-format off
constexpr Syscall control_rows[] = {
    {SYS_ioctl, {fd, operation(), guessed}, guessing},
    // Terminals.
    ioctl_row(NAMED(TCGETS), out<termios>()),
    ioctl_row(NAMED(TCSETS), in<termios>()),
    ioctl_row(NAMED(TCSETSW), in<termios>()),
    ioctl_row(NAMED(TCSETSF), in<termios>()),
    ioctl_row(NAMED(TCGETS2), out<termios2>()),
    ioctl_row(NAMED(TCSETS2), in<termios2>()),
    ioctl_row(NAMED(TCSETSW2), in<termios2>()),
    ioctl_row(NAMED(TCSETSF2), in<termios2>()),
    ioctl_row(NAMED(TCSBRK)),
    ioctl_row(NAMED(TCXONC)),
    ioctl_row(NAMED(TCFLSH)),
    ioctl_row(NAMED(TIOCGWINSZ), out(bytes(window_size))),
    ioctl_row(NAMED(TIOCSWINSZ), in(bytes(window_size))),
    ioctl_row(NAMED(TIOCGPGRP), out<pid_t>(returned_id)),
    ioctl_row(NAMED(TIOCSPGRP), in<pid_t>(given_id)),
    ioctl_row(NAMED(TIOCGSID), out<pid_t>(returned_id)),
    ioctl_row(NAMED(TIOCSCTTY)),
    ioctl_row(NAMED(TIOCNOTTY)),
    ioctl_row(NAMED(TIOCGPTN), out<int>()),
    ioctl_row(NAMED(TIOCSPTLCK), in<int>()),
    ioctl_row(NAMED(TIOCGPTPEER)),
    ioctl_row(NAMED(TIOCPKT), in<int>()),
    ioctl_row(NAMED(TIOCEXCL)),
    ioctl_row(NAMED(TIOCNXCL)),
    ioctl_row(NAMED(TIOCOUTQ), out<int>()),
    ioctl_row(NAMED(TIOCMGET), out<int>()),
    ioctl_row(NAMED(TIOCGETD), out<int>()),
    ioctl_row(NAMED(TIOCSETD), in<int>()),
    ioctl_row(NAMED(TIOCMSET), in<int>()),
    ioctl_row(NAMED(TIOCMBIS), in<int>()),
    ioctl_row(NAMED(TIOCMBIC), in<int>()),
    ioctl_row(NAMED(TIOCGPKT), out<int>()),
    ioctl_row(NAMED(TIOCGPTLCK), out<int>()),
    ioctl_row(NAMED(TIOCGEXCL), out<int>()),
    ioctl_row(NAMED(TIOCGDEV), out<int>()),
    ioctl_row(NAMED(TIOCGSOFTCAR), out<int>()),
    ioctl_row(NAMED(TIOCGLCKTRMIOS), out<termios>()),
    ioctl_row(NAMED(TIOCSLCKTRMIOS), in<termios>()),
    ioctl_row(NAMED(TIOCSTI), in<char>()),
    ioctl_row(NAMED(TIOCSIG)),
    ioctl_row(NAMED(TIOCSBRK)),
    ioctl_row(NAMED(TIOCCBRK)),
    ioctl_row(NAMED(TCSBRKP)),
    // Any descriptor.
    ioctl_row(NAMED(FIONREAD), out<int>()),
    ioctl_row(NAMED(FIONBIO), in<int>()),
    ioctl_row(NAMED(FIOASYNC), in<int>()),
    ioctl_row(NAMED(FIOCLEX)),
    ioctl_row(NAMED(FIONCLEX)),
    // Files and disks.
    ioctl_row(NAMED(FICLONE), fd, changed_fd),
    ioctl_row(NAMED(FICLONERANGE), in<file_clone_range>(), changed_fd),
    ioctl_row(NAMED(FS_IOC_GETFLAGS), out<long>()),
    ioctl_row(NAMED(FS_IOC_SETFLAGS), in<int>()),
    ioctl_row(NAMED(FS_IOC_GETVERSION), out<long>()),
    ioctl_row(NAMED(FS_IOC_FSGETXATTR), out<fsxattr>()),
    ioctl_row(NAMED(FS_IOC_FSSETXATTR), in<fsxattr>()),
    ioctl_row(NAMED(FIOQSIZE), out<uint64_t>()),
    ioctl_row(NAMED(FIGETBSZ), out<int>()),
    ioctl_row(NAMED(BLKGETSIZE64), out<uint64_t>()),
    ioctl_row(NAMED(BLKSSZGET), out<int>()),
    ioctl_row(NAMED(BLKPBSZGET), out<int>()),
    ioctl_row(NAMED(BLKIOMIN), out<int>()),
    ioctl_row(NAMED(BLKIOOPT), out<int>()),
    ioctl_row(NAMED(BLKALIGNOFF), out<int>()),
    ioctl_row(NAMED(BLKROGET), out<int>()),
    ioctl_row(NAMED(RNDGETENTCNT), out<int>()),
    ioctl_row(NAMED(BLKGETSIZE), out<long>()),
    // Sockets and network interfaces.
    ioctl_row(NAMED(FIOGETOWN), out<pid_t>(returned_id)),
    ioctl_row(NAMED(FIOSETOWN), in<pid_t>(given_id)),
    ioctl_row(NAMED(SIOCGPGRP), out<pid_t>(returned_id)),
    ioctl_row(NAMED(SIOCSPGRP), in<pid_t>(given_id)),
    ioctl_row(NAMED(SIOCGSTAMP_OLD), out<timeval>(Content::timeval_stamp)),
    ioctl_row(NAMED(SIOCGSTAMPNS_OLD), out<timespec>(Content::timespec_stamp)),
    ioctl_row(NAMED(SIOCATMARK), out<int>()),
    ioctl_row(NAMED(SIOCGIFNAME), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFINDEX), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFFLAGS), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFADDR), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFNETMASK), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFBRDADDR), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFHWADDR), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFMTU), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFTXQLEN), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFDSTADDR), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFMETRIC), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCGIFMAP), in_out<ifreq>()),
    ioctl_row(NAMED(SIOCSIFFLAGS), in<ifreq>()),
    ioctl_row(NAMED(SIOCSIFADDR), in<ifreq>()),
    ioctl_row(NAMED(SIOCSIFNETMASK), in<ifreq>()),
    ioctl_row(NAMED(SIOCSIFMTU), in<ifreq>()),
    ioctl_row(NAMED(SIOCGIFCONF), in_out(sized(Extent::interfaces))),
    ioctl_row(NAMED(SIOCOUTQNSD), out<int>()),
    // Counters.
    ioctl_row(NAMED(PERF_EVENT_IOC_ENABLE)),
    ioctl_row(NAMED(PERF_EVENT_IOC_DISABLE)),
    ioctl_row(NAMED(PERF_EVENT_IOC_RESET)),
    ioctl_row(NAMED(PERF_EVENT_IOC_REFRESH)),
    ioctl_row(NAMED(PERF_EVENT_IOC_PERIOD), in<uint64_t>()),
    ioctl_row(NAMED(PERF_EVENT_IOC_ID), out<uint64_t>()),
    // Processes and namespaces.
    ioctl_row(NAMED(NS_GET_USERNS)),
    ioctl_row(NAMED(NS_GET_PARENT)),
    ioctl_row(NAMED(NS_GET_NSTYPE)),
    ioctl_row(NAMED(NS_GET_OWNER_UID), out<uid_t>()),
    pidfd_info_row(64),
    pidfd_info_row(72),
    pidfd_info_row(80),

    {SYS_fcntl, {fd, operation(), guessed}, guessing},
    fcntl_row(NAMED(F_DUPFD)),
    fcntl_row(NAMED(F_DUPFD_CLOEXEC)),
    fcntl_row(NAMED(F_GETFD)),
    fcntl_row(NAMED(F_SETFD)),
    fcntl_row(NAMED(F_GETFL)),
    fcntl_row(NAMED(F_SETFL)),
    fcntl_row(NAMED(F_GETLK), in_out<flock>(lock_holder)),
    fcntl_row(NAMED(F_SETLK), in<flock>()),
    fcntl_row(NAMED(F_SETLKW), in<flock>(), blocks),
    fcntl_row(NAMED(F_OFD_GETLK), in_out<flock>(lock_holder)),
    fcntl_row(NAMED(F_OFD_SETLK), in<flock>()),
    fcntl_row(NAMED(F_OFD_SETLKW), in<flock>(), blocks),
    fcntl_row(NAMED(F_GETOWN), value, {.returns = Returns::id_or_group}),
    fcntl_row(NAMED(F_SETOWN), id),
    fcntl_row(NAMED(F_GETOWN_EX), out<f_owner_ex>(returned_owner)),
    fcntl_row(NAMED(F_SETOWN_EX), in<f_owner_ex>(given_owner)),
    fcntl_row(NAMED(F_GETSIG)),
    fcntl_row(NAMED(F_SETSIG)),
    fcntl_row(NAMED(F_GETLEASE)),
    fcntl_row(NAMED(F_SETLEASE)),
    fcntl_row(NAMED(F_NOTIFY), value, {.input = Input::file_changes}),
    fcntl_row(NAMED(F_GETPIPE_SZ)),
    fcntl_row(NAMED(F_SETPIPE_SZ)),
    fcntl_row(NAMED(F_ADD_SEALS)),
    fcntl_row(NAMED(F_GET_SEALS)),
    fcntl_row(NAMED(F_GET_RW_HINT), out<uint64_t>()),
    fcntl_row(NAMED(F_SET_RW_HINT), in<uint64_t>()),
    // Newer than Debian 12's headers.
    fcntl_row({1027, "F_DUPFD_QUERY"}, fd),
    fcntl_row({1028, "F_CREATED_QUERY"}),

    {SYS_prctl, {operation(), guessed, guessed, guessed, guessed}, guessing},
    prctl_row(NAMED(PR_SET_NAME), text, executed),
    prctl_row(NAMED(PR_GET_NAME), out(bytes(thread_name_size))),
    prctl_row(NAMED(PR_SET_PDEATHSIG)),
    prctl_row(NAMED(PR_GET_PDEATHSIG), out<int>()),
    prctl_row(NAMED(PR_GET_DUMPABLE)),
    prctl_row(NAMED(PR_SET_DUMPABLE)),
    prctl_row(NAMED(PR_GET_KEEPCAPS)),
    prctl_row(NAMED(PR_SET_KEEPCAPS)),
    prctl_row(NAMED(PR_CAPBSET_READ)),
    prctl_row(NAMED(PR_CAPBSET_DROP)),
    prctl_row(NAMED(PR_CAP_AMBIENT)),
    prctl_row(NAMED(PR_GET_SECUREBITS)),
    prctl_row(NAMED(PR_GET_SECCOMP)),
    prctl_row(NAMED(PR_GET_NO_NEW_PRIVS)),
    prctl_row(NAMED(PR_SET_NO_NEW_PRIVS)),
    prctl_row(NAMED(PR_GET_TIMERSLACK)),
    prctl_row(NAMED(PR_SET_TIMERSLACK)),
    prctl_row(NAMED(PR_SET_CHILD_SUBREAPER)),
    prctl_row(NAMED(PR_GET_CHILD_SUBREAPER), out<int>()),
    prctl_row(NAMED(PR_GET_THP_DISABLE)),
    prctl_row(NAMED(PR_SET_THP_DISABLE)),
    prctl_row(NAMED(PR_SET_PTRACER), id),
    prctl_row(NAMED(PR_SET_VMA)),
    prctl_row(NAMED(PR_GET_TID_ADDRESS), out<uint64_t>()),
    prctl_row(NAMED(PR_SET_SECCOMP)),
    prctl_row(NAMED(PR_SET_SYSCALL_USER_DISPATCH)),
    prctl_row(NAMED(PR_SET_SECUREBITS)),
    prctl_row(NAMED(PR_GET_TIMING)),
    prctl_row(NAMED(PR_SET_TIMING)),
    prctl_row(NAMED(PR_MCE_KILL)),
    prctl_row(NAMED(PR_MCE_KILL_GET)),
    prctl_row(NAMED(PR_GET_SPECULATION_CTRL)),
    prctl_row(NAMED(PR_SET_SPECULATION_CTRL)),
    prctl_row(NAMED(PR_GET_IO_FLUSHER)),
    prctl_row(NAMED(PR_SET_IO_FLUSHER)),
    prctl_row(NAMED(PR_TASK_PERF_EVENTS_DISABLE)),
    prctl_row(NAMED(PR_TASK_PERF_EVENTS_ENABLE)),
    prctl_row(NAMED(PR_GET_TSC), out<int>()),
    prctl_row(NAMED(PR_SET_TSC), value, declined(EINVAL)),  // Tally performs rdtsc itself, so it would not fault
    // Newer than Debian 12's headers.
    prctl_row({65, "PR_SET_MDWE"}),
    prctl_row({66, "PR_GET_MDWE"}),
    prctl_row({67, "PR_SET_MEMORY_MERGE"}),
    prctl_row({68, "PR_GET_MEMORY_MERGE"}),
    prctl_row({0x41555856, "PR_GET_AUXV"}, out(by_result(2))),

    // The others change the process in ways that a replay would lack, as by mapping a vDSO.
    {SYS_arch_prctl, {operation()}, declined(EINVAL)},
    arch_prctl_row(NAMED(ARCH_SET_FS), {Role::segment_base}),
    arch_prctl_row(NAMED(ARCH_SET_GS), {Role::segment_base}),
    arch_prctl_row(NAMED(ARCH_GET_GS), out<uint64_t>()),
    arch_prctl_row(NAMED(ARCH_GET_FS), out<uint64_t>()),
    arch_prctl_row(NAMED(ARCH_GET_CPUID)),
    arch_prctl_row(NAMED(ARCH_SET_CPUID), value, declined(ENODEV)),  // as on a CPU that cannot make cpuid fault
    arch_prctl_row(NAMED(ARCH_GET_XCOMP_GUEST_PERM), out<uint64_t>()),
    arch_prctl_row(NAMED(ARCH_REQ_XCOMP_GUEST_PERM)),
    arch_prctl_row(NAMED(ARCH_GET_XCOMP_SUPP), out<uint64_t>()),
    arch_prctl_row(NAMED(ARCH_GET_XCOMP_PERM), out<uint64_t>()),
    arch_prctl_row(NAMED(ARCH_REQ_XCOMP_PERM), value, executed),
};
// clang-format on

}  // namespace

std::span<const Syscall> controls() { return control_rows; }

}  // namespace tally::replay::rows
