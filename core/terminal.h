// Colour and progress, for output that a person is watching.
#pragma once

#include <cstdint>
#include <string>

namespace tally {

enum class Style { bold, dim, red, green, yellow, cyan };

class Palette {
 public:
  // Leaves text as it is.
  Palette() = default;
  // Colours text if `fd` is a terminal that can show it, and NO_COLOR is not set.
  static Palette for_descriptor(int fd);

  std::string operator()(Style style, std::string_view text) const;

 private:
  bool enabled_ = false;
};

// A status line on standard error. It shows only on a terminal, and only once the work has proved long.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `total` is 0 when it is not known.
  void update(uint64_t done, uint64_t total = 0);

 private:
  std::string activity_;
  bool enabled_;
  bool shown_ = false;
  uint64_t next_time_;
};

}  // namespace tally
