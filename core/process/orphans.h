// The processes that a command leaves running when it ends.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/process/launch.h"

namespace tally::process {

// Carries out Command::orphans, from the moment that the command has ended.
class OrphanWatch {
 public:
  explicit OrphanWatch(Orphans policy);

  // Call it before each wait. It lists the processes only if there is something to do. A request to stop kills them.
  void enforce(const std::function<std::vector<Pid>()>& list);
  // Says that a process has appeared which enforce() has yet to see.
  void note_new_process() { all_killed_ = false; }
  // When that wait must end, if nothing happens.
  std::optional<uint64_t> deadline() const { return notice_time_; }

 private:
  Orphans policy_;
  std::optional<uint64_t> notice_time_;
  bool all_killed_ = false;
};

// Waits for an untraced command and for its orphans, which this process adopts for as long as the object exists.
// Create it before the Child.
class Reaper {
 public:
  Reaper();
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;
  ~Reaper();

  // Returns the command's wait status.
  int wait(Pid command, Orphans policy);

 private:
  std::vector<Pid> adopted() const;

  std::vector<Pid> earlier_children_;  // such as those of a shell that has become Tally by exec
};

}  // namespace tally::process
