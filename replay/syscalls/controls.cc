// ioctl, fcntl, prctl and arch_prctl, each of which is many calls under one number.
#include <asm/ioctls.h>
#include <asm/prctl.h>
#include <asm/sockios.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/prctl.h>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr Syscall ioctl_row(uint32_t code, Argument argument = {}, Argument file = fd) {
  return {{SYS_ioctl, code}, {file, operation(), argument}, writes_on_failure};
}
constexpr Syscall fcntl_row(uint32_t code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_fcntl, code}, {fd, operation(), argument}, traits};
}
constexpr Syscall prctl_row(uint32_t code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_prctl, code}, {operation(), argument}, traits};
}
constexpr Syscall arch_prctl_row(uint32_t code, Argument argument = {}, Traits traits = {}) {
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
  return ioctl_row(_IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, size), in_out(bytes(size), pidfd_ids));
}

// clang-format off
constexpr Syscall control_rows[] = {
    {SYS_ioctl, {fd, operation()}, if_it_fails},
    // Terminals.
    ioctl_row(TCGETS, out<termios>()),
    ioctl_row(TCSETS, in<termios>()),
    ioctl_row(TCSETSW, in<termios>()),
    ioctl_row(TCSETSF, in<termios>()),
    ioctl_row(TCGETS2, out<termios2>()),
    ioctl_row(TCSETS2, in<termios2>()),
    ioctl_row(TCSETSW2, in<termios2>()),
    ioctl_row(TCSETSF2, in<termios2>()),
    ioctl_row(TCSBRK),
    ioctl_row(TCXONC),
    ioctl_row(TCFLSH),
    ioctl_row(TIOCGWINSZ, out(bytes(window_size))),
    ioctl_row(TIOCSWINSZ, in(bytes(window_size))),
    ioctl_row(TIOCGPGRP, out<pid_t>(returned_id)),
    ioctl_row(TIOCSPGRP, in<pid_t>(given_id)),
    ioctl_row(TIOCGSID, out<pid_t>(returned_id)),
    ioctl_row(TIOCSCTTY),
    ioctl_row(TIOCNOTTY),
    ioctl_row(TIOCGPTN, out<int>()),
    ioctl_row(TIOCSPTLCK, in<int>()),
    ioctl_row(TIOCGPTPEER),
    ioctl_row(TIOCPKT, in<int>()),
    ioctl_row(TIOCEXCL),
    ioctl_row(TIOCNXCL),
    ioctl_row(TIOCOUTQ, out<int>()),
    ioctl_row(TIOCMGET, out<int>()),
    ioctl_row(TIOCGETD, out<int>()),
    // Any descriptor.
    ioctl_row(FIONREAD, out<int>()),
    ioctl_row(FIONBIO, in<int>()),
    ioctl_row(FIOASYNC, in<int>()),
    ioctl_row(FIOCLEX),
    ioctl_row(FIONCLEX),
    // Files and disks.
    ioctl_row(FICLONE, fd, changed_fd),
    ioctl_row(FICLONERANGE, in<file_clone_range>(), changed_fd),
    ioctl_row(FS_IOC_GETFLAGS, out<long>()),
    ioctl_row(FS_IOC_SETFLAGS, in<int>()),
    ioctl_row(FS_IOC_GETVERSION, out<long>()),
    ioctl_row(FIGETBSZ, out<int>()),
    ioctl_row(BLKGETSIZE64, out<uint64_t>()),
    ioctl_row(BLKSSZGET, out<int>()),
    // Sockets and network interfaces.
    ioctl_row(FIOGETOWN, out<pid_t>(returned_id)),
    ioctl_row(FIOSETOWN, in<pid_t>(given_id)),
    ioctl_row(SIOCGPGRP, out<pid_t>(returned_id)),
    ioctl_row(SIOCSPGRP, in<pid_t>(given_id)),
    ioctl_row(SIOCGSTAMP_OLD, out<timeval>(Content::timeval_stamp)),
    ioctl_row(SIOCGSTAMPNS_OLD, out<timespec>(Content::timespec_stamp)),
    ioctl_row(SIOCATMARK, out<int>()),
    ioctl_row(SIOCGIFNAME, in_out<ifreq>()),
    ioctl_row(SIOCGIFINDEX, in_out<ifreq>()),
    ioctl_row(SIOCGIFFLAGS, in_out<ifreq>()),
    ioctl_row(SIOCGIFADDR, in_out<ifreq>()),
    ioctl_row(SIOCGIFNETMASK, in_out<ifreq>()),
    ioctl_row(SIOCGIFBRDADDR, in_out<ifreq>()),
    ioctl_row(SIOCGIFHWADDR, in_out<ifreq>()),
    ioctl_row(SIOCGIFMTU, in_out<ifreq>()),
    ioctl_row(SIOCGIFTXQLEN, in_out<ifreq>()),
    // Processes.
    pidfd_info_row(64),
    pidfd_info_row(72),
    pidfd_info_row(80),

    {SYS_fcntl, {fd, operation()}, if_it_fails},
    fcntl_row(F_DUPFD),
    fcntl_row(F_DUPFD_CLOEXEC),
    fcntl_row(F_GETFD),
    fcntl_row(F_SETFD),
    fcntl_row(F_GETFL),
    fcntl_row(F_SETFL),
    fcntl_row(F_GETLK, in_out<flock>(lock_holder)),
    fcntl_row(F_SETLK, in<flock>()),
    fcntl_row(F_SETLKW, in<flock>(), blocks),
    fcntl_row(F_OFD_GETLK, in_out<flock>(lock_holder)),
    fcntl_row(F_OFD_SETLK, in<flock>()),
    fcntl_row(F_OFD_SETLKW, in<flock>(), blocks),
    fcntl_row(F_GETOWN, value, {.returns = Returns::id_or_group}),
    fcntl_row(F_SETOWN, id),
    fcntl_row(F_GETOWN_EX, out<f_owner_ex>(returned_owner)),
    fcntl_row(F_SETOWN_EX, in<f_owner_ex>(given_owner)),
    fcntl_row(F_GETSIG),
    fcntl_row(F_SETSIG),
    fcntl_row(F_GETLEASE),
    fcntl_row(F_SETLEASE),
    fcntl_row(F_NOTIFY, value, {.input = Input::file_changes}),
    fcntl_row(F_GETPIPE_SZ),
    fcntl_row(F_SETPIPE_SZ),
    fcntl_row(F_ADD_SEALS),
    fcntl_row(F_GET_SEALS),

    {SYS_prctl, {operation()}, if_it_fails},
    prctl_row(PR_SET_NAME, text, executed),
    prctl_row(PR_GET_NAME, out(bytes(thread_name_size))),
    prctl_row(PR_SET_PDEATHSIG),
    prctl_row(PR_GET_PDEATHSIG, out<int>()),
    prctl_row(PR_GET_DUMPABLE),
    prctl_row(PR_SET_DUMPABLE),
    prctl_row(PR_GET_KEEPCAPS),
    prctl_row(PR_SET_KEEPCAPS),
    prctl_row(PR_CAPBSET_READ),
    prctl_row(PR_CAPBSET_DROP),
    prctl_row(PR_CAP_AMBIENT),
    prctl_row(PR_GET_SECUREBITS),
    prctl_row(PR_GET_SECCOMP),
    prctl_row(PR_GET_NO_NEW_PRIVS),
    prctl_row(PR_SET_NO_NEW_PRIVS),
    prctl_row(PR_GET_TIMERSLACK),
    prctl_row(PR_SET_TIMERSLACK),
    prctl_row(PR_SET_CHILD_SUBREAPER),
    prctl_row(PR_GET_CHILD_SUBREAPER, out<int>()),
    prctl_row(PR_GET_THP_DISABLE),
    prctl_row(PR_SET_THP_DISABLE),
    prctl_row(PR_SET_PTRACER, id),
    prctl_row(PR_SET_VMA),
    prctl_row(PR_GET_TID_ADDRESS, out<uint64_t>()),

    {SYS_arch_prctl, {operation()}, if_it_fails},
    arch_prctl_row(ARCH_SET_FS, {Role::segment_base}),
    arch_prctl_row(ARCH_SET_GS, {Role::segment_base}),
    arch_prctl_row(ARCH_GET_GS, out<uint64_t>()),
    arch_prctl_row(ARCH_GET_FS, out<uint64_t>()),
    arch_prctl_row(ARCH_GET_CPUID),
    arch_prctl_row(ARCH_GET_XCOMP_SUPP, out<uint64_t>()),
    arch_prctl_row(ARCH_GET_XCOMP_PERM, out<uint64_t>()),
    arch_prctl_row(ARCH_REQ_XCOMP_PERM, value, executed),
};
// clang-format on

}  // namespace

std::span<const Syscall> controls() { return control_rows; }

}  // namespace tally::replay::rows
