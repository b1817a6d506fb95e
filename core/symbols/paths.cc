#include "core/symbols/paths.h"

#include <fmt/core.h>

#include <climits>
#include <cstdlib>

#include "core/files.h"
#include "core/text.h"

namespace tally::symbols {
namespace {

std::optional<std::string> resolve_links(const std::string& path) {
  char resolved[PATH_MAX];
  if (::realpath(path.c_str(), resolved) == nullptr) return std::nullopt;
  return resolved;
}

}  // namespace

std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, slash);
}

std::string join_path(std::string_view folder, std::string_view path) {
  return path.starts_with('/') || folder.empty() ? std::string(path) : fmt::format("{}/{}", folder, path);
}

std::string real_path(const std::string& path) {
  if (auto resolved = resolve_links(path)) return *resolved;
  const auto folder = resolve_links(std::string(folder_of(path)));
  return folder ? join_path(*folder, base_name(path)) : path;
}

std::string tidy_path(const std::string& path) {
  // ".." after a symbolic link does not undo it, so the file system has the first word.
  if (path.starts_with('/') && path.find("/../") != std::string::npos) {
    if (auto resolved = resolve_links(path)) return *resolved;
  }
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.emplace_back(part);
    }
  }
  return (path.starts_with('/') ? "/" : "") + join(parts, "/");
}

bool path_ends_with(std::string_view path, std::string_view tail) {
  return path.ends_with(tail) && (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

}  // namespace tally::symbols
