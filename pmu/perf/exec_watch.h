#pragma once

#include <map>
#include <string>

#include "pmu/perf/records.h"

namespace tally::pmu::perf {

inline std::string hidden_program_complaint(std::string_view name) {
  return fmt::format("the kernel hid '{}', which is set-user-id or unreadable; run tally as its owner", name);
}

// The kernel takes all counters off a process that execs a set-user-id or unreadable program, and gives no error. The
// only sign is that the process seems to exit between its exec and its first mapping.
class ExecWatch {
 public:
  void take(const Record& record) {
    if (const auto* name = std::get_if<NameRecord>(&record.body); name != nullptr && name->exec) {
      loading_[name->tid] = name->name;
    } else if (const auto* map = std::get_if<MapRecord>(&record.body)) {
      loading_.erase(map->tid);
    } else if (const auto* task = std::get_if<TaskRecord>(&record.body); task != nullptr && task->exit) {
      if (const auto program = loading_.extract(task->tid)) escaped_ = program.mapped();
    }
  }

  // Empty if no program got away.
  std::string complaint() const { return escaped_.empty() ? "" : hidden_program_complaint(escaped_); }

 private:
  std::map<Tid, std::string> loading_;
  std::string escaped_;
};

}  // namespace tally::pmu::perf
