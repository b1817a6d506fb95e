#include "pmu/values/syscall_signatures.h"

#include <algorithm>

#include "core/text.h"

namespace tally::pmu::values {
namespace {

// The names of some calls, and their parameters. The character before each parameter gives its type:
//   #  descriptor    "  path     -  int     ~  long    +  size    =  unsigned int
//   *  pointer       |  flags    ^  mode
struct SyscallRow {
  std::string_view names;
  std::string_view parameters;
};

constexpr auto syscall_rows = std::to_array<SyscallRow>({
    {"read write", "#fd *buf +count"},
    {"pread64 pwrite64", "#fd *buf +count ~offset"},
    {"readv writev", "#fd *iov -iovcnt"},
    {"preadv pwritev", "#fd *iov -iovcnt ~offset"},
    {"preadv2 pwritev2", "#fd *iov -iovcnt ~offset ~offset_high |flags"},
    {"open", "\"path |flags ^mode"},
    {"openat", "#dirfd \"path |flags ^mode"},
    {"openat2", "#dirfd \"path *how +size"},
    {"creat mkdir chmod", "\"path ^mode"},
    {"close dup fsync fdatasync syncfs fchdir", "#fd"},
    {"close_range", "=first =last |flags"},
    {"dup2", "#oldfd #newfd"},
    {"dup3", "#oldfd #newfd |flags"},
    {"lseek", "#fd ~offset -whence"},
    {"stat lstat statfs", "\"path *buf"},
    {"fstat fstatfs", "#fd *buf"},
    {"newfstatat", "#dirfd \"path *buf |flags"},
    {"statx", "#dirfd \"path |flags |mask *buf"},
    {"access", "\"path |mode"},
    {"faccessat", "#dirfd \"path |mode"},
    {"faccessat2", "#dirfd \"path |mode |flags"},
    {"unlink rmdir chdir chroot acct swapoff", "\"path"},
    {"unlinkat", "#dirfd \"path |flags"},
    {"mkdirat fchmodat", "#dirfd \"path ^mode"},
    {"mknod", "\"path ^mode |dev"},
    {"mknodat", "#dirfd \"path ^mode |dev"},
    {"rename link", "\"oldpath \"newpath"},
    {"renameat", "#olddirfd \"oldpath #newdirfd \"newpath"},
    {"renameat2 linkat", "#olddirfd \"oldpath #newdirfd \"newpath |flags"},
    {"symlink", "\"target \"path"},
    {"symlinkat", "\"target #dirfd \"path"},
    {"readlink listxattr llistxattr", "\"path *buf +size"},
    {"readlinkat", "#dirfd \"path *buf +size"},
    {"getcwd", "*buf +size"},
    {"fchmod", "#fd ^mode"},
    {"chown lchown", "\"path -owner -group"},
    {"fchown", "#fd -owner -group"},
    {"fchownat", "#dirfd \"path -owner -group |flags"},
    {"umask", "^mask"},
    {"truncate", "\"path ~length"},
    {"ftruncate", "#fd ~length"},
    {"fallocate", "#fd |mode ~offset ~length"},
    {"fadvise64", "#fd ~offset ~length -advice"},
    {"readahead", "#fd ~offset +count"},
    {"sync_file_range", "#fd ~offset ~length |flags"},
    {"utime utimes", "\"path *times"},
    {"utimensat", "#dirfd \"path *times |flags"},
    {"getdents getdents64 flistxattr", "#fd *buf +count"},
    {"getxattr lgetxattr", "\"path \"name *value +size"},
    {"fgetxattr", "#fd \"name *value +size"},
    {"setxattr lsetxattr", "\"path \"name *value +size |flags"},
    {"fsetxattr", "#fd \"name *value +size |flags"},
    {"removexattr lremovexattr", "\"path \"name"},
    {"fremovexattr", "#fd \"name"},
    {"fcntl", "#fd -cmd *arg"},
    {"ioctl", "#fd |request *arg"},
    {"flock", "#fd |operation"},
    {"pipe", "*fds"},
    {"pipe2", "*fds |flags"},
    {"sendfile", "#out_fd #in_fd *offset +count"},
    {"splice copy_file_range", "#fd_in *off_in #fd_out *off_out +length |flags"},
    {"tee", "#fd_in #fd_out +length |flags"},
    {"memfd_create", "\"name |flags"},
    {"mount", "\"source \"target \"type *flags *data"},
    {"umount2", "\"target |flags"},
    {"inotify_add_watch", "#fd \"path |mask"},
    {"inotify_rm_watch", "#fd -wd"},
    {"inotify_init1 epoll_create1 unshare mlockall", "|flags"},
    {"eventfd2", "=initval |flags"},
    {"timerfd_create", "-clock |flags"},
    {"timerfd_settime", "#fd |flags *value *old_value"},
    {"signalfd4", "#fd *mask +size |flags"},
    {"io_uring_enter", "#fd =to_submit =min_complete |flags *arg +size"},

    {"poll", "*fds =nfds -timeout"},
    {"ppoll", "*fds =nfds *timeout *mask +size"},
    {"select", "-nfds *readfds *writefds *exceptfds *timeout"},
    {"pselect6", "-nfds *readfds *writefds *exceptfds *timeout *mask"},
    {"epoll_ctl", "#epfd -op #fd *event"},
    {"epoll_wait", "#epfd *events -maxevents -timeout"},
    {"epoll_pwait", "#epfd *events -maxevents -timeout *mask +size"},
    {"epoll_pwait2", "#epfd *events -maxevents *timeout *mask +size"},
    {"socket", "-domain |type -protocol"},
    {"socketpair", "-domain |type -protocol *fds"},
    {"connect bind", "#fd *addr =addrlen"},
    {"listen", "#fd -backlog"},
    {"accept getsockname getpeername", "#fd *addr *addrlen"},
    {"accept4", "#fd *addr *addrlen |flags"},
    {"shutdown", "#fd -how"},
    {"sendto", "#fd *buf +count |flags *addr =addrlen"},
    {"recvfrom", "#fd *buf +count |flags *addr *addrlen"},
    {"sendmsg recvmsg", "#fd *msg |flags"},
    {"sendmmsg", "#fd *msgs =count |flags"},
    {"recvmmsg", "#fd *msgs =count |flags *timeout"},
    {"setsockopt", "#fd -level -optname *optval =optlen"},
    {"getsockopt", "#fd -level -optname *optval *optlen"},

    {"mmap", "*addr +length |prot |flags #fd ~offset"},
    {"munmap mlock munlock", "*addr +length"},
    {"mprotect", "*addr +length |prot"},
    {"mremap", "*addr +old_size +new_size |flags *new_addr"},
    {"madvise", "*addr +length -advice"},
    {"msync", "*addr +length |flags"},
    {"brk set_tid_address shmdt", "*addr"},
    {"shmat", "-id *addr |flags"},

    {"execve", "\"path *argv *envp"},
    {"execveat", "#dirfd \"path *argv *envp |flags"},
    {"clone3", "*args +size"},
    {"exit exit_group", "-status"},
    {"wait4", "-pid *status |options *rusage"},
    {"waitid", "-idtype -id *info |options *rusage"},
    {"kill tkill", "-pid -sig"},
    {"tgkill", "-pid -tid -sig"},
    {"pidfd_open", "-pid |flags"},
    {"pidfd_send_signal", "#fd -sig *info |flags"},
    {"rt_sigaction", "-sig *act *oldact +size"},
    {"rt_sigprocmask", "-how *set *oldset +size"},
    {"rt_sigsuspend rt_sigpending", "*set +size"},
    {"rt_sigtimedwait", "*set *info *timeout +size"},
    {"sigaltstack", "*stack *old_stack"},
    {"futex", "*addr |op -val *timeout *addr2 -val3"},
    {"nanosleep", "*duration *remaining"},
    {"clock_nanosleep", "-clock |flags *duration *remaining"},
    {"clock_gettime clock_getres", "-clock *time"},
    {"alarm", "=seconds"},
    {"getrandom", "*buf +count |flags"},
    {"getrlimit setrlimit", "-resource *limit"},
    {"prlimit64", "-pid -resource *limit *old_limit"},
    {"getrusage", "-who *usage"},
    {"sched_getaffinity sched_setaffinity", "-pid =size *mask"},
    {"setpgid", "-pid -pgid"},
    {"getpgid getsid", "-pid"},
    {"setuid setgid", "-id"},
    {"uname sysinfo times", "*buf"},
    {"fork vfork getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid sched_yield pause sync "
     "rt_sigreturn "
     "restart_syscall",
     ""},
});

std::pair<trace::Form, Extension> syscall_type(char mark, bool names_descriptors) {
  using trace::Form;
  switch (mark) {
    case '#': return {names_descriptors ? Form::descriptor : Form::signed_integer, {32, true}};
    case '"': return {Form::path, {}};
    case '-': return {Form::signed_integer, {32, true}};
    case '~': return {Form::signed_integer, {}};
    case '+': return {Form::unsigned_integer, {}};
    case '=': return {Form::unsigned_integer, {32}};
    case '|': return {Form::hexadecimal, {32}};
    case '^': return {Form::octal, {32}};
    default: return {Form::hexadecimal, {}};
  }
}

}  // namespace

void describe_syscall(std::string_view name, bool names_descriptors, Site& site) {
  const auto is_among = [&](std::string_view names) { return std::ranges::count(split_words(names), name) != 0; };
  const auto* const row = std::ranges::find_if(syscall_rows, is_among, &SyscallRow::names);
  site.execs = is_among("execve execveat");
  site.signature.is_declared = row != syscall_rows.end();
  for (size_t i = 0; const std::string_view word : split_words(site.signature.is_declared ? row->parameters : "")) {
    const auto [form, extension] = syscall_type(word.front(), names_descriptors);
    site.signature.fields.push_back({static_cast<trace::Slot>(i), form, std::string(word.substr(1))});
    site.extensions.at(i++) = extension;
  }
  site.signature.fields.push_back({trace::Slot::ret, is_among("mmap mremap brk shmat") ? trace::Form::syscall_address
                                                                                       : trace::Form::syscall_result});
}

}  // namespace tally::pmu::values
