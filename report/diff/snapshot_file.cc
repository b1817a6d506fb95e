#include "report/diff/snapshot_file.h"

#include <fcntl.h>

#include "core/files.h"
#include "report/diff/trace_snapshot.h"

namespace tally::report::diff {
namespace {

// A pipe cannot be read twice, and is taken for JSON.
bool starts_like_trace(const Fd& file) {
  char first = 0;
  return ::pread(file.get(), &first, 1, 0) == 1 && first == '\x89';
}

}  // namespace

Snapshot load_snapshot(const std::string& path, const ProjectSources& project) {
  const Fd file = open_file(path, O_RDONLY);
  if (starts_like_trace(file)) {
    trace::Reader reader(path);
    return snapshot_of_trace(reader, project);
  }
  const JsonField root =
      JsonField::parse(read_file(path), path, "give a trace, or a file written by 'tally stat --json FILE'");
  root.check_schema(1);
  return snapshot_of_stat(root);
}

}  // namespace tally::report::diff
