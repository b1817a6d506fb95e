#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "core/file_stamp.h"
#include "core/process/maps.h"
#include "core/symbols/module.h"

namespace tally::pmu {

// What is known of a mapping besides its line in /proc/PID/maps.
struct MappingOrigin {
  std::optional<Tid> owner;  // a thread that has the mapping, if it may still be alive
  std::string_view build_id;
  // When the mapping was made, if the program has run on since. The file may have been rewritten meanwhile.
  std::optional<uint64_t> time;
};

// Finds the file behind a mapping, and reads each version of each file once. Its modules last as long as it does, and
// hold no descriptors. Any thread may call it.
class ModuleCache {
 public:
  struct Found {
    symbols::Module* module = nullptr;
    uint64_t valid_from = 0;  // before this time the file may have had other contents
  };

  // No module if the mapping has no ELF file or the file has gone: never another file that has taken its place.
  Found find(const process::MapEntry& mapping, const MappingOrigin& origin);
  // For a mapping that exists now.
  symbols::Module* find(const process::MapEntry& mapping, std::optional<Tid> owner) {
    return find(mapping, MappingOrigin{.owner = owner}).module;
  }
  // Reads a program that is about to run, in case it is deleted before its mapping is heard of.
  void preload(const std::string& path);

  // A sentence for each file of code whose functions are unknown, or may have been misread. Counts by name leave out
  // what happened there.
  std::set<std::string> unreadable() const;

 private:
  // Times are those of monotonic_now().
  struct Version {
    std::shared_ptr<symbols::Module> module;  // null if the file is not ELF
    FileStamp stamp;
    uint64_t valid_from = 0;
    uint64_t last_seen = 0;
    bool awaits_exec = false;
  };
  using Versions = std::vector<Version>;  // oldest first: a file can be overwritten in place between two runs of it

  Found find_file(const process::MapEntry& mapping, const MappingOrigin& origin);
  // Brings the file's versions up to date. Null if it cannot be reached.
  Versions* look_at(const process::MapEntry& mapping, std::optional<Tid> owner);
  bool look_at(const std::string& route, const std::string& path, const FileStamp& stamp, Versions& versions);

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, uint64_t>, Versions> files_;  // by path and inode
  std::unique_ptr<symbols::Module> vdso_;
  std::unique_ptr<symbols::Module> substitute_vdso_;
  std::map<std::string, std::string> failures_;  // by path
};

}  // namespace tally::pmu
