#pragma once

#include <sys/stat.h>

#include <string>

namespace tally::cli {

// For commands that must not write their output over their input.
inline bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace tally::cli
