#pragma once

#include <sys/stat.h>

#include "replay/pin/host_pinner.h"
#include "replay/pin/pinned_memory.h"
#include "replay/pin/proc_text.h"

namespace tally::replay {

// Makes /proc agree with the virtual ids, clock and machine: its paths, directories and text.
class ProcFiles {
 public:
  ProcFiles(const VirtualIds& ids, const VirtualClock& clock, ArgumentPatches& patches, const HostPinner& host)
      : ids_(ids), clock_(clock), patches_(patches), host_(host) {}

  // May answer the call, or change it.
  std::optional<int64_t> on_entry(GuestThread& thread, Call& call);
  // `call` is as the program made it. Returns the result that the program is to see.
  int64_t on_exit(process::Task& task, const Call& call, int64_t result);

 private:
  void translate_path(process::Task& task, const Call& call, size_t index);
  std::optional<int64_t> read(GuestThread& thread, Call& call);

  const VirtualIds& ids_;
  const VirtualClock& clock_;
  ArgumentPatches& patches_;
  const HostPinner& host_;
  // By process and descriptor, the path and the text of a file that is being read in pieces.
  std::map<std::pair<Pid, int>, std::pair<std::string, std::string>> texts_;
  std::optional<int64_t> bytes_read_;  // by the call in progress, which has become an lseek
};

}  // namespace tally::replay
