#pragma once

#include <sys/stat.h>

#include "replay/pin/inputs.h"

namespace tally::replay {

// Pins what stat(2) says of pipes and sockets, which are new in every run. Files keep their times, since tools such as
// make go by them.
class FileStatuses {
 public:
  FileStatuses() { ::clock_gettime(CLOCK_REALTIME_COARSE, &start_); }

  // For a call that has succeeded.
  void after_call(process::Task& task, const Call& call, Inputs& inputs);

 private:
  // Returns the inode number to show, if the file is to be pinned.
  std::optional<uint64_t> judge(unsigned mode, uint64_t inode, timespec changed, Inputs& inputs);

  timespec start_{};
  std::map<uint64_t, uint64_t> inodes_;
};

}  // namespace tally::replay
