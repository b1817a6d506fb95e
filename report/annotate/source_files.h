// Finding and reading the source files that debug information names.
#pragma once

#include <optional>

#include "report/annotate/annotate.h"

namespace tally::annotate {

// What the sources must be no newer than, and the key to them on a debuginfod server.
struct BuildFacts {
  uint64_t modified = 0;
  std::string build_id;
};

struct SourceFile {
  enum class Status : uint8_t {
    read,
    missing,
    not_source,  // it is not opened, since a program or a trace can name any file as its source
    edited,      // it is newer than the binary, so its lines may not be those that have the costs
  };

  Status status = Status::missing;
  std::string path;  // where it was found
  std::string text;
  bool newer_than_binary = false;  // it is read all the same if a source map led to it
};

// Looks under each mapping, at `path`, and then on debuginfod. Throws only if debuginfod cannot be asked.
SourceFile find_source(const std::string& path, const BuildFacts& build, const std::vector<SourceMapping>& source_map);

}  // namespace tally::annotate
