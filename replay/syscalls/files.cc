#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>

#include "replay/syscalls/syscalls.h"

namespace tally::replay {
namespace {

constexpr long fchmodat2_number = 452;

bool bytes_read(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  std::ranges::copy(buffers_of(outcome.call, outcome.memory, outcome.result), std::back_inserter(ranges));
  return true;
}

bool descriptor_sets(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  const uint64_t size = align_up(std::clamp(outcome.call.integer(0), 0, 1 << 20), 64) / 8;
  for (size_t set = 1; set <= 3; ++set) ranges.push_back({outcome.call.pointer(set), outcome.call.pointer(set) + size});
  return true;
}

}  // namespace

// clang-format off
std::vector<SyscallRule> file_syscalls() {
  return {
      // Descriptors.
      {SYS_open}, {SYS_openat}, {SYS_openat2}, {SYS_creat}, {SYS_close}, {SYS_close_range}, {SYS_dup}, {SYS_dup2},
      {SYS_dup3}, {SYS_memfd_create}, {SYS_eventfd}, {SYS_eventfd2}, {SYS_flock},
      {SYS_pipe, {one<int[2]>(0)}}, {SYS_pipe2, {one<int[2]>(0)}},
      // Content.
      {SYS_read, {bytes_read}}, {SYS_pread64, {bytes_read}}, {SYS_readv, {bytes_read}}, {SYS_preadv, {bytes_read}},
      {SYS_preadv2, {bytes_read}}, {SYS_write}, {SYS_pwrite64}, {SYS_writev}, {SYS_pwritev}, {SYS_pwritev2},
      {SYS_sendfile, {one<off_t>(2)}}, {SYS_splice, {one<off_t>(1), one<off_t>(3)}}, {SYS_tee},
      {SYS_lseek}, {SYS_truncate}, {SYS_ftruncate}, {SYS_fallocate}, {SYS_fadvise64}, {SYS_readahead},
      {SYS_fsync}, {SYS_fdatasync}, {SYS_sync}, {SYS_syncfs}, {SYS_sync_file_range},
      // Names.
      {SYS_getdents, {by_result(1)}}, {SYS_getdents64, {by_result(1)}}, {SYS_getcwd, {by_result(0)}},
      {SYS_readlink, {by_result(1)}}, {SYS_readlinkat, {by_result(2)}}, {SYS_chdir}, {SYS_fchdir},
      {SYS_rename}, {SYS_renameat}, {SYS_renameat2}, {SYS_mkdir}, {SYS_mkdirat}, {SYS_rmdir}, {SYS_link}, {SYS_linkat},
      {SYS_unlink}, {SYS_unlinkat}, {SYS_symlink}, {SYS_symlinkat}, {SYS_mknod}, {SYS_mknodat},
      // Attributes.
      {SYS_stat, {one<struct stat>(1)}}, {SYS_lstat, {one<struct stat>(1)}}, {SYS_fstat, {one<struct stat>(1)}},
      {SYS_newfstatat, {one<struct stat>(2)}}, {SYS_statx, {one<struct statx>(4)}},
      {SYS_statfs, {one<struct statfs>(1)}}, {SYS_fstatfs, {one<struct statfs>(1)}},
      {SYS_access}, {SYS_faccessat}, {SYS_faccessat2}, {SYS_chmod}, {SYS_fchmod}, {SYS_fchmodat}, {fchmodat2_number},
      {SYS_chown}, {SYS_fchown}, {SYS_lchown}, {SYS_fchownat}, {SYS_umask},
      {SYS_utime}, {SYS_utimes}, {SYS_futimesat}, {SYS_utimensat},
      {SYS_getxattr, {by_result(2)}}, {SYS_lgetxattr, {by_result(2)}}, {SYS_fgetxattr, {by_result(2)}},
      {SYS_listxattr, {by_result(1)}}, {SYS_llistxattr, {by_result(1)}}, {SYS_flistxattr, {by_result(1)}},
      {SYS_setxattr}, {SYS_lsetxattr}, {SYS_fsetxattr}, {SYS_removexattr}, {SYS_lremovexattr}, {SYS_fremovexattr},
      // Waiting.
      {SYS_poll, {by_argument(0, 1, sizeof(pollfd))}, true},
      {SYS_ppoll, {by_argument(0, 1, sizeof(pollfd)), one<timespec>(2)}, true},
      {SYS_select, {descriptor_sets, one<timeval>(4)}, true}, {SYS_pselect6, {descriptor_sets, one<timespec>(4)}, true},
      {SYS_epoll_create}, {SYS_epoll_create1}, {SYS_epoll_ctl}, {SYS_epoll_wait, {by_result(1, sizeof(epoll_event))}},
      {SYS_epoll_pwait, {by_result(1, sizeof(epoll_event))}}, {SYS_epoll_pwait2, {by_result(1, sizeof(epoll_event))}},
      {SYS_inotify_init}, {SYS_inotify_init1}, {SYS_inotify_add_watch}, {SYS_inotify_rm_watch},
  };
}
// clang-format on

}  // namespace tally::replay
