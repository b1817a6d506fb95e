// A replay maps private copies of the recorded files, so that nothing can change them under it. Traces must still name
// the originals, beside which the debug files lie.
#pragma once

#include <string>

namespace tally::pmu {

// While this exists, original_path_of(copy) is `original`.
class FileCopyName {
 public:
  FileCopyName(std::string copy, std::string original);
  FileCopyName(const FileCopyName&) = delete;
  FileCopyName& operator=(const FileCopyName&) = delete;
  ~FileCopyName();

 private:
  std::string copy_;
};

// The path by which to name a mapped file: `path` itself, unless it is such a copy.
std::string original_path_of(const std::string& path);

}  // namespace tally::pmu
