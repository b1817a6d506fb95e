#pragma once

#include <fmt/core.h>

#include <string>

namespace tally::replay {

// Puts "[EVENT] " before each line of one stream. A line that is written in parts gets the event of the first.
class LineMarker {
 public:
  std::string mark(std::string_view text, uint64_t event) {
    std::string marked;
    for (const char byte : text) {
      if (is_at_start_) marked += fmt::format("[{}] ", event);
      marked += byte;
      is_at_start_ = byte == '\n';
    }
    return marked;
  }

 private:
  bool is_at_start_ = true;
};

}  // namespace tally::replay
