#pragma once

#include <map>

#include "core/process/task.h"
#include "replay/log/log_writer.h"
#include "replay/record/outsiders.h"

namespace tally::replay {

// Keeps System V shared memory in the recording. Each segment becomes a file, which a replay maps shared.
class Segments {
 public:
  Segments(LogWriter& log, const std::set<Pid>& processes, Outsiders& outsiders)
      : log_(log), processes_(processes), outsiders_(outsiders) {}

  // After a shmat that succeeded. Fills in the event's `regions` and `updates`.
  void on_attach(process::Task& task, RecordedEvent& event);
  bool empty() const { return files_.empty(); }

 private:
  bool is_attached_elsewhere(const SharedObject& segment, Pid caller, Address place) const;

  LogWriter& log_;
  const std::set<Pid>& processes_;
  Outsiders& outsiders_;
  std::map<SharedObject, FileId> files_;
};

}  // namespace tally::replay
