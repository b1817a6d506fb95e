#pragma once

#include <map>

#include "replay/syscalls/call.h"

namespace tally::replay {

// The paths by which one process has opened its descriptors, as far as its system calls tell. A copy serves a child.
class DescriptorNames {
 public:
  // For a call that has returned. `path` is the one that it named, if any.
  void note_call(const Call& call, int64_t result, std::string path);
  void note_exec();
  // Empty if it is not known.
  std::string_view name_of(int descriptor) const;

 private:
  struct Named {
    std::string path;
    bool closes_on_exec = false;
  };

  void duplicate(int original, int copy, bool closes_on_exec);
  void set_closing(int descriptor, bool closes_on_exec);

  std::map<int, Named> names_;
};

}  // namespace tally::replay
