#include "pmu/sampler/module_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "core/error.h"
#include "core/log.h"

namespace tally::pmu {
namespace {

// The names under which the file of a mapping may be found, the last two even after it was deleted.
std::vector<std::string> routes_to(const process::MapEntry& mapping, std::optional<Tid> owner) {
  if (!owner) return {mapping.path};
  return {mapping.path, fmt::format("/proc/{}/root{}", *owner, mapping.path), fmt::format("/proc/{}/exe", *owner),
          fmt::format("/proc/{}/map_files/{:x}-{:x}", *owner, mapping.range.begin.value, mapping.range.end.value)};
}

std::unique_ptr<symbols::Module> open_if_elf(const std::string& route, const std::string& path) {
  Fd file(::open(route.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == EMFILE) throw os_error(errno, fmt::format("open {}", path));
  if (!file) return nullptr;
  try {
    return symbols::Module::open(std::move(file), path);
  } catch (const Error& error) {
    explain("no symbols for {}: {}", path, error.what());
    return nullptr;
  }
}

}  // namespace

symbols::Module* ModuleCache::find(const process::MapEntry& mapping, std::optional<Tid> owner,
                                   std::string_view build_id) {
  symbols::Module* module = nullptr;
  if (mapping.path == "[vdso]") {
    if (!vdso_) vdso_ = symbols::open_own_vdso();
    // That of a 32-bit process is another.
    if (mapping.range.begin.value > UINT32_MAX) module = vdso_.get();
  } else if (mapping.path.starts_with('/')) {
    process::MapEntry wanted = mapping;
    if (!build_id.empty()) wanted.inode = 0;
    module = find_file(wanted, owner);
  }
  const bool same_build = module != nullptr && (build_id.empty() || module->build_id() == build_id);
  return same_build ? module : nullptr;
}

symbols::Module* ModuleCache::find_file(const process::MapEntry& mapping, std::optional<Tid> owner) {
  for (const std::string& route : routes_to(mapping, owner)) {
    struct stat status{};
    if (::stat(route.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (mapping.inode == 0 ? route.ends_with("/exe") && route != mapping.path : status.st_ino != mapping.inode)
      continue;
    const std::pair stamp{status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec, status.st_size};
    std::vector<Version>& versions = files_[{mapping.path, status.st_ino}];
    if (versions.empty() || versions.back().stamp != stamp) {
      versions.push_back({open_if_elf(route, mapping.path), stamp});
    }
    return versions.back().module.get();
  }
  const auto known = files_.find({mapping.path, mapping.inode});
  return known == files_.end() || known->second.empty() ? nullptr : known->second.back().module.get();
}

void ModuleCache::preload(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(path.c_str(), resolved.data()) != nullptr) find_file({.path = resolved.data()}, std::nullopt);
}

}  // namespace tally::pmu
