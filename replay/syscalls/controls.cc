// The calls that are many under one number.
#include <asm/ioctls.h>
#include <asm/prctl.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/prctl.h>

#include "replay/syscalls/syscalls.h"

namespace tally::replay {

// clang-format off
std::vector<SyscallRule> control_syscalls() {
  constexpr uint32_t window_size = 8;
  constexpr uint32_t name_size = 16;
  constexpr uint32_t word = sizeof(int);
  constexpr uint32_t wide = sizeof(uint64_t);
  constexpr uint32_t interface = sizeof(ifreq);
  return {
      {SYS_ioctl, {by_operation(1, 2, {
          // Terminals.
          {TCGETS, sizeof(termios)}, {TCSETS}, {TCSETSW}, {TCSETSF}, {TCGETS2, sizeof(termios2)}, {TCSETS2}, {TCSETSW2},
          {TCSETSF2}, {TCSBRK}, {TCXONC}, {TCFLSH}, {TIOCGWINSZ, window_size}, {TIOCSWINSZ}, {TIOCGPGRP, word},
          {TIOCSPGRP}, {TIOCGSID, word}, {TIOCSCTTY}, {TIOCNOTTY}, {TIOCGPTN, word}, {TIOCSPTLCK}, {TIOCGPTPEER},
          {TIOCPKT}, {TIOCEXCL}, {TIOCNXCL}, {TIOCOUTQ, word}, {TIOCMGET, word}, {TIOCGETD, word},
          // Any descriptor.
          {FIONREAD, word}, {FIONBIO}, {FIOASYNC}, {FIOCLEX}, {FIONCLEX},
          // Files and disks.
          {FICLONE}, {FICLONERANGE}, {FS_IOC_GETFLAGS, wide}, {FS_IOC_SETFLAGS}, {FS_IOC_GETVERSION, wide},
          {FIGETBSZ, word}, {BLKGETSIZE64, wide}, {BLKSSZGET, word},
          // Network interfaces.
          {SIOCGIFNAME, interface}, {SIOCGIFINDEX, interface}, {SIOCGIFFLAGS, interface}, {SIOCGIFADDR, interface},
          {SIOCGIFNETMASK, interface}, {SIOCGIFBRDADDR, interface}, {SIOCGIFHWADDR, interface}, {SIOCGIFMTU, interface},
          {SIOCGIFTXQLEN, interface}, {SIOCATMARK, word}})}},
      {SYS_fcntl, {by_operation(1, 2, {
          {F_DUPFD}, {F_DUPFD_CLOEXEC}, {F_GETFD}, {F_SETFD}, {F_GETFL}, {F_SETFL}, {F_GETLK, sizeof(flock)}, {F_SETLK},
          {F_SETLKW}, {F_OFD_GETLK, sizeof(flock)}, {F_OFD_SETLK}, {F_OFD_SETLKW}, {F_GETOWN}, {F_SETOWN},
          {F_GETOWN_EX, sizeof(f_owner_ex)}, {F_SETOWN_EX}, {F_GETSIG}, {F_SETSIG}, {F_GETLEASE}, {F_SETLEASE},
          {F_NOTIFY}, {F_GETPIPE_SZ}, {F_SETPIPE_SZ}, {F_ADD_SEALS}, {F_GET_SEALS}})}},
      {SYS_prctl, {by_operation(0, 1, {
          {PR_SET_NAME}, {PR_GET_NAME, name_size}, {PR_SET_PDEATHSIG}, {PR_GET_PDEATHSIG, word}, {PR_GET_DUMPABLE},
          {PR_SET_DUMPABLE}, {PR_GET_KEEPCAPS}, {PR_SET_KEEPCAPS}, {PR_CAPBSET_READ}, {PR_CAPBSET_DROP},
          {PR_CAP_AMBIENT}, {PR_GET_SECUREBITS}, {PR_GET_SECCOMP}, {PR_GET_NO_NEW_PRIVS}, {PR_SET_NO_NEW_PRIVS},
          {PR_GET_TIMERSLACK}, {PR_SET_TIMERSLACK}, {PR_SET_CHILD_SUBREAPER}, {PR_GET_CHILD_SUBREAPER, word},
          {PR_GET_THP_DISABLE}, {PR_SET_THP_DISABLE}, {PR_SET_PTRACER}, {PR_SET_VMA}, {PR_GET_TID_ADDRESS, wide}})}},
      {SYS_arch_prctl, {by_operation(0, 1, {
          {ARCH_SET_FS}, {ARCH_GET_FS, wide}, {ARCH_GET_CPUID}, {ARCH_GET_XCOMP_SUPP, wide},
          {ARCH_GET_XCOMP_PERM, wide}, {ARCH_REQ_XCOMP_PERM}})}},
  };
}
// clang-format on

}  // namespace tally::replay
