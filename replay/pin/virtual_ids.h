#pragma once

#include <map>

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Gives processes and threads the same ids in every run, by translating at system calls. The ids are above any that
// Linux hands out, so one that is not translated can never name a stranger's process.
class VirtualIds {
 public:
  // Tally itself gets the first id.
  VirtualIds();

  void add(Tid tid);
  // Ids that are not known stay as they are.
  int visible(int real) const { return translate(to_visible_, real); }
  int real(int visible) const { return translate(to_real_, visible); }

  void on_spawn(process::Task& parent, process::Task& child, const Call& call);
  void on_entry(process::Task& task, Call& call);
  // Returns the result that the program is to see.
  int64_t on_exit(process::Task& task, const Call& call, int64_t result);

 private:
  // A negative id names a group.
  static int translate(const std::map<int, int>& ids, int id);
  void translate_path(process::Task& task, Address path);
  void translate_in_memory(process::Task& task, Address place, const std::map<int, int>& ids) const;

  std::map<int, int> to_visible_;
  std::map<int, int> to_real_;
  // Bytes of the program's that were changed for a call in progress, by thread.
  std::map<Tid, std::pair<Address, std::string>> borrowed_;
};

}  // namespace tally::replay
