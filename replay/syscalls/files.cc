#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <utime.h>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr Argument offset{Role::file_offset};
constexpr Argument file_status = out<struct stat>(Content::stat);
constexpr Argument vectors = sized(Extent::iovecs, 2);
constexpr Argument descriptor_set = in_out(sized(Extent::bits, 0));
constexpr Argument polled = in_out(by_argument(1, sizeof(pollfd)));
constexpr Argument ready_events = out(by_result(2, sizeof(epoll_event)));
constexpr Argument wait_mask = in<uint64_t>();

constexpr Traits opening{.action = Action::opens, .blocking = Blocking::kernel};
constexpr Traits splicing{.action = Action::splices, .blocking = Blocking::kernel, .writes_on_failure = true};
constexpr Traits polling{.blocking = Blocking::kernel, .writes_on_failure = true};
constexpr Traits awaiting_io{
    .blocking = Blocking::kernel, .replaying = Replaying::declined, .input = Input::asynchronous_io, .error = ENOSYS};

// clang-format off
constexpr Syscall file_rows[] = {
    // Descriptors.
    {SYS_open, {path}, opening},
    {SYS_openat, {fd, path}, opening},
    {SYS_openat2, {fd, path, in(by_argument(3))}, opening},
    {SYS_creat, {path}, opening},
    {SYS_open_by_handle_at, {fd}, opening},
    {SYS_close, {fd}},
    {SYS_close_range},
    {SYS_dup, {fd}},
    {SYS_dup2, {fd, fd}},
    {SYS_dup3, {fd, fd}},
    {SYS_memfd_create, {text}},
    {SYS_memfd_secret, {}, declined(ENOSYS)},  // not even a tracer can read its memory
    {SYS_eventfd},
    {SYS_eventfd2},
    {SYS_flock, {fd}, blocks},
    {SYS_pipe, {out<int[2]>()}},
    {SYS_pipe2, {out<int[2]>()}},

    // Content.
    {SYS_read, {fd, out(by_result(2))}, reading},
    {SYS_pread64, {fd, out(by_result(2)), value, offset}, reading},
    {SYS_readv, {fd, out(vectors)}, reading},
    {SYS_preadv, {fd, out(vectors), value, offset}, reading},
    {SYS_preadv2, {fd, out(vectors), value, offset}, reading},
    {SYS_write, {changed_fd, in(by_result(2))}, writing},
    {SYS_pwrite64, {changed_fd, in(by_result(2)), value, offset}, writing},
    {SYS_writev, {changed_fd, in(vectors)}, writing},
    {SYS_pwritev, {changed_fd, in(vectors), value, offset}, writing},
    {SYS_pwritev2, {changed_fd, in(vectors)}, writing},  // its flags can override the offset
    {SYS_sendfile, {changed_fd, fd, in_out<off_t>()}, splicing},
    {SYS_splice, {fd, in_out<off_t>(), changed_fd, in_out<off_t>()}, splicing},
    {SYS_tee, {fd, changed_fd}, splicing},
    {SYS_vmsplice, {changed_fd, in_out(vectors)}, splicing},
    {SYS_copy_file_range, {fd, in_out<off_t>(), changed_fd, in_out<off_t>()},
     {.action = Action::splices, .writes_on_failure = true}},
    {SYS_lseek, {fd}},
    {SYS_truncate, {with_role(Role::changed_path, path), {Role::file_size}}},
    {SYS_ftruncate, {changed_fd, {Role::file_size}}},
    {SYS_fallocate, {changed_fd}},
    {SYS_fadvise64, {fd}},
    {SYS_readahead, {fd}},
    {SYS_fsync, {fd}},
    {SYS_fdatasync, {fd}},
    {SYS_sync},
    {SYS_syncfs, {fd}},
    {SYS_sync_file_range, {fd}},
    {newer::cachestat, {fd, in<uint64_t[2]>(), out<uint64_t[5]>()}},

    // Asynchronous I/O, by which the kernel writes to memory at moments that no count names.
    {SYS_io_uring_setup, {}, declined(ENOSYS)},
    {SYS_io_uring_register, {fd}, declined(ENOSYS)},
    {SYS_io_uring_enter, {fd}, awaiting_io},
    {SYS_io_setup, {}, declined(ENOSYS)},
    {SYS_io_destroy, {}, declined(ENOSYS)},
    {SYS_io_submit, {}, declined(ENOSYS)},
    {SYS_io_cancel, {}, declined(ENOSYS)},
    {SYS_io_getevents, {}, awaiting_io},
    {SYS_io_pgetevents, {}, awaiting_io},

    // Names.
    {SYS_getdents, {fd, out(by_result(2), Content::old_directory)}},
    {SYS_getdents64, {fd, out(by_result(2), Content::directory)}},
    {SYS_getcwd, {out(by_result(1), Content::link)}},
    {SYS_readlink, {path, out(by_result(2), Content::link)}},
    {SYS_readlinkat, {fd, path, out(by_result(3), Content::link)}},
    {SYS_chdir, {path}},
    {SYS_fchdir, {fd}},
    {SYS_rename, {path, path}},
    {SYS_renameat, {fd, path, fd, path}},
    {SYS_renameat2, {fd, path, fd, path}},
    {SYS_mkdir, {path}},
    {SYS_mkdirat, {fd, path}},
    {SYS_rmdir, {path}},
    {SYS_link, {path, path}},
    {SYS_linkat, {fd, path, fd, path}},
    {SYS_unlink, {path}},
    {SYS_unlinkat, {fd, path}},
    {SYS_symlink, {text, path}},
    {SYS_symlinkat, {text, fd, path}},
    {SYS_mknod, {path}},
    {SYS_mknodat, {fd, path}},
    {SYS_name_to_handle_at, {fd, path, in_out(at_most(sizeof(file_handle) + MAX_HANDLE_SZ)), out(at_most(sizeof(uint64_t)))},
     writes_on_failure},

    // Attributes.
    {SYS_stat, {path, file_status}},
    {SYS_lstat, {path, file_status}},
    {SYS_fstat, {fd, file_status}},
    {SYS_newfstatat, {fd, path, file_status}},
    {SYS_statx, {fd, path, value, value, out<struct statx>(Content::statx)}},
    {SYS_statfs, {path, out<struct statfs>()}},
    {SYS_fstatfs, {fd, out<struct statfs>()}},
    {SYS_access, {path}},
    {SYS_faccessat, {fd, path}},
    {SYS_faccessat2, {fd, path}},
    {SYS_chmod, {path}},
    {SYS_fchmod, {fd}},
    {SYS_fchmodat, {fd, path}},
    {newer::fchmodat2, {fd, path}},
    {SYS_chown, {path}},
    {SYS_fchown, {fd}},
    {SYS_lchown, {path}},
    {SYS_fchownat, {fd, path}},
    {SYS_umask},
    {SYS_utime, {path, in<utimbuf>()}},
    {SYS_utimes, {path, in<timeval[2]>()}},
    {SYS_futimesat, {fd, path, in<timeval[2]>()}},
    {SYS_utimensat, {fd, path, in<timespec[2]>()}},
    {SYS_getxattr, {path, text, out(by_result(3))}},
    {SYS_lgetxattr, {path, text, out(by_result(3))}},
    {SYS_fgetxattr, {fd, text, out(by_result(3))}},
    {SYS_listxattr, {path, out(by_result(2))}},
    {SYS_llistxattr, {path, out(by_result(2))}},
    {SYS_flistxattr, {fd, out(by_result(2))}},
    {SYS_setxattr, {path, text, in(by_argument(3))}},
    {SYS_lsetxattr, {path, text, in(by_argument(3))}},
    {SYS_fsetxattr, {fd, text, in(by_argument(3))}},
    {SYS_removexattr, {path, text}},
    {SYS_lremovexattr, {path, text}},
    {SYS_fremovexattr, {fd, text}},
    {newer::getxattrat, {fd, path, value, text, out(sized(Extent::indirect))}},
    {newer::listxattrat, {fd, path, value, out(by_result(4))}},
    {newer::setxattrat, {fd, path, value, text, in(by_argument(5))}},
    {newer::removexattrat, {fd, path, value, text}},
    {newer::file_getattr, {fd, path, out(by_argument(3))}},
    {newer::file_setattr, {fd, path, in(by_argument(3))}},

    // Waiting.
    {SYS_poll, {polled, value, timeout(TimeoutForm::milliseconds)}, polling},
    {SYS_ppoll, {polled, value, out(timeout()), wait_mask}, polling},
    {SYS_select, {value, descriptor_set, descriptor_set, descriptor_set, out(timeout(TimeoutForm::timeval))}, polling},
    {SYS_pselect6, {value, descriptor_set, descriptor_set, descriptor_set, out(timeout()), in<uint64_t[2]>()}, polling},
    {SYS_epoll_create},
    {SYS_epoll_create1},
    {SYS_epoll_ctl, {fd, value, fd, in<epoll_event>()}},
    {SYS_epoll_wait, {fd, ready_events, value, timeout(TimeoutForm::milliseconds)}, blocks},
    {SYS_epoll_pwait, {fd, ready_events, value, timeout(TimeoutForm::milliseconds), wait_mask}, blocks},
    {SYS_epoll_pwait2, {fd, ready_events, value, timeout(), wait_mask}, blocks},
    {SYS_inotify_init},
    {SYS_inotify_init1},
    {SYS_inotify_add_watch, {fd, text}, {.input = Input::file_changes}},
    {SYS_inotify_rm_watch, {fd}},
    {SYS_fanotify_init},
    {SYS_fanotify_mark, {fd, value, value, fd, path}, {.input = Input::file_changes}},
};
// clang-format on

}  // namespace

std::span<const Syscall> files() { return file_rows; }

}  // namespace tally::replay::rows
