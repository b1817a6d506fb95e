#pragma once

#include "replay/debug/file_names.h"

namespace tally::replay {

// Answers gdb's vFile packets from the recording, so that it reads the program, its libraries and its entries in /proc
// as they were. It serves no other file, and none for writing.
class ServedFiles {
 public:
  ServedFiles(Debugger& debugger, const FileNames& names) : debugger_(debugger), names_(names) {}

  // `request` is what follows "vFile:".
  std::string answer(std::string_view request);

 private:
  Fd open(const std::string& path);

  Debugger& debugger_;
  const FileNames& names_;
  std::map<uint64_t, Fd> open_;
};

}  // namespace tally::replay
