#include "replay/guest/descriptors.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/error.h"

namespace tally::replay {

bool is_our_stream(const struct stat& file, int our_descriptor) {
  struct stat ours{};
  return ::fstat(our_descriptor, &ours) == 0 && ours.st_dev == file.st_dev && ours.st_ino == file.st_ino;
}

int output_stream(Tid tid, int descriptor, const struct stat& file) {
  const int likelier = descriptor == STDERR_FILENO ? STDERR_FILENO : STDOUT_FILENO;
  for (const int stream : {likelier, STDOUT_FILENO + STDERR_FILENO - likelier}) {
    if (!is_our_stream(file, stream)) continue;
    // If our output goes to /dev/null, what the program sends there of its own accord is still not output.
    if (!is_memory_device(file)) return stream;
    const long order = ::syscall(SYS_kcmp, ::getpid(), raw(tid), KCMP_FILE, stream, descriptor);
    if (order == 0 || (order < 0 && descriptor == stream)) return stream;
  }
  return 0;
}

bool is_memory_device(const struct stat& file) { return S_ISCHR(file.st_mode) && major(file.st_rdev) == 1; }

bool is_random_device(const struct stat& file) {
  return is_memory_device(file) && (minor(file.st_rdev) == 8 || minor(file.st_rdev) == 9);
}

dev_t proc_device() {
  static const dev_t proc = [] {
    struct stat status{};
    check_os(::stat("/proc/self", &status), "read /proc/self");
    return status.st_dev;
  }();
  return proc;
}

}  // namespace tally::replay
