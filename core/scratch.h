#pragma once

#include <string>

namespace tally {

// A private directory under TMPDIR. It is removed with the files in it, but must have no subdirectories.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  // The absolute path of `name` in it.
  std::string file(std::string_view name) const;

 private:
  std::string path_;
};

// `path` as seen from `directory`, which is by default the current one. Links and ".." stay as they are.
std::string absolute_path(const std::string& path, const std::string& directory = {});

}  // namespace tally
