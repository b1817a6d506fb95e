#pragma once

#include <map>
#include <memory>

#include "core/process/maps.h"
#include "core/symbols/module.h"

namespace tally::pmu {

// Finds the file behind a mapping, and opens each one once. Its modules last as long as it does.
class ModuleCache {
 public:
  // Null if the mapping has no ELF file, or the file has gone: never another file that has taken its path.
  // `owner` is a thread that has the mapping, if it may still be alive.
  symbols::Module* find(const process::MapEntry& mapping, std::optional<Tid> owner, std::string_view build_id = {});
  // Opens a file now, in case it is deleted before its mapping is heard of.
  void preload(const std::string& path);

 private:
  struct Version {
    std::unique_ptr<symbols::Module> module;  // null if the file is not ELF
    std::pair<int64_t, int64_t> stamp;        // modification time and size
  };

  symbols::Module* find_file(const process::MapEntry& mapping, std::optional<Tid> owner);

  // By path and inode, oldest first: a file can be overwritten in place between two runs of it.
  std::map<std::pair<std::string, uint64_t>, std::vector<Version>> files_;
  std::unique_ptr<symbols::Module> vdso_;
};

}  // namespace tally::pmu
