#pragma once

#include <sys/stat.h>

#include "replay/pin/inputs.h"

namespace tally::replay {

// Pins what stat(2) says of pipes, sockets and the files in /proc, which are new in every run. Other files keep their
// times, since tools such as make go by them.
class FileStatuses {
 public:
  explicit FileStatuses(Inputs& inputs) : inputs_(inputs) { ::clock_gettime(CLOCK_REALTIME_COARSE, &start_); }

  void pin(struct stat& status);
  void pin(struct statx& status);

 private:
  // Returns the inode number to show, if the file is to be pinned.
  std::optional<uint64_t> pinned_inode(unsigned mode, dev_t device, uint64_t inode, timespec changed);

  Inputs& inputs_;
  timespec start_{};
  std::map<uint64_t, uint64_t> inodes_;
};

}  // namespace tally::replay
