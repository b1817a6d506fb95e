#pragma once

#include <sys/stat.h>

#include <map>
#include <set>

#include "core/fd.h"
#include "core/process/maps.h"
#include "core/process/task.h"
#include "replay/log/log_writer.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Keeps the content of mapped files in the recording. A file that is mapped privately is stored once for each version.
// One that is mapped shared is followed through every change, and must not be mapped by anyone outside.
class MappedFiles {
 public:
  // `processes` are those of the recording that are alive.
  MappedFiles(LogWriter& log, const std::set<Pid>& processes) : log_(log), processes_(processes) {}

  // `link` is a path by which the file can be opened now.
  FileId store(const std::string& link, bool mapped_shared = false);
  // Each fills in the event's `file` or `updates`.
  void on_mmap(process::Task& task, const Call& call, RecordedEvent& event);
  void on_change(const struct stat& file, std::optional<AddressRange> part, RecordedEvent& event);

  // Throws if a process outside has come to share memory with the program. Unless `now`, it looks only at intervals.
  void check_sharing(bool now);
  // At the end: the files that an outsider could have changed, unseen, while they were mapped.
  std::set<std::string> doubtful_files() const;

 private:
  using Inode = std::pair<uint64_t, uint64_t>;  // with its device
  struct Version {
    FileId id{};
    std::string identity;
    std::string path;
    Fd descriptor;  // only so many are kept
    struct stat status{};
    std::optional<uint32_t> checksum;  // where a change need not show in the file's times
  };
  struct SharedFile {
    Version version;
    Inode in_maps;  // which a layered file system gives differently
  };

  FileId share(process::Task& task, const std::string& link, const struct stat& file, RecordedEvent& event);
  static void update(SharedFile& shared, std::optional<AddressRange> part, RecordedEvent& event);
  void check_not_mapped(const Version& version) const;
  static bool is_unchanged(const Version& version);

  LogWriter& log_;
  const std::set<Pid>& processes_;
  std::map<Inode, Version> versions_;
  std::map<Inode, SharedFile> shared_;
  std::set<std::string> replaced_;  // the paths of versions that were followed by others
  uint64_t next_check_ = 0;
};

}  // namespace tally::replay
