#pragma once

#include "replay/replayer/file_store.h"

namespace tally::replay {

// Answers gdb's vFile packets from the recording, so that it reads the program and libraries as they were. It serves no
// other file, and none for writing.
class ServedFiles {
 public:
  ServedFiles(const Recording& recording, FileStore& store) : recording_(recording), store_(store) {}

  // `request` is what follows "vFile:". `program` wins if a file was recorded in several versions.
  std::string answer(std::string_view request, FileId program);

 private:
  std::optional<FileId> find(const std::string& path, FileId program) const;

  const Recording& recording_;
  FileStore& store_;
  std::map<uint64_t, Fd> open_;
};

// The hexadecimal numbers of a list such as "7fff,40". One that is malformed is missing, with all after it.
std::vector<uint64_t> hex_numbers(std::string_view list);

}  // namespace tally::replay
