#include "report/annotate/binaries.h"

#include <sys/stat.h>

#include "core/error.h"
#include "core/files.h"

namespace tally::annotate {
namespace {

bool is_same_build(const symbols::Module& module, const trace::Module& traced) {
  if (!traced.build_id.empty()) return module.build_id() == traced.build_id;
  return traced.modified != 0 && module.modification_time() == traced.modified;
}

std::unique_ptr<symbols::Module> try_open_module(const std::string& path) {
  try {
    return path == "[vdso]" ? symbols::open_own_vdso() : symbols::Module::open(path);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

bool FoundBinary::is_current() const {
  if (!module) return false;
  struct stat status{};
  return ::stat(module->path().c_str(), &status) != 0 ||
         status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec == module->modification_time();
}

FoundBinary find_binary(const trace::Module& traced, std::span<const std::string> places) {
  std::vector<std::string> candidates;
  for (const std::string& place : places) {
    candidates.push_back(place);
    candidates.push_back(fmt::format("{}/{}", place, base_name(traced.path)));
    candidates.push_back(fmt::format("{}/{}", place, traced.path));
  }
  candidates.push_back(traced.path);
  std::unique_ptr<symbols::Module> module;
  for (const std::string& candidate : candidates) {
    module = try_open_module(candidate);
    if (!module || !is_same_build(*module, traced)) continue;
    if (module->architecture() != symbols::Architecture::other) return {std::move(module)};
    return {nullptr, fmt::format("{} is for an architecture that cannot be disassembled", traced.path)};
  }
  if (traced.path.empty() || (!module && traced.path.starts_with('['))) {
    return {nullptr, "code that has no file cannot be disassembled, so only its addresses are shown"};
  }
  std::string_view reason = module ? "has changed since it was recorded" : "cannot be read";
  if (module && traced.build_id.empty() && traced.modified == 0)
    reason = "has no build id to show that it is unchanged";
  return {nullptr,
          fmt::format("{} {}, so only addresses and lines are shown: name a copy with --binary", traced.path, reason)};
}

}  // namespace tally::annotate
