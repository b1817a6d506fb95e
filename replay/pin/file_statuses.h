#pragma once

#include <sys/stat.h>

#include "replay/guest/time.h"
#include "replay/pin/inputs.h"

namespace tally::replay {

// Pins what stat(2) says of pipes, sockets and the files in /proc, which are new in every run. Other files keep their
// times, since tools such as make go by them.
class FileStatuses {
 public:
  explicit FileStatuses(Inputs& inputs) : inputs_(inputs) { ::clock_gettime(CLOCK_REALTIME_COARSE, &start_); }

  void pin(struct stat& status);
  void pin(struct statx& status);
  // The status of a regular file needs no look unless the file has changed since this date.
  uint64_t unnoted_since() const {
    return has_noted_change_ ? UINT64_MAX : to_nanoseconds(start_.tv_sec, start_.tv_nsec);
  }

 private:
  // Returns the inode number to show, if the file is to be pinned.
  std::optional<uint64_t> pinned_inode(unsigned mode, dev_t device, uint64_t inode, timespec changed);

  Inputs& inputs_;
  timespec start_{};
  bool has_noted_change_ = false;
  std::map<uint64_t, uint64_t> inodes_;
};

}  // namespace tally::replay
