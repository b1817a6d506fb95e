// The handler's calls on descriptors, none of which may wait while another thread could run.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>
#include <climits>

#include "replay/buffer/protocol.h"
#include "replay/buffer/x86_64/kernel.h"

namespace tally::replay::buffer {

// The kernel has answered, or has been interrupted before it did anything.
inline Attempt attempt_with(int64_t result) {
  return is_interrupted(result) ? Attempt{} : Attempt{Attempt::made, result};
}

inline bool is_our_stream(const State& state, FileIdentity file) {
  return file == state.our_streams[0] || file == state.our_streams[1] || file == state.our_streams[2];
}

class Files {
 public:
  Files(State& state, Kernel kernel) : state_(state), kernel_(kernel) {}

  // If nothing can be learnt of it, every way is `stopping`.
  Descriptor describe(int descriptor) {
    Descriptor& known = state_.place_of(descriptor);
    if (known.generation == state_.generation && known.number == descriptor) return known;
    struct stat file;
    if (kernel_({SYS_fstat, {static_cast<uint64_t>(descriptor), word_for(&file)}}) != 0) return {};
    return known = classify(descriptor, file);
  }

  void forget(int descriptor) { state_.place_of(descriptor).generation = 0; }

  Attempt open(const RawCall& call, size_t path) {
    const int flags = call.integer(path + 1);
    const bool creates = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    if (!creates && (flags & (O_DIRECTORY | O_NONBLOCK | O_PATH)) == 0) {
      // Opening a FIFO or a terminal can wait.
      struct stat file;
      const uint64_t folder = path == 0 ? static_cast<uint64_t>(AT_FDCWD) : call[0];
      const bool exists = kernel_({SYS_newfstatat, {folder, call[path], word_for(&file)}}) == 0;
      if (exists && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode) && !is_simple_device(file)) return {};
    }
    const int64_t result = kernel_(call);
    // Nothing can have mapped a new file. With O_PATH the other flags mean nothing.
    if (result >= 0 && creates && (flags & O_PATH) == 0) {
      const auto descriptor = static_cast<int>(result);
      state_.place_of(descriptor) = {state_.generation, descriptor, Way::directly, Way::directly, 0, false, true};
    }
    return attempt_with(result);
  }

  // On a pipe or a socket.
  Attempt transfer_if_ready(const RawCall& call, const Rule& rule) {
    constexpr uint64_t largest = 1 << 30;
    constexpr int simple_flags = MSG_DONTWAIT | MSG_PEEK | MSG_NOSIGNAL | MSG_MORE;
    const bool has_flags = call.number == SYS_sendto || call.number == SYS_recvfrom;
    const bool has_offset = call.number == SYS_pread64 || call.number == SYS_pwrite64 || call.number == SYS_preadv ||
                            call.number == SYS_pwritev;
    if (!state_.allows_pipes || has_offset || call[2] == 0 || call[2] > largest) return {};
    if (has_flags && (call.integer(3) & ~simple_flags) != 0) return {};

    const int64_t result = has_flags ? exchange_message(call) : move_bytes(call, rule);
    if (is_interrupted(result) || result == -EINTR || result == -EOPNOTSUPP) return {};
    const bool is_short = rule.method == Method::writes && result > 0 && result < size_of(call, rule);
    if ((result != -EAGAIN && !is_short) || (has_flags && (call.integer(3) & MSG_DONTWAIT) != 0))
      return {Attempt::made, result};
    const int64_t status = kernel_({SYS_fcntl, {call[0], F_GETFL}});
    if (status >= 0 && (status & O_NONBLOCK) != 0) return {Attempt::made, result};
    return {status >= 0 ? Attempt::would_wait : Attempt::unfinished, is_short ? result : 0};
  }

  Attempt poll(RawCall call, size_t timeout) {
    const bool may_wait = call.integer(timeout) != 0;
    call.arguments[timeout] = 0;
    const int64_t result = kernel_(call);
    // It may have written to memory even so.
    if (is_interrupted(result) || result == -EINTR) return {Attempt::unfinished};
    return {result == 0 && may_wait ? Attempt::would_wait : Attempt::made, result};
  }

 private:
  // The numbers of /dev/null, /dev/zero, /dev/random and /dev/urandom.
  enum : uint64_t { null_device = 0x103, zero_device = 0x105, random_device = 0x108, urandom_device = 0x109 };

  static bool gives_random_bytes(const struct stat& file) {
    return file.st_rdev == random_device || file.st_rdev == urandom_device;
  }

  static bool is_simple_device(const struct stat& file) {
    return S_ISCHR(file.st_mode) &&
           (file.st_rdev == null_device || file.st_rdev == zero_device || gives_random_bytes(file));
  }

  // A file that is written to may be mapped, which only the supervisor knows. It also decides about its own streams.
  Descriptor classify(int descriptor, const struct stat& file) const {
    const bool pins = state_.mode == Mode::pinning;
    const bool is_ours = is_our_stream(state_, {file.st_dev, file.st_ino});
    Descriptor found{.generation = state_.generation, .number = descriptor};
    found.is_ordinary =
        (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)) && file.st_dev != state_.proc_device && !is_ours;
    if (S_ISREG(file.st_mode)) {
      // The kernel's own files take no space. Those in /proc can show a thread that shares the supervisor's CPU.
      if (pins ? file.st_blocks != 0 : file.st_dev != state_.proc_device) found.reading = Way::directly;
      if (pins && file.st_blocks != 0 && !is_ours) found.writing = Way::directly;
    } else if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) {
      if (!pins || !is_ours) found.reading = Way::if_ready;
      if (!is_ours) found.writing = Way::if_ready;
    } else if (is_simple_device(file)) {
      found.reading = pins && gives_random_bytes(file) ? Way::randomly : Way::directly;
      if (pins || !is_ours) found.writing = Way::directly;
    }
    return found;
  }

  int64_t exchange_message(RawCall call) const {
    call.arguments[3] |= MSG_DONTWAIT;
    return kernel_(call);
  }

  // Fails with EOPNOTSUPP if it cannot tell whether the call would wait.
  int64_t move_bytes(const RawCall& call, const Rule& rule) const {
    constexpr uint64_t at_position = UINT64_MAX;
    const bool writes = rule.method == Method::writes;
    const iovec whole{call.pointer<void>(1), call[2]};
    const int64_t result = kernel_({writes ? SYS_pwritev2 : SYS_preadv2,
                                    {call[0], rule.has_vectors ? call[1] : word_for(&whole),
                                     rule.has_vectors ? call[2] : 1, at_position, 0, RWF_NOWAIT}});
    // FIFOs do not take that flag, nor do pipes before Linux 6.4. One that is ready has room for PIPE_BUF bytes.
    // A container's filter may not know these calls.
    if (result != -EOPNOTSUPP && result != -ENOSYS && result != -EPERM) return result;
    if (writes && (rule.has_vectors || call[2] > PIPE_BUF)) return -EOPNOTSUPP;
    pollfd wanted{call.integer(0), static_cast<short>(writes ? POLLOUT : POLLIN)};
    const bool is_ready = kernel_({SYS_poll, {word_for(&wanted), 1, 0}}) == 1 && (wanted.revents & wanted.events) != 0;
    return is_ready ? kernel_(call) : -EOPNOTSUPP;
  }

  // Of a transfer that has moved some bytes.
  static int64_t size_of(const RawCall& call, const Rule& rule) {
    uint64_t size = rule.has_vectors ? 0 : call[2];
    for (uint64_t i = 0; rule.has_vectors && i < call[2]; ++i) size += call.pointer<iovec>(1)[i].iov_len;
    return static_cast<int64_t>(size);
  }

  State& state_;
  Kernel kernel_;
};

}  // namespace tally::replay::buffer
