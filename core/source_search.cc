#include "core/source_search.h"

#include <filesystem>

namespace tally {

std::optional<std::string> find_source_file(std::string_view recorded, const std::string& root) {
  namespace fs = std::filesystem;
  fs::path path = fs::path(recorded).lexically_normal();
  std::error_code ignored;
  if (path.is_absolute() && fs::is_regular_file(path, ignored)) return path;
  for (std::string rest = path.relative_path();; rest.erase(0, rest.find('/') + 1)) {
    if (fs::path inside = fs::path(root) / rest; fs::is_regular_file(inside, ignored)) return inside;
    if (rest.find('/') == std::string::npos) return std::nullopt;
  }
}

}  // namespace tally
