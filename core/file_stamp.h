#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <ctime>

namespace tally {

constexpr uint64_t nanoseconds_of(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

// Tells one state of a file from another. Times are nanoseconds since 1970.
struct FileStamp {
  // The kernel dates a change by its last timer tick, so the change can be this much later than its date.
  static constexpr uint64_t precision = 10'000'000;

  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t modified = 0;
  uint64_t changed = 0;  // programs cannot set this one, but renaming a file or setting its mode also moves it

  static FileStamp of(const struct stat& status) {
    return {status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds_of(status.st_mtim),
            nanoseconds_of(status.st_ctim)};
  }
  bool operator==(const FileStamp&) const = default;
};

}  // namespace tally
