// Writing a file so that a failure loses nothing, and so that no more users can read it than should.
#pragma once

#include <optional>
#include <string>

#include "core/fd.h"

namespace tally {

// The mode of a file that may hold secrets, as for a core dump.
inline constexpr unsigned private_mode = 0600;

// The regular file, existing or not, that `path` leads to through any links. None for what cannot be replaced by
// renaming: a device, a pipe, an open descriptor such as /dev/stdout, or a file in a folder that we cannot write.
std::optional<std::string> replaceable_file(const std::string& path);
// Opens one of the latter for writing. With private_mode, a regular file is closed to other users first.
Fd open_in_place(const std::string& path, unsigned mode);

// The permissions of a regular file. None if it is anything else, or absent.
std::optional<unsigned> permissions_of(const std::string& path);

// Leaves either the old contents or all of the new, where the file is replaceable.
class OutputFile {
 public:
  // The file gets at most `mode`. A new one follows the umask, and one that existed keeps its permissions.
  explicit OutputFile(std::string path, unsigned mode = 0666);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Without commit(), removes what was written.
  ~OutputFile();

  void write(std::string_view data);
  // With `keep_old`, the file that is replaced becomes PATH.old, and gets at most the same mode.
  void commit(bool keep_old = false);

 private:
  std::string path_;
  unsigned mode_;
  std::optional<std::string> place_;
  std::string partial_;
  Fd fd_;
};

// Renames a regular file to PATH.old, with at most `mode`. Returns the permissions that it had, or none if it is
// absent.
std::optional<unsigned> keep_as_old(const std::string& path, unsigned mode);

}  // namespace tally
