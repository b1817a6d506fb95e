#pragma once

#include <map>

#include "core/types.h"

namespace tally::replay {

// The ids that processes and threads have in every run. They are above any that Linux hands out, so one that is not
// translated can never name a stranger's process.
class VirtualIds {
 public:
  // Tally itself gets the first id.
  VirtualIds();

  void add(Tid tid);
  // Ids that are not known stay as they are. A negative id names a group.
  int visible(int real) const { return translate(to_visible_, real); }
  int real(int visible) const { return translate(to_real_, visible); }
  // Whether a real or visible id is, or was, one of the program's.
  bool is_in_program(int id) const;
  int newest() const { return to_real_.rbegin()->first; }

 private:
  static int translate(const std::map<int, int>& ids, int id);

  std::map<int, int> to_visible_;
  std::map<int, int> to_real_;
  int first_in_program_ = 0;
};

}  // namespace tally::replay
