#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <set>

#include "core/fd.h"
#include "core/process/task.h"
#include "replay/log/log_writer.h"
#include "replay/record/outsiders.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Keeps the content of mapped files in the recording, without their holes. A file is stored once for each version. One
// that is mapped shared, or that changes while it is mapped, is from then on followed through every change; a replay
// makes the same changes to its copy, so that each mapping shows them just as it did.
class MappedFiles {
 public:
  // `processes` are those of the recording that are alive.
  MappedFiles(LogWriter& log, const std::set<Pid>& processes, Outsiders& outsiders)
      : log_(log), processes_(processes), outsiders_(outsiders) {}

  // `link` is a path by which the file can be opened now.
  FileId store(const std::string& link, bool mapped_shared = false);
  // Each fills in the event's `file` or `updates`. `part` has the offsets that can have changed.
  void on_mmap(process::Task& task, const Call& call, RecordedEvent& event);
  void on_change(const std::string& link, const struct stat& file, const std::function<AddressRange()>& part,
                 RecordedEvent& event);

  // At the end: the files that an outsider could have changed, unseen, while they were mapped.
  std::set<std::string> doubtful_files() const;

 private:
  using Inode = std::pair<uint64_t, uint64_t>;  // with its device
  struct Version {
    FileId id{};
    std::string identity;
    std::string path;
    Fd descriptor;  // only so many are kept, unless the file is followed
    struct stat status{};
    std::optional<uint32_t> checksum;  // where a change need not show in the file's times
    bool is_watched = false;           // for outsiders
  };

  static Version open_version(const std::string& link);
  void copy_content(Version& version, bool is_followed);
  // Starts to follow the stored version of a file, if that is still mapped. Otherwise it is forgotten.
  void follow_if_mapped(const std::string& link, const Inode& inode);
  void share(process::Task& task, const std::string& link, const struct stat& file, RecordedEvent& event);
  static void update(Version& version, AddressRange part, RecordedEvent& event);
  bool is_mapped(const Version& version) const;
  static bool is_unchanged(const Version& version);

  LogWriter& log_;
  const std::set<Pid>& processes_;
  Outsiders& outsiders_;
  std::map<Inode, Version> versions_;
  std::map<Inode, Version> followed_;
  std::set<std::string> replaced_;  // the paths of versions that others came after
};

inline constexpr AddressRange whole_file{{0}, {UINT64_MAX}};

}  // namespace tally::replay
