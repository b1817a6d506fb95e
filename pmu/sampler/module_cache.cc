#include "pmu/sampler/module_cache.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/process/substitute_vdso.h"
#include "pmu/file_copies.h"

namespace tally::pmu {
namespace {

bool means_out_of_reach(int error) {
  return error == ENOENT || error == ENOTDIR || error == EACCES || error == EPERM || error == ESRCH || error == ELOOP ||
         error == ENAMETOOLONG || error == ESTALE;
}

// Nothing unless it is a regular file.
std::optional<FileStamp> stamp_at(const std::string& route) {
  struct stat status{};
  if (::stat(route.c_str(), &status) != 0) {
    if (means_out_of_reach(errno)) return std::nullopt;
    throw os_error(errno, fmt::format("look at {}", route));
  }
  return S_ISREG(status.st_mode) ? std::optional(FileStamp::of(status)) : std::nullopt;
}

// The names under which the file of a mapping may be found, the last two even after it was deleted.
std::vector<std::string> routes_to(const process::MapEntry& mapping, std::optional<Tid> owner) {
  if (!owner) return {mapping.path};
  return {mapping.path, fmt::format("/proc/{}/root{}", *owner, mapping.path), fmt::format("/proc/{}/exe", *owner),
          fmt::format("/proc/{}/map_files/{:x}-{:x}", *owner, mapping.range.begin.value, mapping.range.end.value)};
}

// Opening map_files needs a privilege, but a library that is loaded from a memfd is usually still open.
std::vector<std::string> routes_by_descriptor(Tid owner) {
  const std::string folder = fmt::format("/proc/{}/fd/", owner);
  std::vector<std::string> routes = list_directory(folder);
  for (std::string& route : routes) route.insert(0, folder);
  return routes;
}

// Linux lets nobody write to a file while it is some process's program.
bool is_program_of(std::optional<Tid> owner, const FileStamp& file) {
  return owner && stamp_at(fmt::format("/proc/{}/exe", *owner)) == file;
}

// The time, on the monotonic clock, by which the file's last change had surely been made.
uint64_t settled_at(const FileStamp& stamp) {
  timespec date{};
  ::clock_gettime(CLOCK_REALTIME, &date);
  const uint64_t now = monotonic_now();
  const uint64_t today = nanoseconds_of(date);
  // A date in the future comes from another clock, such as a file server's, and says nothing.
  if (stamp.changed > today + FileStamp::precision) return 0;
  const uint64_t sum = now + stamp.changed + FileStamp::precision;
  return sum - std::min(sum, today);
}

bool starts_like_elf(const Fd& file, const std::string& path) {
  std::array<char, SELFMAG> magic{};
  check_os(::pread(file.get(), magic.data(), magic.size(), 0), "read {}", path);
  return std::string_view(magic.data(), magic.size()) == ELFMAG;
}

bool same_contents(const symbols::Module* one, const symbols::Module* other) {
  return one != nullptr && other != nullptr && !one->is_stale() && std::ranges::equal(one->image(), other->image());
}

}  // namespace

ModuleCache::Found ModuleCache::find(const process::MapEntry& mapping, const MappingOrigin& origin) {
  const std::scoped_lock lock(mutex_);
  Found found;
  if (mapping.path == "[vdso]" && mapping.range == process::substitute_vdso_range) {
    const Bytes image = process::substitute_vdso();
    if (!substitute_vdso_) substitute_vdso_ = symbols::Module::from_bytes({image.begin(), image.end()}, mapping.path);
    found.module = substitute_vdso_.get();
  } else if (mapping.path == "[vdso]") {
    if (!vdso_) vdso_ = symbols::open_own_vdso();
    // That of a 32-bit process is another.
    if (mapping.range.begin.value > UINT32_MAX) found.module = vdso_.get();
  } else if (mapping.path.starts_with('/')) {
    process::MapEntry wanted = mapping;
    if (!origin.build_id.empty()) wanted.inode = 0;
    found = find_file(wanted, origin);
  }
  const bool other_build =
      found.module != nullptr && !origin.build_id.empty() && found.module->build_id() != origin.build_id;
  return other_build ? Found{} : found;
}

ModuleCache::Found ModuleCache::find_file(const process::MapEntry& mapping, const MappingOrigin& origin) {
  Versions* const current = look_at(mapping, origin.owner);
  if (current != nullptr && !origin.time) return {current->back().module.get()};
  if (current != nullptr && current->back().valid_from > *origin.time &&
      is_program_of(origin.owner, current->back().stamp)) {
    current->back().valid_from = *origin.time;
  }
  // The first version that was seen after the mapping was made. An earlier one may have been overwritten unseen.
  for (Version& version : current != nullptr ? *current : files_[{mapping.path, mapping.inode}]) {
    if (origin.time && std::exchange(version.awaits_exec, false)) {
      version.valid_from = std::min(version.valid_from, *origin.time);
      version.last_seen = std::max(version.last_seen, *origin.time);
    }
    if (origin.time && version.last_seen >= *origin.time) return {version.module.get(), version.valid_from};
  }
  // Compilers keep their code in shared mappings of files that have no name.
  if (!mapping.shared && mapping.path != "/dev/zero" && !mapping.path.starts_with("/anon_hugepage")) {
    failures_.try_emplace(mapping.path, "it has been deleted or replaced");
  }
  return {};
}

ModuleCache::Versions* ModuleCache::look_at(const process::MapEntry& mapping, std::optional<Tid> owner) {
  const auto try_routes = [&](const std::vector<std::string>& routes) -> Versions* {
    for (const std::string& route : routes) {
      const std::optional<FileStamp> stamp = stamp_at(route);
      if (!stamp) continue;
      // With no inode to compare, only the mapping's own path leads to its file for certain.
      if (mapping.inode == 0 ? route != mapping.path : stamp->inode != mapping.inode) continue;
      Versions& versions = files_[{mapping.path, stamp->inode}];
      if (look_at(route, mapping.path, *stamp, versions)) return &versions;
    }
    return nullptr;
  };
  Versions* const versions = try_routes(routes_to(mapping, owner));
  return versions == nullptr && owner && !mapping.shared ? try_routes(routes_by_descriptor(*owner)) : versions;
}

bool ModuleCache::look_at(const std::string& route, const std::string& path, const FileStamp& stamp,
                          Versions& versions) {
  const uint64_t now = monotonic_now();
  const uint64_t settled = settled_at(stamp);
  // Two changes within one tick leave the same stamp, so a file that was read that soon after a change is read again.
  if (!versions.empty() && versions.back().stamp == stamp && versions.back().last_seen > settled) {
    versions.back().last_seen = now;
    return true;
  }
  Fd file(::open(route.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    if (!means_out_of_reach(errno)) throw os_error(errno, fmt::format("open {}", path));
    failures_.try_emplace(path, std::generic_category().message(errno));
    return false;
  }
  std::shared_ptr<symbols::Module> module;
  try {
    if (starts_like_elf(file, path)) module = symbols::Module::open(std::move(file), original_path_of(path));
  } catch (const Error& error) {
    if (error.error_number() != 0) throw;
    failures_.try_emplace(path, error.what());
  }
  // If it changed while it was being read, what was read may be of either version.
  const std::optional<FileStamp> after = stamp_at(route);
  if (after && after->inode == stamp.inode && (after->modified != stamp.modified || after->size != stamp.size)) {
    return false;
  }
  if (versions.empty() || !same_contents(versions.back().module.get(), module.get())) {
    if (!versions.empty() && !versions.back().module && !module) versions.pop_back();
    versions.push_back({.module = std::move(module), .valid_from = std::min(settled, now)});
  }
  versions.back().stamp = stamp;
  versions.back().last_seen = now;
  return true;
}

void ModuleCache::preload(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(path.c_str(), resolved.data()) == nullptr) return;
  if (Versions* versions = look_at({.path = resolved.data()}, std::nullopt)) versions->back().awaits_exec = true;
}

std::set<std::string> ModuleCache::unreadable() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> sentences;
  for (const auto& [path, reason] : failures_) {
    sentences.insert(fmt::format("cannot read the functions of {}: {}", path, reason));
  }
  for (const auto& [key, versions] : files_) {
    if (std::ranges::any_of(versions, [](const Version& one) { return one.module && one.module->is_stale(); })) {
      sentences.insert(fmt::format("{} was overwritten while it was being read, so its names may be wrong", key.first));
    }
  }
  return sentences;
}

}  // namespace tally::pmu
