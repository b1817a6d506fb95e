// The handler's part of --deterministic. It gives the same answers as replay/pin/ does, and leaves the rare ones to it.
#pragma once

#include <sys/stat.h>
#include <sys/time.h>

#include <ctime>

#include "replay/buffer/x86_64/files.h"

namespace tally::replay::buffer {

class Pinner {
 public:
  Pinner(State& state, Kernel kernel, const RawCall& call)
      : state_(state), pins_(state.pins), kernel_(kernel), call_(call) {}

  // Before the call.
  bool knows_time() const {
    return pins_.branches_left != 0 && (call_.number != SYS_clock_gettime || call_[0] < pins_.times.size());
  }
  bool has_random_bytes(uint64_t size) const {
    return size / sizeof(uint64_t) < pins_.random_words.size() - pins_.random_words_used;
  }

  bool has_ordinary_paths(const Rule& rule, const char* special_paths) const {
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      if ((rule.paths >> i & 1) == 0 || call_[i] == 0) continue;
      if (!is_readable(call_[i], state_, kernel_)) return false;
      const char* const path = call_.pointer<char>(i);
      for (const char* start = special_paths; *path == '/' && *start != '\0';) {
        if (may_start_with(path, start)) return false;
        while (*start++ != '\0') continue;
      }
    }
    return true;
  }

  // Whether a call that found no file may find one once the supervisor has rewritten its path.
  bool may_have_virtual_path(const Rule& rule) const {
    constexpr unsigned digits_of_virtual_id = 7;
    if (rule.paths == 0) return false;
    // The kernel may not have read the second of two.
    if ((rule.paths & (rule.paths - 1)) != 0) return true;
    unsigned digits = 0;
    const char* letter = call_.pointer<char>(__builtin_ctz(rule.paths));
    for (; letter != nullptr && *letter != '\0' && digits < digits_of_virtual_id; ++letter) {
      digits = is_digit(*letter) ? digits + 1 : 0;
    }
    return digits == digits_of_virtual_id;
  }

  // After a call that has succeeded. False if the supervisor must do it.
  bool pin(const Rule& rule, int64_t& result) {
    switch (rule.method) {
      case Method::gives_stat: {
        const struct stat& file = *call_.pointer<struct stat>(rule.subject);
        return is_ordinary(file.st_mode, {file.st_dev, file.st_ino}, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
      }
      case Method::gives_statx: {
        const struct statx& file = *call_.pointer<struct statx>(rule.subject);
        return is_ordinary(file.stx_mode, {device_number(file.stx_dev_major, file.stx_dev_minor), file.stx_ino},
                           file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec);
      }
      case Method::gives_link: {
        const char first = *call_.pointer<char>(rule.subject);
        return first != '/' && !is_digit(first);
      }
      case Method::gives_random_bytes: fill_randomly(call_.pointer<void>(0), result); return true;
      case Method::gives_id: {
        const Pins::Id id = call_.number == SYS_getpid ? pins_.process : pins_.thread;
        if (result != id.real) return false;
        result = id.shown;
        return true;
      }
      case Method::gives_time: result = give_time(); return true;
      default: return true;
    }
  }

  void fill_randomly(void* place, uint64_t size) {
    copy_bytes(place, &pins_.random_words[pins_.random_words_used], size);
    pins_.random_words_used += size / sizeof(uint64_t) + 1;
  }

 private:
  static constexpr uint64_t nanoseconds_per_second = 1'000'000'000;

  static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

  // Its first byte is readable.
  bool may_start_with(const char* text, const char* start) const {
    for (; *start != '\0' && *text == *start; ++start) {
      ++text;
      if (word_for(text) % page_bytes == 0 && !is_readable(word_for(text), state_, kernel_)) return true;
    }
    return *start == '\0';
  }

  // As in st_dev.
  static uint64_t device_number(uint64_t major, uint64_t minor) {
    return (minor & 0xff) | major << 8 | (minor & ~uint64_t{0xff}) << 12;
  }

  bool is_ordinary(unsigned mode, FileIdentity file, int64_t seconds, uint64_t nanoseconds) const {
    if (file.device == state_.proc_device || is_our_stream(state_, file)) return false;
    if (!S_ISREG(mode)) return S_ISDIR(mode) || S_ISLNK(mode);
    return seconds < 0 || seconds * nanoseconds_per_second + nanoseconds < pins_.changed_since;
  }

  // The kernel has just written its own time to the same places.
  int64_t give_time() const {
    const uint64_t branches = pins_.branches_at_start - *reinterpret_cast<const uint64_t*>(pins_.branches_left);
    const uint64_t time = pins_.times[call_.number == SYS_clock_gettime ? call_[0] : CLOCK_REALTIME] +
                          branches * pins_.time_per_branch + (state_.calls + 1) * pins_.time_per_call;
    const auto seconds = static_cast<time_t>(time / nanoseconds_per_second);
    const auto fraction = static_cast<long>(time % nanoseconds_per_second);
    if (call_.number == SYS_time) {
      put(0, seconds);
      return seconds;
    }
    if (call_.number == SYS_gettimeofday) {
      put(0, timeval{seconds, fraction / 1000});
      put(1, uint64_t{0});
    } else {
      put(1, timespec{seconds, fraction});
    }
    return 0;
  }

  template <typename T>
  void put(size_t argument, const T& value) const {
    if (call_[argument] != 0) __builtin_memcpy(call_.pointer<void>(argument), &value, sizeof value);
  }

  State& state_;
  Pins& pins_;
  Kernel kernel_;
  const RawCall& call_;
};

}  // namespace tally::replay::buffer
