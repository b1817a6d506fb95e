// The files that a server may read. A request chooses among them by name and never supplies a path.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tally::web {

enum class FileKind : uint8_t { trace, elf };

struct LibraryFile {
  std::string name;  // printable, and unique in the library
  std::string path;
  FileKind kind = FileKind::trace;
  uint64_t size = 0;
  uint64_t modified = 0;  // nanoseconds since 1970
  uint64_t recorded = 0;  // the same for the start of a trace, if it has been looked up
  std::string version;    // as file_version() gives it
};

// Text that changes whenever the file does.
std::string file_version(const std::string& path);

// It is filled before the server runs, and only read afterwards.
class Library {
 public:
  // Throws unless it is a trace or an ELF file.
  void add_file(const std::string& path);
  // Each regular file in it whose name ends in ".tally", now or later. Links are left out: they may lead anywhere.
  void add_directory(const std::string& path) { directories_.push_back(path); }

  std::vector<LibraryFile> list() const;
  // Throws an Error with ENOENT for any other name.
  LibraryFile find(const std::string& name) const;

 private:
  std::vector<LibraryFile> files_;
  std::vector<std::string> directories_;
};

}  // namespace tally::web
