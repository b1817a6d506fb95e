#pragma once

#include "replay/debug/debugger.h"

namespace tally::replay {

// The commands that follow gdb's `monitor`. gdb reads the program's state anew only at a stop, so those that move just
// choose a destination, to which the next resumption goes.
class Monitor {
 public:
  explicit Monitor(Debugger& debugger) : debugger_(debugger) {}

  // Returns the text to show. Throws if the command is wrong.
  std::string execute(std::string_view line);

  std::optional<Place> destination;

 private:
  struct Bookmark {
    Place place;
    std::string description;
  };

  std::string execute(std::string_view command, uint64_t number);
  std::map<uint64_t, Bookmark>::iterator find_bookmark(uint64_t number);

  Debugger& debugger_;
  std::map<uint64_t, Bookmark> bookmarks_;
  uint64_t last_bookmark_ = 0;
};

}  // namespace tally::replay
